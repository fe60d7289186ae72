"""The examples can be copied out of the repository."""

import ast
import re
from pathlib import Path

import pytest

import hf_vlaug

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPTS = sorted(path.name for path in EXAMPLES.glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_example_uses_public_names_only(script):
    source = (EXAMPLES / script).read_text("utf-8")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module == "hf_vlaug":
            assert {alias.name for alias in node.names} <= set(hf_vlaug.__all__)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert not re.search(r"hf_vlaug|examples|from \.", ast.unparse(node))
    assert re.findall(r"(?:\.|def |import )_[a-z]\w*", source) == []
