import pytest

from hf_vlaug.text.draft import Draft
from hf_vlaug.text.edits import Edit, apply_edits
from hf_vlaug.text.protection import Protection
from hf_vlaug.text.sites import find_sites


def words_of(text, **options):
    return [text[site.start : site.end] for site in find_sites(text, **options) if not site.is_gap]


def each_change(text, word, gaps, **options):
    sites = [site for site in find_sites(text, **options) if site.is_gap == gaps]
    return [Draft((text,)).changed(site, word).texts[0] for site in sites]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Dr. O'Neil didn't pay $3.50 in the U.K.", ["Dr", "O'Neil", "didn't", "pay", "in", "the"]),
        ("L'hôtel e\u0301tait well-made", ["L'hôtel", "e\u0301tait", "well-made"]),
        ("Great ramen 拉麺 🍜 ❤️ отлично अच्छा", ["Great", "ramen", "отлично", "अच्छा"]),
        ("The [MASK] and [BLK].<br />Bad &amp; sad.\\nThe end", ["The", "and", "Bad", "sad", "The", "end"]),
        ("see https://a.example/b or me@a.example @you #tag mp3 f**k", ["see", "or"]),
        ("it 's 'good' , is n't it", ["it", "'s", "good", "is", "n't", "it"]),
        ("?!", []),
    ],
)
def test_only_whole_plain_words_are_editable(text, words):
    assert words_of(text) == words


def test_a_new_word_takes_the_case_of_its_place():
    assert each_change("Soup I HATE now", "xY", gaps=False) == [
        "Xy I HATE now",
        "Soup xy HATE now",
        "Soup I XY now",
        "Soup I HATE xy",
    ]
    assert each_change("Hi Ann. Go", "xy", gaps=True) == [
        "Hi xy Ann. Go",
        "Hi Ann xy. Go",
        "Hi Ann. Go xy",
    ]
    assert each_change("SO BAD", "xy", gaps=True) == ["XY SO BAD", "SO XY BAD", "SO BAD XY"]


def test_a_deleted_word_takes_one_space():
    assert each_change("So  bad, (very bad) film.", "", gaps=False) == [
        " bad, (very bad) film.",
        "So , (very bad) film.",
        "So  bad, (bad) film.",
        "So  bad, (very) film.",
        "So  bad, (very bad).",
    ]


def test_protected_phrases_stay_whole():
    text = "a New  York diner, newer"
    assert words_of(text, protected=Protection(["new york", "A"]).spans(text)) == ["diner", "newer"]
    assert all(
        "New  York" in changed
        for changed in each_change(text, "x", gaps=True, protected=Protection(["new york"]).spans(text))
    )


def test_overlapping_edits_are_refused():
    with pytest.raises(ValueError, match="overlaps"):
        apply_edits("a b c", [Edit("delete", 2, 4, ""), Edit("delete", 3, 5, "")])


def test_an_excerpt_keeps_the_words_around_a_change():
    text = "one two  three four, five six"
    site = next(site for site in find_sites(text) if text[site.start : site.end] == "three")
    assert Draft(("premise", text)).changed(site._replace(side=1), "x").excerpt(site._replace(side=1), 1) == (
        "premise",
        "two  x four,",
    )
