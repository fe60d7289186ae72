"""VL-Attack: replace, insert and delete words, all ranked by one gradient through a blank token."""

from collections.abc import Iterable, Mapping
from typing import Any

from transformers import PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.attacks.masked_lm import MaskedLM
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.proposers.kinds import KindProposer
from hf_vlaug.attacks.proposers.masked_lm import MaskedLMProposer
from hf_vlaug.attacks.proposers.vocabulary import VocabularyProposer
from hf_vlaug.attacks.rankers.gradient import GradientRanker
from hf_vlaug.attacks.rankers.leaving_out import LeaveOutRanker
from hf_vlaug.attacks.rankers.spread import SpreadRanker
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.searches.best_first import BestFirstSearch
from hf_vlaug.attacks.searches.climb import HillClimb
from hf_vlaug.attacks.searches.paper import PaperSearch
from hf_vlaug.attacks.searches.whole_texts import WholeTextSearch
from hf_vlaug.attacks.searches.word_ranking import WordRanking
from hf_vlaug.attacks.translation.row import TranslationRow
from hf_vlaug.attacks.translation.search import MULTILINGUAL_ENCODER, TranslationSearch
from hf_vlaug.attacks.vl.config import TranslationConfig, VLAttackConfig
from hf_vlaug.attacks.vl.rewrites import Rewriter, RewriteWriter, RewrittenRow
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.edits.registry import make_kinds, read_kinds
from hf_vlaug.edits.thesaurus.tables import has_a_thesaurus
from hf_vlaug.guards.base import PairCheck
from hf_vlaug.guards.fluency import DEFAULT_LANGUAGE_MODEL
from hf_vlaug.guards.meaning import DEFAULT_NLI_MODEL
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, EncoderSource
from hf_vlaug.runtime.loading import Device, ModelName, ModelSource
from hf_vlaug.victims.function import FunctionVictim
from hf_vlaug.victims.loading import load_translator, load_victim, names_a_translator
from hf_vlaug.victims.translator import Translator, translates
from hf_vlaug.victims.wrapping import ClassNames, as_victim

_KINDS_OF_SAFE = ("asides", "synonyms")


