"""A small SavedModel stands in for the Universal Sentence Encoder. `make test-use` runs this; `make test` does not."""

import pickle
import subprocess
import sys

import pytest
import tensorflow as tf
import torch
from datasets import Dataset

from hf_vlaug import Augmenter, load_metric
from hf_vlaug.guards.similarity import load_similarity
from tests import tiny


class BagOfWords(tf.Module):
    def __init__(self, seed):
        self.table = tf.Variable(tf.random.stateless_normal([500, 32], [seed, 0]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, texts):
        words = tf.strings.to_hash_bucket_fast(tf.strings.split(texts), 500)
        return tf.reduce_sum(tf.gather(self.table, words), axis=1)


def cosine(first, second):
    return torch.cosine_similarity(*torch.tensor(BagOfWords(0)([first, second]).numpy()), dim=0).item()


@pytest.fixture
def folder(tmp_path):
    tf.saved_model.save(BagOfWords(0), str(tmp_path / "use"))
    return tmp_path / "use"


def test_the_guard_measures_with_it(make_attack, folder):
    texts, labels = tiny.reviews(12)
    results = make_attack(similarity_model=folder, min_similarity=0.8, batch_tokens=32)(texts, labels)
    found = [(text, result) for text, result in zip(texts, results, strict=True) if result.status == "success"]
    assert found
    assert any(result.refusals.get("similarity") for result in results)
    for text, result in found:
        assert 0.8 <= result.similarity == pytest.approx(cosine(text, result.text), abs=1e-5)


def test_the_metric_measures_with_it(folder):
    found = load_metric("similarity", model=str(folder)).compute(predictions=["a b c"], references=["a b d"])
    assert found["similarity_cosine"] == pytest.approx(cosine("a b c", "a b d"), abs=1e-5)


def test_it_pickles_and_its_digest_follows_the_weights(folder):
    similarity = load_similarity(folder)
    before = similarity.digest()
    assert pickle.loads(pickle.dumps(similarity))(["a b"], ["a c"], 512) == similarity(["a b"], ["a c"], 512)
    tf.saved_model.save(BagOfWords(1), str(folder))
    assert similarity.digest() != before


def test_map_works_and_a_forked_worker_is_refused(make_attack, folder):
    rows = Dataset.from_dict(dict(zip(("text", "label"), tiny.reviews(4), strict=True)))
    augmenter = Augmenter(make_attack(similarity_model=folder))
    assert any(rows.map(augmenter, batched=True)["is_adversarial"])
    with pytest.raises(ValueError, match="without num_proc"):
        rows.map(augmenter, batched=True, num_proc=2)


def test_another_kind_of_saved_model_is_refused(tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    with pytest.raises(ValueError, match="from strings to vectors"):
        load_similarity(tmp_path)


def test_tensorflow_is_not_imported_unasked():
    code = "import sys; from hf_vlaug import VLAttack, load_metric; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
