from hf_vlaug.reports.terminal import show_edits
from hf_vlaug.text.edits import Edit


def test_edits_are_marked_and_the_users_text_stays_text():
    edits = [Edit("replace", 2, 5, "good"), Edit("delete", 6, 10, ""), Edit("insert", 10, 10, "new ")]
    shown = show_edits("a bad old [bold]film\x1b[2J", edits)
    assert shown.plain == "a [-bad-]{+good+} [-old-] {+new+} [bold]film [2J"
    assert [span.style for span in shown.spans] == ["red", "bold green", "red", "bold green"]