class VLAttack(Attack):
    """The variable-length attack of Guo et al. (2021), on whole words.

    Args:
        model: A classifier, a tagger, a prompted language model or a translation model, with its `tokenizer`. Or, with
            none: a pipeline, a SetFit or scikit-learn model, or a function from texts to probabilities or classes.
            It is left as it was found.
        preset: "safe" guards the meaning, for training data; "strong" finds the worst case; "paper" is the paper's.
            "typos", "synonyms" and "evasion" make only edits that keep the label by construction.
            The default is "safe", or "typos" for a translation model and for `kinds` that respell words.
        class_names: The classes in order, where the victim does not name them. With a prompt or a zero-shot pipeline
            they are its words, or a mapping from each class to its word.
        prompt: For a language model: a text that holds "{text}", after which the model should write a class's word.
        multi_label: Whether a text may have several classes. By default, as the model's config says.
        masked_lm: A model name, a folder, or a (model, tokenizer) pair. By default, one that suits the victim.
        similarity_model: A sentence-transformers model (name, folder or instance), or a TF-Hub handle or folder.
            By default MiniLM, or a multilingual one for a translation model. The label-keeping presets load none.
        meaning_model: The NLI model of the meaning guard, given as `masked_lm` is.
        fluency_model: The causal LM of the fluency guard, likewise.
        thesaurus: For "safe" and "synonyms": a mapping from a word to its synonyms, a file, or a `Thesaurus`.
        label_model: A second judge, which must still give the label: a classifier or an NLI model, given as
            `masked_lm` is or as a pipeline, or a function from texts to classes.
        rewriter: A function from texts to a list of rewrites for each. They take the place of our own edits.
        guards: Functions from (originals, candidates) to one bool a pair. False refuses the candidate.
        **options: Fields of `VLAttackConfig`, such as `max_edit_ratio`. They override the preset.
    """

    _method = METHODS["vl"]

    def __init__(
        self,
        model: Any,
        tokenizer: PreTrainedTokenizerBase | None = None,
        preset: str | None = None,
        *,
        class_names: ClassNames | None = None,
        prompt: str | None = None,
        multi_label: bool | None = None,
        masked_lm: ModelSource | None = None,
        similarity_model: EncoderSource | None = "auto",
        meaning_model: ModelSource = DEFAULT_NLI_MODEL,
        fluency_model: ModelSource = DEFAULT_LANGUAGE_MODEL,
        thesaurus: Any = None,
        label_model: Any = None,
        rewriter: Rewriter | None = None,
        guards: Iterable[PairCheck] = (),
        **options: Any,
    ) -> None:
        is_translator = prompt is None and tokenizer is not None and translates(model)
        kind, encoder = (
            (TranslationConfig, MULTILINGUAL_ENCODER) if is_translator else (VLAttackConfig, DEFAULT_ENCODER)
        )
        if preset is None and is_translator and "candidates" not in options:
            preset = "typos"  # No guard can tell whether the target is still true after other edits.
        if preset is None and {name.partition(".")[0] for name in read_kinds(options.get("kinds"))} - {*_KINDS_OF_SAFE}:
            preset = "typos"  # The guards of `safe` would refuse every misspelt word.
        if rewriter is not None:  # A paraphrase may change every word.
            options.setdefault("max_edit_ratio", 1.0)
        config = self._configure(preset, options, kind)
        victim: Any = (
            Translator(model, tokenizer, config.batch_tokens)
            if is_translator
            else as_victim(model, tokenizer, config.batch_tokens, class_names, prompt, multi_label)
        )
        if rewriter is not None and (config.kinds or victim.labelling in ("reference", "tags")):
            raise ValueError('rewriter is for a classifier, under the guards of "safe", "strong" or "paper".')
        options |= {"meaning_model": meaning_model, "fluency_model": fluency_model, "guards": guards}
        if similarity_model == "auto":
            similarity_model = None if config.kinds and config.min_similarity == -1 else encoder
        options |= {"similarity_model": similarity_model, "label_model": label_model}
        super().__init__(victim, preset, config, options)
        given = {"rewriter": rewriter, "class_names": class_names, "prompt": prompt, "multi_label": multi_label}
        self._unsaved += [name for name, value in given.items() if value is not None]
        if thesaurus is not None:
            self._record(thesaurus=thesaurus)
        names = config.kinds or (_kinds_of_safe(config, thesaurus) if config.is_guarded and not rewriter else ())
        self._kinds = make_kinds(names, KindSettings(config.language, config.keyboard, thesaurus))
        self.recipe.row_class = RewrittenRow if rewriter else TranslationRow if is_translator else AttackedRow
        if is_translator:
            victim.prefix = config.prefix
        with victim.borrowed():
            self.recipe.search = (
                self._search(masked_lm) if rewriter is None else WholeTextSearch(RewriteWriter(rewriter))
            )
            if not is_translator:
                self.recipe.calibrate(self.recipe.search)

    def _search(self, source: ModelSource | None) -> Search:
        victim, config = self.recipe.victim, self.config

        def masked_lm(is_needed: bool) -> MaskedLM | None:
            return self._load_masked_lm(source) if is_needed and set(config.edit_kinds) != {"delete"} else None

        if self._kinds:
            judge = masked_lm(any(kind.uses_models for kind in self._kinds))
            whole = KindProposer(self._kinds, config.edit_kinds, judge, victim)
            if isinstance(victim, Translator):  # Its first climb would succeed, and end the search.
                return HillClimb(SpreadRanker(), whole)
            ranker = LeaveOutRanker() if isinstance(victim, FunctionVictim) else GradientRanker(victim)
            return HillClimb(ranker, *whole.by_style().values())
        is_hotflip = config.candidates == "vocabulary"
        if isinstance(victim, Translator):
            is_needed = not is_hotflip and bool(source or not victim.is_mask_predict)
            return TranslationSearch(victim, config, masked_lm(is_needed), self._saved_fit)
        if is_hotflip and isinstance(victim, FunctionVictim):
            raise ValueError('candidates="vocabulary" needs gradients, and a function has none.')
        proposer = (
            VocabularyProposer(victim, config.top_k)
            if is_hotflip
            else MaskedLMProposer(victim, masked_lm(True), config.top_k, config.edit_kinds)
        )
        if isinstance(victim, FunctionVictim):
            return HillClimb(LeaveOutRanker(), proposer)
        search = PaperSearch if config.search == "gradient" else BestFirstSearch
        return search(WordRanking(victim, proposer, config, self._saved_fit))

    @classmethod
    def _configure(cls, preset: str | None, options: Mapping[str, Any], kind: type[AttackConfig] | None = None) -> Any:
        return super()._configure(preset, options, kind or (TranslationConfig if "prefix" in options else None))

    @staticmethod
    def _load_victim(name: ModelName, device: Device, options: Mapping[str, Any]) -> tuple[Any, Any]:
        is_prompted = options.get("prompt") is not None
        if not is_prompted and names_a_translator(name):
            return load_translator(name, device)
        return load_victim(name, device, is_prompted)


def _kinds_of_safe(config: VLAttackConfig, thesaurus: Any) -> list[str]:
    has_synonyms = has_a_thesaurus(config.language, thesaurus)
    if not has_synonyms and config.language is None:
        raise ValueError('"safe" has no edits for this language. Give a thesaurus, or use the preset "typos".')
    return [name for name in _KINDS_OF_SAFE if has_synonyms or name != "synonyms"]
