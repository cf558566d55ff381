"""Every public object says what it takes and returns, and its examples run."""

import ast
import dataclasses
import doctest
import inspect
import re
import textwrap
from functools import cached_property

import pytest
from public_interface import is_ours, members, public_objects

from taskgrove.models._zoo.mixed import MixedModel

TIERS = {
    "taskgrove.validate": pytest.mark.mcmc,
}
NEED_EXAMPLES = """
    fit load compare sensitivity validate simulate prepare MultitaskRegressor
    Tasks.from_frame Tasks.from_arrays Tasks.from_file Tasks.split Tree.from_newick
    Fit.predict Fit.predict_interval Fit.refit Fit.save
    datasets.load models.WeightDiffusion structured.Tagger structured.tokenise
"""


def documented_objects():
    """By its first public path, each module, class, function, method and property."""
    paths = {}
    for path, value in public_objects().items():
        paths.setdefault(value, path)
        for name, member in members(value).items() if inspect.isclass(value) else ():
            if isinstance(member, property | cached_property):
                paths.setdefault(member, f"{path}.{name}")
            elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
                paths.setdefault(getattr(member, "__func__", member), f"{path}.{name}")
    return {path: value for value, path in paths.items()}


def docstring_of(value):
    """Its own. A class's is read from the source, since a dataclass without one makes one up."""
    if inspect.isclass(value) and dataclasses.is_dataclass(value):
        return ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]) or ""
    return inspect.cleandoc(value.__doc__ or "")


def section(docstring, title):
    found = re.search(rf"^{title}:\n((?: {{4}}.*\n|\n)+)", f"{docstring}\n", re.MULTILINE)
    return found[1].rstrip() if found else ""


def arguments_of(value):
    """Those that a user passes. A constructor that only the package calls is positional-only."""
    is_class = inspect.isclass(value)
    function = value.__init__ if is_class else value
    if not inspect.isfunction(function):
        return set()
    if is_class and not (is_ours(function) or dataclasses.is_dataclass(value)):
        return set()
    return {
        name
        for name, each in inspect.signature(function).parameters.items()
        if name not in ("self", "cls")
        and not name.startswith("_")
        and not (is_class and each.kind is each.POSITIONAL_ONLY)
    }


def faults(value):
    docstring = docstring_of(value)
    if not docstring:
        return ["no docstring"]
    listed = section(docstring, "Args")
    if "`MixedModel`" in docstring:  # whose fields are described once, for all its subclasses
        listed += "\n" + section(docstring_of(MixedModel), "Args")
    described = set(re.findall(r"^ {4}\*{0,2}(\w+): +\S", listed, re.MULTILINE))
    arguments = arguments_of(value)
    found = [f"Args lacks {name}" for name in sorted(arguments - described)]
    found += [f"there is no argument {name}" for name in sorted(described - arguments)]
    if inspect.isfunction(value):
        returns = inspect.signature(value).return_annotation not in (None, "None")
        if returns and not section(docstring, "Returns"):
            found.append("no Returns")
    return found


def failures_in(path, docstring):
    """doctest's report, which is empty if every example gives its output."""
    examples = doctest.DocTestParser().get_doctest(docstring, {}, path, None, 0)
    report = []
    doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        examples, out=report.append
    )
    return "".join(report)


OBJECTS = documented_objects()
WITH_EXAMPLES = [path for path, value in OBJECTS.items() if ">>>" in (value.__doc__ or "")]


def test_every_public_object_says_what_it_takes_and_returns():
    found = [f"{path}: {fault}" for path, value in OBJECTS.items() for fault in faults(value)]
    assert not found, "\n".join(found)


def test_the_main_objects_have_examples():
    assert {f"taskgrove.{name}" for name in NEED_EXAMPLES.split()} - set(WITH_EXAMPLES) == set()
    assert set(TIERS) <= set(WITH_EXAMPLES)


@pytest.mark.parametrize(
    "path", [pytest.param(path, marks=TIERS.get(path, ())) for path in WITH_EXAMPLES]
)
@pytest.mark.slow
def test_the_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = failures_in(path, docstring_of(OBJECTS[path]))
    assert not report, report


def test_faults_are_found():
    @dataclasses.dataclass
    class Bare:
        size: int

    def halve(number, *, exact=True) -> float:
        """Half of it.

        Args:
            number: What to halve.
            rounded: A name that has gone.

        Raises:
            exact: In the wrong section.
        """

    assert faults(Bare) == ["no docstring"]
    assert faults(halve) == ["Args lacks exact", "there is no argument rounded", "no Returns"]
    assert failures_in("right", ">>> 1 + 1\n2") == ""
    assert "Expected" in failures_in("wrong", ">>> 1 + 1\n3")
    assert "NameError" in failures_in("not self-contained", ">>> tg.fit")
