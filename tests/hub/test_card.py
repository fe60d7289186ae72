from itertools import pairwise

from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from hf_vlaug import Noise
from hf_vlaug.hub.card import Card, public_name, source_settings
from hf_vlaug.hub.card_texts import CLASSIFIER, attack_kind


def test_users_text_stays_text():
    texts = [
        "<script>alert(1)</script>",
        "=1+1",
        "a | b",
        "[x](http://127.0.0.1)",
        "**b** _i_ `c` snake_case",
        "a\n# b",
    ]
    texts.append("<!-- /hf-vlaug -->")
    readme = Card(CLASSIFIER, {text: [text] for text in texts}).onto("")
    tokens = MarkdownIt().enable("table").parse(ModelCard(readme).text)
    cells = [cell.children for opening, cell in pairwise(tokens) if opening.type == "td_open"]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [
        [("text", " ".join(text.split()))] for text in texts for _ in range(2)
    ]
    assert "<script>" not in readme


def test_a_new_card_replaces_only_its_own_section():
    readme = Card(CLASSIFIER, {"seed": 111}).onto("---\nlicense: mit\ntags: mine\n---\nMy words.")
    readme = Card(attack_kind("TYC", "A paper"), {"seed": 222}).onto(f"{readme}\nMore of mine.")
    card = ModelCard(Card(CLASSIFIER, {"seed": 333}, metadata={"base_model": "a/b"}).onto(readme, "me/new"))
    assert [words in card.text for words in ("My words.", "More of mine.", "111", "222", "333")] == [1, 1, 0, 1, 1]
    assert card.data.to_dict() == {
        "license": "mit",
        "tags": ["mine", "hf-vlaug"],
        "base_model": "a/b",
        "library_name": "transformers",
        "pipeline_tag": "text-classification",
    }


def test_a_path_is_not_published(tmp_path):
    assert [public_name(name) for name in (tmp_path / "rows.csv", "me/model", "")] == [
        "rows.csv (local)",
        "me/model",
        None,
    ]


def test_protected_words_are_only_counted():
    shown = source_settings("Noise", None, Noise(protected_words=["Jane Doe", "ACME"]).info.settings, {})
    assert (shown["protected_words"], "Jane" in str(shown)) == (2, False)
