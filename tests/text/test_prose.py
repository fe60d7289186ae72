import os
import re
import time

import pytest
import regex
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hf_vlaug.text.diff import changed_passages, diff
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.fixed_words import is_negation, keeps_fixed_words
from hf_vlaug.text.grammar import is_contracted
from hf_vlaug.text.protection import Protection
from hf_vlaug.text.sites import find_sites
from hf_vlaug.text.words import find_words
from tests.text.samples import NOT_PROSE

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=int(os.getenv("FUZZ_EXAMPLES", "300")))
prose = st.lists(st.sampled_from(["The", "soup", "was", "cold,", "don't", "I", "fine.", "GREAT", "é"]), max_size=4)
MARKS = [*"#@$*'’`´-‑.<>{}[]()/\\&:;%_=| \n\u200b\u0301aA1é拉🍜", "<br>", "&amp;", "\\n", "```", "\x00", "\x01"]


def words_of(text):
    return [text[site.start : site.end] for site in find_sites(text) if not site.is_gap]


def every_edit(text):
    for site in find_sites(text):
        for word in ["xy"] if site.is_gap else ["xy", ""]:
            yield Draft((text,)).changed(site, word).texts[0]


@pytest.mark.parametrize("kept", NOT_PROSE)
def test_only_the_prose_around_it_is_editable(kept):
    assert words_of(f"Your order is {kept} today.") == ["Your", "order", "is", "today"]


@pytest.mark.parametrize("fence", ["```", "~~~"])
def test_a_code_fence_keeps_its_line_to_itself(fence):
    edited = list(every_edit(f"try this\n{fence}\nthe soup\n{fence}\nor not"))
    assert edited and all(f"\n{fence}\nthe soup\n{fence}\n" in text for text in edited)


@seeded
@given(prose, st.sampled_from(NOT_PROSE), st.sampled_from(["{}", "({})", '"{}"', "{},", "{}.", "{}!"]), prose)
def test_no_edit_cuts_what_is_not_prose(before, kept, frame, after):
    text = " ".join([*before, frame.format(kept), *after])
    assert all(kept in edited for edited in every_edit(text))


@seeded
@given(st.lists(st.sampled_from(MARKS) | st.characters(codec="utf-8"), max_size=30).map("".join))
@example("¼\\nA")
@example("\\n\\nA")
def test_words_are_in_order_and_never_cut(text):
    edges = [edge for word in find_words(text) for edge in word[:2]]
    assert edges == sorted(edges)
    for site in find_sites(text):
        for edge in (site.start, site.end):
            before, after = regex.sub(r"(?:\\[nrt])+$", "", text[:edge]), text[edge:]
            assert not (before[-1:].isalnum() and after[:1].isalnum())
    assert "".join(hunk.old for hunk in diff(text, text[1:])) == text


@pytest.mark.parametrize("mark", "'’‘´`ʼ′＇")
def test_any_apostrophe_joins_a_word_and_marks_a_negation(mark):
    word = f"don{mark}t"
    assert words_of(f"I {word} and {word} mind") == ["I", word, "and", word, "mind"]
    assert is_negation(word)
    assert is_contracted(word, 0, len(word))
    assert not keeps_fixed_words(f"I {word} mind", "I do mind")
    assert Protection(["don't"]).spans(word) == [(0, 5)]


@pytest.mark.parametrize("mark", "-‐‑‒–−﹣－")
def test_any_hyphen_joins_a_word(mark):
    assert words_of(f"a non{mark}stick pan") == ["a", f"non{mark}stick", "pan"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("good...but slow—very", "good but slow very"),
        ("Good fun.Then home", "Good fun Then home"),
        ("`` a film '' and `` a play ''", "a film and a play"),
        ("price <? unknown <pre order> and bad", "price unknown and bad"),
        ("sad :[ and (very) slow", "sad and very slow"),
    ],
)
def test_prose_with_odd_marks_stays_editable(text, words):
    assert words_of(text) == words.split()


@pytest.mark.parametrize(
    "text", ["Hello {customer}, hi", "A film. Great fun", 'He said: "Great fun"', "see cheap.com. Great fun", "- Great"]
)
def test_no_capital_is_left_in_mid_sentence(text):
    inserted = [Draft((text,)).changed(site, "xy").texts[0] for site in find_sites(text) if site.is_gap]
    assert inserted
    assert [edited for edited in inserted if re.search(r"(?i:xy) [A-Z]", edited)] == []


def test_a_word_may_come_before_i_and_before_a_name():
    assert {"Xy I met Ann", "I met xy Ann"} <= set(every_edit("I met Ann"))


@pytest.mark.parametrize(
    "unit", ["#", "$", "`", "[", "{a}", "<a", "a.", "a'", "\\n", " ", "<code>", "/a ", "a(", "!", "<?", "\n~~~\n", "(("]
)
def test_the_work_grows_in_step_with_the_text(unit):
    def seconds(count):
        text, started = f"A {unit * count} b", time.process_time()
        find_sites(text)
        changed_passages(text, f"{text}c", 6)
        keeps_fixed_words(text, text)
        return time.process_time() - started

    # Sixteen times the text would take 256 times as long, were the work quadratic.
    assert seconds(32_000) < 64 * seconds(2_000) + 0.2
