"""What a card says of each kind of thing, whatever the run. `usage` has NAME where the repository's id goes."""

from typing import NamedTuple

VL_ATTACK = 'Guo, Zhang, Zhang, Xu, Chen, Chen and Luo, "Towards Variable-Length Textual Adversarial Attacks" (2021)'
GREY_BOX = (
    'Xu, Zhong, Jimeno Yepes and Lau, "Grey-box Adversarial Attack and Defence for Sentiment Classification" (2021)'
)
MASK_PREDICT = 'Ghazvininejad, Levy, Liu and Zettlemoyer, "Mask-Predict" (2019)'

_MAY_CHANGE_MEANING = "An edit can change a text's meaning, and so its true label, even with guards. Read a sample."
_MAY_OFFEND = "New words come from a model's vocabulary, and can be offensive."
_ONE_ATTACK = "Accuracy under one attack says little about another attack, or about text from another domain."
_FOR_ATTACKS = "Testing and hardening models that you may test. Not for getting text past other people's filters."


class CardKind(NamedTuple):
    title: str
    intended_use: str
    usage: str
    limits: tuple[str, ...]
    papers: tuple[str, ...] = ()
    task: str | None = None
    library: str | None = "transformers"
    marker: str = "hf-vlaug"  # Of its section in a README. An attack may share its victim's repository.


OTHER_MODEL = CardKind(
    "A transformers model",
    "Tasks and texts like those that it was trained on.",
    'from transformers import AutoModel\n\nmodel = AutoModel.from_pretrained("NAME")',
    (),
)
CLASSIFIER = CardKind(
    "A text classifier",
    "Classifying texts like those that it was trained on.",
    'from transformers import pipeline\n\nclassify = pipeline("text-classification", "NAME")',
    (_ONE_ATTACK,),
    task="text-classification",
)
WORD_CLASSIFIER = CLASSIFIER._replace(
    title="A small LSTM or CNN text classifier",
    intended_use="A quick victim or baseline for work on adversarial examples.",
    usage=f"import hf_vlaug  # Tells transformers of the architecture.\n{CLASSIFIER.usage}",
    limits=("With a vocabulary of whole words, it cannot read a word that its training texts lacked.", _ONE_ATTACK),
    papers=(GREY_BOX,),
)
TRANSLATOR = CardKind(
    "A translation model",
    "Translating single sentences like those that it was trained on. Check its output before you rely on it.",
    'from transformers import AutoModelForSeq2SeqLM\n\nmodel = AutoModelForSeq2SeqLM.from_pretrained("NAME")',
    (),
    task="translation",
)
MASK_PREDICT_MODEL = TRANSLATOR._replace(
    title="A mask-predict translation model",
    usage="import hf_vlaug  # Without it, pass trust_remote_code=True to run the code in this repository.\n"
    + TRANSLATOR.usage,
    limits=(
        "It writes all tokens at once, so it may repeat or drop words, above all with few passes.",
        "A source over `max_position_embeddings` tokens is refused. Split it into sentences.",
    ),
    papers=(MASK_PREDICT,),
)
GENERATOR = CardKind(
    "A grey-box generator of adversarial texts",
    _FOR_ATTACKS,
    'from hf_vlaug import GreyBoxAttack\n\nattack = GreyBoxAttack.from_pretrained("NAME")',
    (
        "It was trained against one classifier, and fools others less often.",
        "An unchecked text may neither fool the classifier nor keep its label.",
        _MAY_CHANGE_MEANING,
        _MAY_OFFEND,
    ),
    (GREY_BOX,),
)
TAGGER_GENERATOR = GENERATOR._replace(
    limits=(
        GENERATOR.limits[0],
        "An unchecked text may not fool the classifier.",
        "Its edits keep the label by construction, but a synonym may be in the wrong sense. Read a sample.",
    )
)
DATASET = CardKind(
    "A dataset with adversarial rows",
    "Training a model. Rows marked `is_adversarial` were edited by a model. Do not use them to test one.",
    'from datasets import load_dataset\n\nrows = load_dataset("NAME")',
    (
        "An adversarial row carries its original's label, which no person has checked.",
        _MAY_CHANGE_MEANING,
        "A row and its copies belong in one split. Where copies were added, they share a `source_id`.",
        "The source data's licence and terms still apply.",
        _MAY_OFFEND,
    ),
    task="text-classification",
    library=None,
)


def attack_kind(class_name: str, citation: str) -> CardKind:
    usage = f'from hf_vlaug import {class_name}\n\nattack = {class_name}.from_pretrained("NAME")'
    limits = ("It loads the models that it names, and warns if the victim's weights have changed.", _MAY_CHANGE_MEANING)
    title = f"A saved {class_name}"
    return CardKind(
        title, _FOR_ATTACKS, usage, (*limits, _MAY_OFFEND), (citation,), library="hf-vlaug", marker="hf-vlaug-attack"
    )
