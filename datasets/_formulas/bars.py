"""The terms with a bar, such as (x | g): what varies, and by which grouping."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._formulas.algebra import Product, Reader, Sum, addends, name_of_term
from taskgrove.datasets._formulas.syntax import Node


class Bar(NamedTuple):
    """Terms whose coefficients vary together by a grouping."""

    slopes: Sum
    node: Node  # as it was written, for messages


class RandomTerm(NamedTuple):
    """All the bars of one grouping, which are uncorrelated with each other."""

    labels: Product  # the columns whose combinations are its levels
    bars: tuple[Bar, ...]

    @property
    def name(self) -> str:
        return name_of_term(self.labels)


def _split(slopes: Sum) -> list[Sum]:
    """Split as lme4 splits ||: the intercept and each term get a bar of their own."""
    intercept = [Sum((), has_intercept=True)] if slopes.has_intercept else []
    return intercept + [Sum((term,), has_intercept=False) for term in slopes.terms]


def _bars(reader: Reader, node: Node) -> Iterator[tuple[Product, Bar]]:
    """Expand one term with a bar. That of (x | a/b) is (x | a) + (x | a:b)."""
    (inside,) = node.parts
    left, right = inside.parts
    groupings = reader.expanded(right)
    if not groupings or any(x.kind != "name" for term in groupings for x in term.values()):
        reader.refuse(node, "After | come columns of labels, as in (1 | a) or (1 | a/b).")
    slopes = reader.sum_of(addends(left))
    if not (slopes.terms or slopes.has_intercept):
        reader.refuse(node, "Nothing varies in it. For an intercept, write (1 | group).")
    for labels in groupings:
        for each in _split(slopes) if inside.kind == "||" else [slopes]:
            yield labels, Bar(each, node)


def _task_first(terms: list[RandomTerm], task: object) -> list[RandomTerm]:
    wanted = [part.strip() for part in str(task).split(":")]
    for term in terms:
        if term.name == str(task) or sorted(term.labels) == sorted(wanted):
            return [term, *(other for other in terms if other is not term)]
    names = listing(term.name for term in terms)
    known = f"Its groupings are {names}." if terms else f"Add a term such as (1 | {task})."
    raise InputError(f"task={quoted(task)} is no grouping of the formula. {known}")


def random_terms(reader: Reader, nodes: Iterable[Node], task: object) -> tuple[RandomTerm, ...]:
    """Gather the bars under their groupings. The first is the task, unless `task` names another."""
    found: dict[frozenset[str], RandomTerm] = {}
    for node in nodes:
        for labels, bar in _bars(reader, node):
            term = found.get(frozenset(labels), RandomTerm(labels, ()))
            found[frozenset(labels)] = term._replace(bars=(*term.bars, bar))
    terms = list(found.values())
    return tuple(terms if task is None else _task_first(terms, task))
