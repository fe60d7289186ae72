"""VL-Attack: replace, insert and delete words, all ranked by one gradient through a blank token."""

from collections.abc import Iterable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.attacks.language_model import MaskedLM
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.proposers.base import Supplies
from hf_vlaug.attacks.proposers.kinds import KindProposer
from hf_vlaug.attacks.proposers.masked_lm import MaskedLMProposer
from hf_vlaug.attacks.proposers.mild import MildProposer
from hf_vlaug.attacks.rows.mild import MildRow
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.searches.blind import BlindSearch
from hf_vlaug.attacks.searches.blind_edits import SlipEdits, WordEdits
from hf_vlaug.attacks.searches.calibration import Calibration
from hf_vlaug.attacks.searches.gradient import GradientSearch
from hf_vlaug.attacks.searches.guarded import GuardedSearch
from hf_vlaug.attacks.searches.label_keeping import LabelKeepingSearch
from hf_vlaug.attacks.searches.one_shot import OneShotSearch
from hf_vlaug.attacks.searches.ranking import Ranker, RankingSettings
from hf_vlaug.attacks.searches.rewrites import Rewriter, RewriteSearch
from hf_vlaug.attacks.searches.verified import VerifiedSearch
from hf_vlaug.attacks.translation.search import MULTILINGUAL_ENCODER, SourceSearch
from hf_vlaug.attacks.translation.slips import SourceSlipSearch
from hf_vlaug.attacks.vl.config import TranslationConfig, VLAttackConfig
from hf_vlaug.edits.choosing import make_kinds, reads_language
from hf_vlaug.edits.kind import Writing
from hf_vlaug.edits.table import PROPOSERS
from hf_vlaug.edits.thesaurus.tables import as_table, is_ready_made
from hf_vlaug.guards.adapter import PairCheck
from hf_vlaug.guards.fluency import DEFAULT_LANGUAGE_MODEL
from hf_vlaug.guards.meaning import DEFAULT_NLI_MODEL
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, EncoderSource
from hf_vlaug.runtime.loading import Device, ModelName, ModelSource
from hf_vlaug.runtime.memory import within_memory
from hf_vlaug.runtime.workers import gradients_would_break_workers
from hf_vlaug.text.languages import check_language
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.function import FunctionVictim
from hf_vlaug.victims.holding import ClassNames, as_victim
from hf_vlaug.victims.loading import load_translator, load_victim, names_a_translator
from hf_vlaug.victims.translator import Translator, translates

_QUICK: dict[str, Any] = {
    "max_edit_ratio": 0.2,
    "min_entailment": 0.1,
    "max_perplexity_ratio": None,
    "min_similarity": -1,
}


