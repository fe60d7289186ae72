from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import find_sites
from tests import tiny

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
FRAGMENTS = [*tiny.WORDS[::3], "Great", "AWFUL", "n't", "'s", "é", "拉麺", "🍜", "[MASK]", "<br>", "3.5", "U.K."]
SEPARATORS = [" ", " ", " ", "  ", "\n", ", ", ".", "-", "(", '"', ""]
texts = st.lists(
    st.tuples(st.sampled_from(FRAGMENTS) | st.text(max_size=3), st.sampled_from(SEPARATORS)).map("".join),
    min_size=1,
    max_size=12,
).map("".join)


def splice(text, edits):
    """Apply edits from the right, as a user would."""
    for edit in reversed(edits):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


@seeded
@given(texts, st.data())
def test_a_drafts_edits_give_its_text(text, data):
    sites = find_sites(text)
    assume(sites)
    draft = Draft((text,))
    for site in data.draw(st.lists(st.sampled_from(sites), max_size=4)):
        draft = draft.changed(site, data.draw(st.sampled_from(["new"] if site.is_gap else ["new", ""])))
    assume(not draft.has_clash)
    (edited,) = draft.texts
    assert splice(text, draft.edits) == edited
    for site in sites:
        start, end = draft.locate(site)
        assert edited[start:end].lower() == draft.changes.get(site, text[site.start : site.end]).lower()
        if draft.changes.get(site):
            assert not edited[start - 1 : start].isalnum() or start == 0
            assert not edited[end : end + 1].isalnum()


def test_a_results_edits_give_its_text(make_attack):
    attacks = [
        make_attack(family, preset=preset, max_queries=40)
        for family, preset in [("wordpiece", "strong"), ("bpe", "paper")]
    ]
    kinds = set()

    @settings(seeded, max_examples=40)
    @given(texts, st.sampled_from(attacks))
    def check(text, attack):
        for result in attack([text, text], [0, 1]):
            assert splice(text, result.edits) == result.text
            kinds.update(edit.kind for edit in result.edits)

    check()
    assert kinds >= {"replace", "insert"}
