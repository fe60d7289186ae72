"""Every method, registered once: for the command line, saved attacks and cards. Torch is not imported."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.attacks.greybox.config import GreyBoxConfig
from hf_vlaug.attacks.published.config import BertAttackConfig, TextFoolerConfig, TYCConfig
from hf_vlaug.attacks.vl.config import HOTFLIP, VLAttackConfig
from hf_vlaug.hub.card_texts import GREY_BOX, VL_ATTACK

NOISE = "noise"  # A source of examples, but no attack.
SHARED_HELPERS = ("similarity_model", "meaning_model", "fluency_model", "label_model")
VICTIM_ARGUMENTS = ("class_names", "prompt", "multi_label")


class Method(NamedTuple):
    """
    Attributes:
        home: The class, as "module:name" under `hf_vlaug.attacks`.
        own_helpers: Its arguments that name a model, beside `SHARED_HELPERS`.
        own_arguments: Its other arguments that are not settings.
        settings: What the method's name stands for, where two share a class.
    """

    home: str
    config_class: type[AttackConfig]
    citation: str
    own_helpers: tuple[str, ...] = ()
    own_arguments: tuple[str, ...] = ()
    settings: Mapping[str, Any] = {}

    @property
    def class_name(self) -> str:
        return self.home.partition(":")[2]

    @property
    def helpers(self) -> tuple[str, ...]:
        return *self.own_helpers, *SHARED_HELPERS

    def load_class(self) -> Any:
        return resolve_name(f"hf_vlaug.attacks.{self.home}")


METHODS = {
    "vl": Method(
        "vl.attack:VLAttack", VLAttackConfig, VL_ATTACK, ("masked_lm", "thesaurus"), ("rewriter", *VICTIM_ARGUMENTS)
    ),
    "hotflip": Method("vl.attack:VLAttack", VLAttackConfig, VL_ATTACK, (), VICTIM_ARGUMENTS, HOTFLIP),
    "textfooler": Method(
        "published.textfooler:TextFooler",
        TextFoolerConfig,
        "TextFooler: Jin et al. (2020)",
        ("word_vectors",),
        ("class_names",),
    ),
    "bert-attack": Method(
        "published.bert_attack:BertAttack",
        BertAttackConfig,
        "BERT-Attack: Li et al. (2020)",
        ("masked_lm",),
        ("class_names",),
    ),
    "tyc": Method("published.tyc:TYC", TYCConfig, "TYC: Tsai, Yang and Chen (2019)"),
    "greybox": Method("greybox.attack:GreyBoxAttack", GreyBoxConfig, GREY_BOX, own_arguments=("generator",)),
}