class VLAttack(Attack):
    """The variable-length attack of Guo et al. (2021), on whole words.

    Args:
        model: A classifier, a tagger, a prompted language model or a translation model, with its `tokenizer`. Or, with
            none: a pipeline, a SetFit or scikit-learn model, or a function from texts to probabilities or classes.
            It is left as it was found.
        preset: "safe" guards the meaning, for training data; "strong" finds the worst case; "paper" is the paper's.
            "typos", "synonyms" and "evasion" make only edits that keep the label by construction.
            The default is "safe", or "typos" for a translation model.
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
        self._masked_lm_source, self._thesaurus, self._rewriter = masked_lm, thesaurus, rewriter
        given = {"rewriter": rewriter, "class_names": class_names, "prompt": prompt, "multi_label": multi_label}
        self._unsaved += [name for name, value in given.items() if value is not None]
        if thesaurus is not None:
            self._record(thesaurus=thesaurus)
        self._masked_lm: MaskedLM | None = None
        self._assemble()

    def _assemble(self) -> None:
        victim, config, masked_lm = self.recipe.victim, self.config, self._masked_lm_source

        def load_masked_lm() -> MaskedLM | None:
            if self._masked_lm is None and set(config.edit_kinds) != {"delete"}:
                self._masked_lm = self._load_masked_lm(masked_lm)
            return self._masked_lm

        thesaurus = None if config.is_mild and not config.kinds and self._rewriter is None else self._thesaurus
        kinds = make_kinds(config.kinds, Writing(config.language, config.keyboard, thesaurus))
        is_blind = isinstance(victim, FunctionVictim)
        if isinstance(victim, Translator):
            victim.prefix = config.prefix
        with victim.borrowed():
            if self._rewriter is not None:
                self.recipe.search = RewriteSearch(self._rewriter)
            elif kinds:
                judge = load_masked_lm() if any(kind.uses_models for kind in kinds) else None
                slips = KindProposer(kinds, config.edit_kinds, judge, victim)
                if isinstance(victim, Translator):
                    self.recipe.search = SourceSlipSearch(slips)
                else:
                    self.recipe.search = (
                        BlindSearch(SlipEdits(slips)) if is_blind else LabelKeepingSearch(victim, slips)
                    )
            elif is_blind:
                self.recipe.search = self._blind_search(Supplies(victim, config.top_k, load_masked_lm))
            elif isinstance(victim, Translator):
                is_needed = config.candidates == "masked_lm" and (masked_lm or not victim.is_mask_predict)
                self.recipe.search = SourceSearch(
                    victim, config, load_masked_lm() if is_needed else None, self._saved_fit
                )
            else:
                self.recipe.search = self._ranked_search(victim, Supplies(victim, config.top_k, load_masked_lm))
            if not isinstance(victim, Translator) and not gradients_would_break_workers(victim.device):
                # Calibrate now, so that `map` workers inherit it.
                within_memory(lambda: self.recipe.search.reset(victim.device), victim.batch_tokens)

    def _ranked_search(self, victim: ClassifierVictim, supplies: Supplies) -> Search:
        config, is_mild = self.config, self.config.is_mild
        proposer = self._mild_proposer(supplies) if is_mild else resolve_name(PROPOSERS[config.candidates])(supplies)
        settings = RankingSettings(
            config.edit_kinds, config.deletion == "random", config.blank == "mask", config.min_entailment is not None
        )
        ranker = Ranker(victim, proposer, settings, Calibration.from_file(self._saved_fit) if self._saved_fit else None)
        return (GuardedSearch if is_mild else GradientSearch if config.search == "gradient" else VerifiedSearch)(ranker)

    def _blind_search(self, supplies: Supplies) -> Search:
        config = self.config
        if config.candidates != "masked_lm":
            raise ValueError(f'candidates="{config.candidates}" needs gradients, and a function has none.')
        proposer = self._mild_proposer(supplies) if config.is_mild else MaskedLMProposer(supplies)
        edits = WordEdits(proposer, supplies.load_masked_lm(), config.edit_kinds, config.is_mild)
        return BlindSearch(edits, MildRow if config.is_mild else Row)

    def _mild_proposer(self, supplies: Supplies) -> MildProposer:
        language, has_table = self.config.language, self._thesaurus is not None
        if language is None and not has_table:
            raise ValueError('"safe" has no edits for this language. Give a thesaurus, or use the preset "typos".')
        table = as_table(self._thesaurus, language) if has_table or is_ready_made(language) else None
        return MildProposer(supplies, table, language)

    def _check_texts(self, texts: Sequence[str]) -> None:
        config = self.config
        if self._rewriter is None and (reads_language(config.kinds) if config.kinds else config.is_mild):
            check_language(texts, config.language)

    @classmethod
    def _configure(cls, preset: str | None, options: Mapping[str, Any], kind: type[AttackConfig] | None = None) -> Any:
        return super()._configure(preset, options, kind or (TranslationConfig if "prefix" in options else None))

    @staticmethod
    def _load_victim(name: ModelName, device: Device, options: Mapping[str, Any]) -> tuple[Any, Any]:
        is_prompted = options.get("prompt") is not None
        if not is_prompted and names_a_translator(name):
            return load_translator(name, device)
        return load_victim(name, device, is_prompted)


def quick_attack(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **options: Any) -> VLAttack:
    """Make the callback's own attack. A failed result has its near miss, if there is one, in `alternatives`."""
    attack = VLAttack(model, tokenizer, "safe", **_QUICK | options)
    assert isinstance(attack.recipe.search, GuardedSearch)
    attack.recipe.search = OneShotSearch(attack.recipe.search.ranker)
    return attack
