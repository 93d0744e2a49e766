"""What import-linter does not hold: no circle between files, and no two classes with one name."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

from tests.support.paths import ROOT

TREES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(file.read_text())
    for file in (ROOT / "turnlog").rglob("*.py")
}


def imported_by(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for name in node.names:
                yield whole if (whole := f"{node.module}.{name.name}") in TREES else node.module
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_no_file_imports_itself_through_others():
    graph = {module: set(imported_by(tree)) & TREES.keys() for module, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == TREES.keys()


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
    del homes["TurnEnded"]  # an error and an event, whose names were both released
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_the_benchmarks_use_the_helpers_of_the_tests_and_not_the_other_way():
    files = {*(ROOT / "tests").rglob("*.py")} - {*(ROOT / "tests/benchmarks").glob("*.py")}
    imports = {file.name: {*imported_by(ast.parse(file.read_text()))} - {None} for file in sorted(files)}
    assert [name for name, modules in imports.items() if any(m.startswith("benchmarks") for m in modules)] == []
