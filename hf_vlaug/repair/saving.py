"""Save a hardened tokenizer so that `AutoTokenizer` loads it with its rules."""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import AutoTokenizer, PreTrainedTokenizerFast

from hf_vlaug.runtime.internals import encodes_in_its_own_way, is_imposed_class

_SETTINGS_FILE = "tokenizer_config.json"
_DECIDING_FILES = ("config.json", "tekken.json")  # By these, `AutoTokenizer` may choose another class.
_CARRIED_OVER = (
    "model_input_names",
    "padding_side",
    "truncation_side",
    "clean_up_tokenization_spaces",
    "split_special_tokens",
)
# With an `auto_map`, `AutoTokenizer` imposes no class. It runs this file only under `trust_remote_code=True`.
_AUTO_MAP = {"AutoTokenizer": [None, "tokenization_plain.PlainTokenizer"]}
_PLAIN_CLASS = '''from transformers import PreTrainedTokenizerFast


class PlainTokenizer(PreTrainedTokenizerFast):
    """Reads tokenizer.json as it is."""
'''


def save_checked(
    tokenizer: PreTrainedTokenizerFast,
    save_directory: str | os.PathLike[str],
    legacy_format: bool | None = None,
    filename_prefix: str | None = None,
    push_to_hub: bool = False,
    **options: Any,
) -> tuple[str, ...]:
    """Take the place of `save_pretrained`. Nothing is written until a copy has been loaded back."""
    folder, prefix = Path(save_directory), f"{filename_prefix}-" if filename_prefix else ""
    with TemporaryDirectory(prefix="hf-vlaug-") as scratch:
        type(tokenizer).save_pretrained(tokenizer, staged := Path(scratch), legacy_format, **options)
        _make_loadable(tokenizer, staged, folder)
        files = [file for file in sorted(staged.rglob("*")) if file.is_file() and file.name not in _DECIDING_FILES]
        saved = [folder / file.relative_to(staged).with_name(prefix + file.name) for file in files]
        for file, copy in zip(files, saved, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    if push_to_hub:
        tokenizer.push_to_hub(options.pop("repo_id", folder.name), **options)
    return tuple(map(str, saved))


def _make_loadable(tokenizer: PreTrainedTokenizerFast, staged: Path, folder: Path) -> None:
    for name in _DECIDING_FILES:
        if (folder / name).is_file():
            shutil.copyfile(folder / name, staged / name)
    settings = _portable(tokenizer, json.loads((staged / _SETTINGS_FILE).read_text("utf-8")))
    # The model's config may be saved later, so the tokenizer's class has a say too.
    is_imposed = is_imposed_class(tokenizer) or tokenizer.init_kwargs.get("auto_map") == _AUTO_MAP
    if not is_imposed and _loads_whole(tokenizer, staged, settings):
        return
    (staged / "tokenization_plain.py").write_text(_PLAIN_CLASS)
    if encodes_in_its_own_way(tokenizer) or not _loads_whole(tokenizer, staged, settings | {"auto_map": _AUTO_MAP}):
        raise ValueError(
            f'AutoTokenizer would load "{folder}" without the rules, so nothing was saved. Save the original '
            "tokenizer there, and call harden_tokenizer after loading it."
        )


def _portable(tokenizer: PreTrainedTokenizerFast, saved: dict[str, Any]) -> dict[str, Any]:
    settings = saved | {name: getattr(tokenizer, name) for name in _CARRIED_OVER}
    # transformers 4 has another name for these, and resets the space before a text from the settings.
    if isinstance(settings.get("extra_special_tokens"), list):
        settings["additional_special_tokens"] = settings.pop("extra_special_tokens")
    if hasattr(splitter := tokenizer.backend_tokenizer.pre_tokenizer, "add_prefix_space"):
        settings["add_prefix_space"] = splitter.add_prefix_space
    if encodes_in_its_own_way(tokenizer):
        # It needs its class, which builds its normaliser afresh unless this is set. In this file, it runs no code.
        return settings | {"trust_remote_code": True}
    settings.pop("auto_map", None)
    return settings | {"tokenizer_class": "PreTrainedTokenizerFast"}


def _loads_whole(tokenizer: PreTrainedTokenizerFast, staged: Path, settings: dict[str, Any]) -> bool:
    (staged / _SETTINGS_FILE).write_text(f"{json.dumps(settings, indent=2, ensure_ascii=False)}\n", "utf-8")
    loaded = AutoTokenizer.from_pretrained(staged, trust_remote_code=False)
    is_own_class = type(loaded).__name__ == type(tokenizer).__name__ or not encodes_in_its_own_way(tokenizer)
    return is_own_class and hasattr(loaded, "backend_tokenizer") and _steps(loaded) == _steps(tokenizer)


def _steps(tokenizer: PreTrainedTokenizerFast) -> list[object]:
    backend = tokenizer.backend_tokenizer
    steps = backend.normalizer, backend.pre_tokenizer, backend.post_processor
    return [len(tokenizer), *(None if step is None else json.loads(step.__getstate__()) for step in steps)]
