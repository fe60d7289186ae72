"""No edit turns a cell into a spreadsheet's formula."""

import pytest

from hf_vlaug import Noise


@pytest.mark.parametrize("sign", "=+-@")
def test_no_attack_deletes_the_word_before_a_sign(make_attack, sign):
    texts = [f"{first} {sign} 1 soup was here" for first in ("great", "awful", " very cold")]
    results = make_attack(edit_kinds=["delete"], max_edit_ratio=1.0)(texts, "predicted", keep="hardest", num_examples=9)
    found = [copy.text for result in results for copy in (result, *result.alternatives, *result.hardest) if copy.edits]
    assert found
    assert [text for text in found if text.lstrip().startswith(sign)] == []


def test_no_synonym_opens_a_text_with_a_sign():
    (result,) = Noise(["synonyms.words"], rate=1, thesaurus={"plus": ["+"]})(["plus fees plus tax"])
    assert result.text == "plus fees + tax"
