"""The rules of docs/architecture.md, read off the source."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import hf_vlaug

ROOT = Path(hf_vlaug.__file__).parent
ORDER = re.findall(r"^\| `(\w+)/`", (ROOT.parent / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
TREES = {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in ROOT.glob("*/**/*.py")}
# Documented by their libraries, for all the underscore.
PUBLIC = {"_replace", "_asdict", "_fields", "_make", "_init_weights", "_ActionsContainer", "_ArgumentGroup"}


def nodes(*kinds):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kinds)]


def imports():
    for path, node in nodes(ast.Import, ast.ImportFrom):
        for alias in node.names:
            yield path, f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in PUBLIC


def test_the_docs_list_every_folder():
    assert sorted(ORDER) == sorted({path.parts[0] for path in TREES})


def test_a_folder_imports_only_from_those_above_it():
    ours = [(path, name.split(".")[1]) for path, name in imports() if name.startswith("hf_vlaug.")]
    assert ours
    allowed = {folder: {"version", *ORDER[: place + 1]} for place, folder in enumerate(ORDER)}
    assert [(path, folder) for path, folder in ours if folder not in allowed[path.parts[0]]] == []


def test_no_folder_uses_the_underscore_names_of_another_or_of_a_library():
    defined = defaultdict(set)
    for path, node in nodes(ast.FunctionDef, ast.Name, ast.Attribute):
        if isinstance(node, ast.FunctionDef):
            defined[path.parts[0]].add(node.name)
        elif isinstance(node.ctx, ast.Store):
            defined[path.parts[0]].add(getattr(node, "id", None) or node.attr)
    used = [(path, node.attr) for path, node in nodes(ast.Attribute) if node.attr not in defined[path.parts[0]]]
    used += [(path, part) for path, name in imports() for part in name.split(".")]
    assert [(path, name) for path, name in used if is_private(name) and "internals" not in str(path)] == []


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, node in nodes(ast.ClassDef):
        homes[node.name.lstrip("_")].append(path)
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_type_checkers_see_the_public_names():
    source = ast.parse((ROOT / "__init__.pyi").read_text("utf-8"))
    exported = {node.asname for node in ast.walk(source) if isinstance(node, ast.alias) and node.asname}
    assert exported == set(hf_vlaug.__all__)
    assert all(hasattr(hf_vlaug, name) for name in exported)
