"""What import-linter and ruff cannot say of the layout."""

import ast
import re
import tomllib
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"][
    "package-dir"
]
MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]): path
    for package, folder in PACKAGES.items()
    for path in (ROOT / folder).rglob("*.py")
}
TOPS = set(PACKAGES) - {"taskgrove._core"}
ROOMS = {name.rpartition(".")[0] for name in MODULES} - TOPS


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_no_room_reaches_into_anothers_files():
    crossings = [
        (module, imported)
        for module, path in MODULES.items()
        for imported in imports_of(path)
        if imported in MODULES and imported.rpartition(".")[0] != module.rpartition(".")[0]
    ]
    assert any(module.endswith("_routines") for _, module in crossings)
    assert [pair for pair in crossings if pair[1].rpartition(".")[0] in ROOMS] == []


def modules_needed_by(name, path):
    """`from room import file` needs that file, and any other name needs the module it is in."""
    stub = path.with_suffix(".pyi")  # a lazy door's imports
    for source in (path, stub) if stub.exists() else (path,):
        for node in ast.walk(ast.parse(source.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), name)
                for inner in (f"{module}.{each.name}" for each in node.names):
                    yield inner if inner in MODULES or f"{inner}.__init__" in MODULES else module


def test_no_modules_import_each_other_in_a_ring():
    """Imports inside functions, those for types alone, and those of a lazy door all count."""
    paths = {name.removesuffix(".__init__"): path for name, path in MODULES.items()}
    graph = {name: set(modules_needed_by(name, path)) for name, path in paths.items()}
    assert "taskgrove._report" in graph["taskgrove._fit.result"]
    assert "taskgrove._core.errors" in graph["taskgrove._core"]
    TopologicalSorter(graph).prepare()
    graph["taskgrove._report.pages"].add("taskgrove._fit")
    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("room", sorted(ROOMS))
def test_a_room_is_small_and_says_what_it_is_for(room):
    door = MODULES[f"{room}.__init__"]
    assert ast.get_docstring(ast.parse(door.read_text("utf-8")))
    assert len([path for path in door.parent.glob("*.py") if path != door]) <= 15


def test_nothing_asks_which_likelihood_it_is():
    asking = re.compile(
        r"""([=!]=|\bin)\s*\(?["'](gaussian|logistic)["']|noise is (not )?None|"""
        r"isinstance\([^)]*(Logistic|Bernoulli|Family)"
    )
    assert asking.search('if likelihood == "logistic":')
    exempt = re.compile(r"_families|_joint\.joint|_encoding\.target|structured|_html\.pages")
    found = [
        module
        for module, path in MODULES.items()
        if not exempt.search(module) and asking.search(path.read_text("utf-8"))
    ]
    assert found == []
