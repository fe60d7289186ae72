import pytest

from hf_vlaug.cli.main import build_parser, main

AUDIT = ["audit", "--model=m", "--data=d"]


@pytest.mark.parametrize(
    ("typed", "share"), [("0.85", 0.85), ("85%", 0.85), ("0,85", 0.85), ("0.9%", 0.009), ("86", 0.86), ("1", 1)]
)
def test_a_share_is_read_as_people_type_it(typed, share):
    assert build_parser().parse_args([*AUDIT, f"--fail-under=typos={typed}"]).fail_under == [("typos", share)]


@pytest.mark.parametrize(
    "command",
    [
        *([*AUDIT, f"--fail-under={least}"] for least in ("nan", "-1", "101", "most")),
        [*AUDIT, "--tests=spelling"],
        [*AUDIT, "--target=a", "--target-column=b"],
        ["attack", "--model=m", "--data=d", "--fail-under=0.5"],
        ["augment", "--model=m", "--data=d"],
    ],
    ids=lambda command: command[-1],
)
def test_flags_that_could_not_work_are_usage_errors(command):
    with pytest.raises(SystemExit, match="2"):
        main(command)
