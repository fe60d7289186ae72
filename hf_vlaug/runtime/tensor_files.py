"""Small safetensors files with a version and a checksum."""

from collections.abc import Mapping
from pathlib import Path

import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from hf_vlaug.data.files import appearing_whole


def write_tensors(path: Path, tensors: Mapping[str, Tensor], version: int) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with appearing_whole(path) as file:
        file.write(save(tensors, {"format_version": str(version), "checksum": _checksum(tensors)}))


def read_tensors(path: Path, needs_checksum: bool) -> dict[str, Tensor]:
    """The first release wrote no checksum."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            checksum = (file.metadata() or {}).get("checksum")
        if checksum == _checksum(tensors) or (checksum is None and not needs_checksum):
            return tensors
    except SafetensorError:
        pass
    raise OSError(f"{path.name} is damaged.")


def _checksum(tensors: dict[str, Tensor]) -> str:
    return xxhash.xxh3_128_hexdigest(save(tensors))
