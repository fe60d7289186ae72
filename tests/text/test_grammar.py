import pytest

from hf_vlaug.text.fixed_words import is_in_name
from hf_vlaug.text.grammar import are_forms_of_one_word, is_contracted, wrong_articles


def span(marked):
    return marked.replace("|", ""), marked.index("|"), marked.rindex("|") - 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("boils", "boil", True), ("Makes", "making", True), ("story", "stories", True), ("fast", "fastest", True),
     ("film", "movie", False), ("warm", "wary", False)],
)  # fmt: skip
def test_forms_of_one_word(first, second, expected):
    assert are_forms_of_one_word(first, second) == expected


@pytest.mark.parametrize("marked", ["i |ca| n't go", "i ca ||n't go", "|it| 's fine", "it |'s| fine", "|Ann’s| dog"])
def test_contractions_are_found(marked):
    assert is_contracted(*span(marked))
    assert not is_contracted(*span("i |can| go"))


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("We flew to |Paris| today", True),
        ("|New| York is big", True),
        ("We saw New ||York", True),
        ("We flew to ||Paris", False),
        ("|Fine| food", False),
        ("THE |SOUP| WAS FINE", False),
        ("A |film|", False),
        ('They showed "|Jaws|" twice', True),
        ("One actor (|Hanks|) shines", True),
        ("The star: |Hanks| shines", True),
        ("We like John F. |Kennedy| here", True),
        ("We like John |F|. Kennedy here", True),
        ("We like John ||F. Kennedy here", True),
        ("We like John F. ||Kennedy here", True),
        ("|iPhone| cases break", True),
        ("We bought an |IBM| laptop", True),
        ('It ended. "|Fine| food," we said', False),
        ("It ended.<br />|Fine| food", False),
        ("Stocks |Fall| as Oil Prices Rise", False),
    ],
)
def test_names_are_found(marked, expected):
    assert is_in_name(*span(marked)) == expected


def test_articles():
    assert wrong_articles("An hour in a useful class, a film, an uninspired plot and a one-note actor") == 0
    assert wrong_articles("a awful film, an dull plot") == 2
