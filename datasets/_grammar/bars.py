"""The terms with a bar, such as (x | g): what varies, and by which grouping."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._grammar.algebra import Product, Sum, SumReader, name_of_term
from taskgrove.datasets._grammar.calls import Arguments, function_of
from taskgrove.datasets._grammar.syntax import Node, Refusal

BARS = ("|", "||")


class Bar(NamedTuple):
    """Terms whose coefficients vary together by a grouping."""

    slopes: Sum
    node: Node  # as it was written, for messages

    @property
    def is_diagonal(self) -> bool:
        """Whether each of its columns varies by itself, as in glmmTMB's diag(x | g)."""
        return function_of(self.node) == "diag"


class RandomTerm(NamedTuple):
    """All the bars of one grouping, which are uncorrelated with each other."""

    labels: Product  # the columns whose combinations are its levels
    bars: tuple[Bar, ...]

    @property
    def name(self) -> str:
        return name_of_term(self.labels)


def _inside(node: Node) -> Node:
    return Arguments(node)["bar"].bare if function_of(node) in ("diag", "us") else node.bare


def is_bar(node: Node) -> bool:
    return _inside(node).kind in BARS


def _plain(node: Node) -> Node:
    """Spell a grouping by its columns: factor(g) is g, and interaction(a, b) is a:b."""
    if node.kind == "name":
        return node
    function = function_of(node)
    if function in ("factor", "ordered", "C", "as.character") and len(node.parts) == 1:
        inside = Arguments(node)["x"]
        is_plain = inside.kind in ("name", "call", ":")
        return _plain(inside) if is_plain else node
    if function in ("interaction", "paste"):
        arguments = Arguments(node)
        found = _plain(arguments["x"])
        for other in arguments.rest:
            if other.kind != "text":  # as the "_" of paste0(a, "_", b)
                found = Node(":", (found, _plain(other)), place=node.place)
        return found
    return node if function else node._replace(parts=tuple(map(_plain, node.parts)))


def groupings_in(node: Node) -> list[Product]:
    """List the groupings that stand after a bar. Those of a/b are a and a:b."""
    found = SumReader().expanded(_plain(node)) if node.names else []
    if not found:
        raise Refusal(node, "After | come columns of labels, as in (1 | a) or (1 | a/b).")
    return found


def _split(slopes: Sum) -> list[Sum]:
    """Split as lme4 splits ||: the intercept and each term get a bar of their own."""
    intercept = [Sum((), has_intercept=True)] if slopes.has_intercept else []
    return intercept + [Sum((term,), has_intercept=False) for term in slopes.terms]


def _bars(node: Node) -> Iterator[tuple[Product, Bar]]:
    """Expand one term with a bar. That of (x | a/b) is (x | a) + (x | a:b)."""
    inside = _inside(node)
    left, right = inside.parts
    if left.bare.kind in BARS:
        raise Refusal(node, "A term has one |, as in (x | a) + (1 | b).")
    slopes = SumReader().read(left.addends)
    if not (slopes.terms or slopes.has_intercept):
        raise Refusal(node, "Nothing varies in it. For an intercept, write (1 | group).")
    for labels in groupings_in(right):
        for each in _split(slopes) if inside.kind == "||" else [slopes]:
            yield labels, Bar(each, node)


def _task_first(terms: list[RandomTerm], task: object) -> list[RandomTerm]:
    wanted = [part.strip() for part in str(task).split(":")]
    for term in terms:
        if term.name == str(task) or sorted(term.labels) == sorted(wanted):
            return [term, *(other for other in terms if other is not term)]
    names = listing(term.name for term in terms)
    known = f"Its groupings are {names}." if terms else "Add a term such as (1 | group) for it."
    raise InputError(f"task={quoted(task)} is no grouping of the formula. {known}")


def random_terms(nodes: Iterable[Node], task: object) -> tuple[RandomTerm, ...]:
    """Gather the bars under their groupings. The first is the task, unless `task` names another."""
    found: dict[frozenset[str], RandomTerm] = {}
    for node in nodes:
        for labels, bar in _bars(node):
            term = found.get(frozenset(labels), RandomTerm(labels, ()))
            found[frozenset(labels)] = term._replace(bars=(*term.bars, bar))
    terms = list(found.values())
    return tuple(terms if task is None else _task_first(terms, task))
