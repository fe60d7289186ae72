from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hf_vlaug import VLAttack
from tests import tiny

pytest.importorskip("sklearn")
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

TEXTS = tiny.reviews(120)[0]
SETS = np.array(
    [[any(word in text.lower() for word in own) for own in (tiny.GOOD, ["soup", "film"], ["room"])] for text in TEXTS]
)
NAMES = np.array(["spam", "ham", "other", "eggs"])[SETS[:, 0] + 2 * SETS[:, 1]]


def fitted(head, labels):
    return make_pipeline(CountVectorizer(), head).fit(TEXTS, labels)


def attacked(model, **options):
    return VLAttack(model, preset="typos", max_queries=12, **options)(TEXTS[:12], "predicted")


@pytest.mark.parametrize(
    ("head", "options"),
    [
        (OneVsRestClassifier(LinearSVC()), {"multi_label": True}),
        (OneVsRestClassifier(LinearSVC()), {}),
        (MultiOutputClassifier(LogisticRegression()), {"class_names": ["good", "thing", "room"]}),
        (MultiOutputClassifier(LinearSVC()), {}),
        (ClassifierChain(LogisticRegression()), {}),
        (RandomForestClassifier(3, random_state=0), {}),
        (RidgeClassifier(), {}),
    ],
)
def test_several_labels_are_those_that_predict_gives(head, options):
    model = fitted(head, SETS.astype(int))
    results = attacked(model, **options)
    assert "success" in {result.status for result in results}
    for text, result in zip(TEXTS, results, strict=False):
        assert [result.label, result.prediction] == [
            tuple(*row.nonzero()) for row in model.predict([text, result.text])
        ]


@pytest.mark.parametrize(
    ("head", "labels"),
    [
        (FixedThresholdClassifier(LogisticRegression(C=0.1), threshold=0.75), SETS[:, 0]),
        (SVC(decision_function_shape="ovo"), NAMES),
        (LinearSVC(), 5 * SETS[:, 0] + 2 * SETS[:, 1]),
    ],
)
def test_one_class_is_the_one_that_predict_gives(head, labels):
    results = attacked(model := fitted(head, labels))
    assert list(model.classes_[[result.label for result in results]]) == list(model.predict(TEXTS[:12]))
    assert list(model.classes_[[r.prediction for r in results]]) == list(model.predict([r.text for r in results]))


def test_outputs_that_are_no_labels_are_refused():
    with pytest.raises(ValueError, match="must be 0 or 1"):
        attacked(fitted(MultiOutputClassifier(LogisticRegression()), np.stack([NAMES, NAMES], axis=1)))


class SetFit(SimpleNamespace):
    def predict_proba(self, texts):
        chances = self.model_head.predict_proba(texts)
        return torch.from_numpy(np.stack(chances, axis=1) if isinstance(chances, list) else chances)


@pytest.mark.parametrize("are_strings", [True, False])
def test_setfit_scores_in_the_order_of_its_head(are_strings):
    labels = ["spam", "unseen", "ham", "other", "eggs"]
    head = fitted(LogisticRegression(), NAMES if are_strings else list(map(labels.index, NAMES)))
    attack = VLAttack(SetFit(model_head=head, labels=labels), preset="typos", max_queries=1)
    assert {result.status for result in attack(TEXTS[:12], NAMES[:12].tolist())} == {"failed"}


def test_setfit_with_a_head_for_each_label():
    head = fitted(MultiOutputClassifier(LogisticRegression()), SETS.astype(int))
    results = attacked(SetFit(model_head=head, labels=None, multi_target_strategy="multi-output"))
    assert [result.label for result in results] == [tuple(*row.nonzero()) for row in head.predict(TEXTS[:12])]
