"""A failure here means that datasets has changed one of its private parts."""

from datasets import ClassLabel, Dataset, Features
from datasets.fingerprint import Hasher

from hf_vlaug.data.internals import arrow_behind, class_names_in, features_as_yaml, fingerprint_by, is_lazy_row

ROWS = Dataset.from_dict({"label": [1]}, Features({"label": ClassLabel(names=["no", "yes"])}))


def handed_over(**options):
    seen = []
    ROWS.map(seen.append, **options)
    return seen[0]


def test_a_value_is_hashed_by_what_we_name(no_warnings):
    class Heavy:
        def __init__(self, name, weights):
            self.name, self.weights = name, weights

    fingerprint_by(Heavy, lambda value: value.name)
    assert Hasher.hash(Heavy("a", 1)) == Hasher.hash(Heavy("a", 2)) != Hasher.hash(Heavy("b", 1))


def test_a_lazy_batch_shows_its_table_and_features(no_warnings):
    table, features = arrow_behind(handed_over(batched=True))
    assert (table.to_pydict(), features) == ({"label": [1]}, ROWS.features)


def test_a_row_is_told_from_a_batch():
    assert (is_lazy_row(handed_over()), is_lazy_row(handed_over(batched=True))) == (True, False)


def test_class_names_are_read_from_a_schema():
    assert class_names_in(ROWS.features.arrow_schema) == {"label": ["no", "yes"]}


def test_features_are_listed_as_in_a_card():
    assert features_as_yaml(ROWS.features) == [
        {"name": "label", "dtype": {"class_label": {"names": {"0": "no", "1": "yes"}}}}
    ]
