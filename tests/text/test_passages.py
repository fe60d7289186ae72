import pytest

from hf_vlaug.text.diff import changed_passages


@pytest.mark.parametrize(
    ("original", "candidate", "passages"),
    [
        ("Same text.", "Same  text.", []),
        ("One. It was good. Three.", "One. It was bad. Three.", [("It was good.", "It was bad.")]),
        ("One.<br />Good fun.Then home.", "One.<br />Bad fun.Then home.", [("Good fun.", "Bad fun.")]),
        ("a b c d e f g h i", "a b c d x f g h i", [("c d e f g", "c d x f g")]),
        ("a b c d e f g", "a x c y e f g", [("a b c d e f", "a x c y e f")]),
        ("Good. Two. Fine.", "Bad. Two. Poor.", [("Good.", "Bad."), ("Fine.", "Poor.")]),
        ("One. Fine food.", "One. Not Fine food.", [("Fine food.", "Not Fine food.")]),
        ("We ate.", "We ate. Awful.", [("We ate.", "We ate. Awful.")]),
        ("Awful. We ate.", "We ate.", [("Awful. We ate.", "We ate.")]),
        ("Fine", "", [("Fine", "")]),
    ],
)
def test_each_edited_sentence_is_paired_with_its_original(original, candidate, passages):
    assert changed_passages(original, candidate, context=2) == passages
