"""R's algebra of terms, which turns a * b into a + b + a:b."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from taskgrove._core import listing
from taskgrove.datasets._grammar.calls import is_smooth
from taskgrove.datasets._grammar.syntax import Node, Refusal

_MOST_TERMS = 1000
_MOST_ORDER = 10  # of (a + b + c)^n
_TESTS = ("==", "!=", "<", "<=", ">", ">=", "!", "&")

Product: TypeAlias = dict[str, Node]  # the factors of an interaction, by name


def name_of_term(term: Product) -> str:
    return ":".join(term)


class Sum(NamedTuple):
    """The terms of one side of a formula, or of the left of a bar, in R's order."""

    terms: tuple[Product, ...]
    has_intercept: bool


def _distinct(terms: Iterable[Product]) -> list[Product]:
    found: dict[frozenset[str], Product] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def _crossed(node: Node, first: list[Product], second: list[Product]) -> list[Product]:
    if len(first) * len(second) > _MOST_TERMS * 20:
        raise Refusal(node, f"It comes to over {_MOST_TERMS:,} terms.")
    return _distinct(a | b for a, b in product(first, second))


def _all_of(terms: list[Product]) -> list[Product]:
    return [{name: factor for term in terms for name, factor in term.items()}]


class SumReader:
    """Reads one sum of terms.

    Args:
        dot: The columns that a dot stands for, where it may stand.
        lines_of: Takes note of a smooth term's call, and returns the lines that go with it.
    """

    def __init__(
        self,
        dot: Sequence[str] | None = None,
        lines_of: Callable[[Node], Sequence[Node]] | None = None,
    ) -> None:
        self._dot = dot
        self._lines_of = lines_of
        self._has_intercept = True
        self._met: dict[str, None] = {}  # the factors, in the order of their first mention

    def read(self, parts: Iterable[Node]) -> Sum:
        """As in R, simpler terms come first, and the factors of each stand in the order of their
        first mention."""
        terms = sorted(self._summed(parts, self._lines_of), key=len)
        places = {name: place for place, name in enumerate(self._met)}
        ordered = (dict(sorted(term.items(), key=lambda x: places[x[0]])) for term in terms)
        return Sum(tuple(ordered), self._has_intercept)

    def _factor(self, node: Node) -> Product:
        if is_smooth(node):
            example = "s(x, by = arm) + (x | group)"
            raise Refusal(node, f"A curve is shared and stands alone, as in {example}.")
        if not node.names:
            words = [each.value for each in node.walk() if each.kind == "word"]
            absent = f" The table has none called {listing(words)}." if words else ""
            raise Refusal(node, f"A term must use a column.{absent}")
        self._met.setdefault(str(node))
        return {str(node): node}

    def expanded(self, node: Node) -> list[Product]:
        """List the terms that a part of the formula stands for, without the intercept."""
        terms = _distinct(self._expanded(node))
        if len(terms) > _MOST_TERMS:
            raise Refusal(node, f"It comes to over {_MOST_TERMS:,} terms.")
        return terms

    def _expanded(self, node: Node) -> list[Product]:
        if node.kind in ("name", "word", "call", "{}", "index"):
            return [self._factor(node)]
        if node.kind == "." and self._dot is not None:
            return [self._factor(Node("name", (), name, node.place)) for name in self._dot]
        if node.kind == "()":
            is_test = node.bare.kind in _TESTS
            return [self._factor(node.bare)] if is_test else self.expanded(node.bare)
        if node.kind == "+":
            return self._summed(node.parts)
        if node.kind == "^" and node.parts[1].kind == "number":
            return self._power(node)
        if node.kind in ("|", "||"):
            raise Refusal(node, "A term with | is added by itself, as in y ~ x + (x | group).")
        if node.kind not in (":", "*", "/", "%in%"):
            raise Refusal(node, "Terms are joined by + - : * /, and arithmetic goes inside I().")
        first, second = map(self.expanded, node.parts)
        if not ((first and second) or node.has_dot):
            raise Refusal(node, "Arithmetic goes inside I().")
        if node.kind == "/":
            return first + _crossed(node, _all_of(first), second)
        if node.kind == "%in%":
            return _crossed(node, first, _all_of(second))
        together = _crossed(node, first, second)
        return first + second + together if node.kind == "*" else together

    def _power(self, node: Node) -> list[Product]:
        base = self.expanded(node.parts[0])
        # R takes x^2 for x, which is never what was meant.
        is_lone = len(base) < 2 and not node.has_dot
        if is_lone or node.parts[1].value not in range(1, _MOST_ORDER + 1):
            raise Refusal(node, "Here ^ crosses terms, as in (a + b)^2. For a power, write I(x^2).")
        terms = base
        for _ in range(int(node.parts[1].value) - 1):
            terms = _distinct(terms + _crossed(node, terms, base))
        return terms

    def _summed(
        self, parts: Iterable[Node], lines_of: Callable[[Node], Sequence[Node]] | None = None
    ) -> list[Product]:
        terms: list[Product] = []
        for part in parts:
            is_taken_away = part.kind in ("minus", "neg")
            inner = part.parts[0] if is_taken_away else part
            if inner.bare.kind == "neg" and not is_taken_away:  # as x + (-1)
                is_taken_away, inner = True, inner.bare.parts[0]
            if inner.bare.kind == "number" and inner.bare.value in (0, 1):
                self._has_intercept = inner.bare.value != is_taken_away
            elif is_taken_away:
                gone = {frozenset(term) for term in self.expanded(inner)}
                terms = [term for term in terms if frozenset(term) not in gone]
            elif lines_of is not None and is_smooth(part):
                terms += [term for line in lines_of(part) for term in self.expanded(line)]
            else:
                terms += self.expanded(part)
        return _distinct(terms)
