"""Replace a dataset's targets by a teacher's translations, which a non-autoregressive model learns more easily."""

from collections.abc import Mapping
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.data.batch import TRANSLATION, Batch, flattened, holds_languages
from hf_vlaug.data.columns import matching_columns
from hf_vlaug.data.internals import fingerprint_by
from hf_vlaug.runtime.map_workers import fit_for_a_worker, refuse_to_fork_off_the_cpu
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.victims.translator import Translator, translate, translates


class Distiller:
    """`dataset.map(Distiller(teacher, tokenizer, "de", "en"), batched=True)`.

    Args:
        source: A column, or a language of the "translation" column. So is `target`, which is replaced or added.
        prefix: Put before each source, as T5 needs.
        **generation: For `generate`, such as `num_beams`.
    """

    def __init__(
        self,
        teacher: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        source: str,
        target: str,
        *,
        prefix: str = "",
        **generation: Any,
    ) -> None:
        if not translates(teacher):
            raise TypeError(f"the teacher must come from AutoModelForSeq2SeqLM, and {type(teacher).__name__} does not.")
        if generation.get("num_return_sequences", 1) != 1:
            raise ValueError("a row has room for one target, so num_return_sequences must be 1.")
        fingerprint_by(type(self), Distiller._fingerprint)
        refuse_to_fork_off_the_cpu(type(self), lambda distiller: str(distiller._teacher.device))
        self._teacher, self._source, self._target = Translator(teacher, tokenizer), source, target
        self._options = {"prefix": prefix, **generation}

    @fit_for_a_worker()
    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        rows = Batch(batch)
        flat = flattened(rows, self._source) if holds_languages(rows, self._source) else rows
        if not (sources := matching_columns(self._source, flat.names)):
            raise ValueError(f'the source "{self._source}" is not in this dataset; it has {quoted_list(flat.names)}.')
        source, target = sources[0], [*matching_columns(self._target, flat.names), self._target][0]
        texts = translate(self._teacher, flat.values(source), **self._options)
        if flat is rows:
            return {target: texts}
        return {
            TRANSLATION: [
                pair and pair | {target: text} for pair, text in zip(rows.values(TRANSLATION), texts, strict=True)
            ]
        }

    def _fingerprint(self) -> tuple[object, ...]:
        generation = self._teacher.model.generation_config.to_json_string()
        return self._teacher.identity(), generation, self._source, self._target, sorted(self._options.items())
