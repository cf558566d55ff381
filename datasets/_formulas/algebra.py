"""R's algebra of terms, which turns a * b into a + b + a:b."""

from collections.abc import Iterable, Iterator
from itertools import product
from math import nan
from typing import NamedTuple, NoReturn, TypeAlias

from taskgrove._core import InputError, listing
from taskgrove.datasets._encoding import FUNCTIONS, OPERATORS
from taskgrove.datasets._formulas.syntax import Node, fault
from taskgrove.datasets._terms import Smooth, smooth_functions

_MOST_TERMS = 1000
MOST_DEGREE = 10
AS_LEVELS = ("C", "factor", "as.factor")
_CALLS = ("C", "factor", "I", "poly", "scale", *FUNCTIONS)
_NOT_SERVED = {
    "offset": "An offset is added as a term of its own, as in y ~ x + offset(log(n)) + (1 | g).",
    "cbind": "It stands before the ~, as cbind(successes, failures), whose first is a column.",
    **dict.fromkeys(("bs", "ns", "te"), "For a curve, write s(x)."),
}

Product: TypeAlias = dict[str, Node]  # the factors of an interaction, by name


def name_of_term(term: Product) -> str:
    return ":".join(term)


class Sum(NamedTuple):
    """The terms of one side of a formula, or of the left of a bar, in R's order."""

    terms: tuple[Product, ...]
    has_intercept: bool


def names_in(node: Node) -> Iterator[Node]:
    if node.kind == "name":
        yield node
    for part in node.parts:
        yield from names_in(part)


def _distinct(terms: Iterable[Product]) -> list[Product]:
    found: dict[frozenset[str], Product] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def is_bar(node: Node) -> bool:
    return node.kind == "()" and node.parts[0].kind in ("|", "||")


def is_as_levels(node: Node) -> bool:
    return node.kind == "call" and node.value in AS_LEVELS


def addends(node: Node) -> tuple[Node, ...]:
    return node.parts if node.kind == "+" else (node,)


class Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._has_intercept = True  # in the sum that is being read
        self._met: dict[str, None] = {}  # its factors, in the order of their first mention
        self.smooths: dict[Smooth, tuple[Node, ...]] = {}

    def refuse(self, node: Node, cause: str) -> NoReturn:
        raise fault(self._text, node.place, f"{str(node)[:200]} cannot be fitted. {cause}")

    def check_arithmetic(self, node: Node) -> None:
        """What may stand inside a transform."""
        if node.kind == "call":
            self._check_call(node)
            if node.value not in ("I", "scale", *FUNCTIONS):
                self.refuse(node, f"{node.value}() is a term of its own, so no other may hold it.")
        elif node.kind not in ("name", "number", "()", "neg", "minus", *OPERATORS):
            self.refuse(node, "A transform takes columns, numbers, and + - * / ^.")
        for part in node.parts:
            self.check_arithmetic(part)

    def _check_call(self, node: Node) -> None:
        if node.value in smooth_functions():
            example = f"{node.value}(x) + (x | group)"
            self.refuse(node, f"A curve is shared and stands alone, as in {example}.")
        if node.value in _NOT_SERVED:
            self.refuse(node, _NOT_SERVED[node.value])
        if node.value not in (*_CALLS, *AS_LEVELS):
            known = listing([*smooth_functions(), *_CALLS], 20)
            self.refuse(node, f"The functions are {known}. Make any other column first.")
        if node.value == "poly":
            degree = node.parts[-1] if len(node.parts) == 2 else node
            if degree.kind != "number" or degree.value not in range(1, MOST_DEGREE + 1):
                self.refuse(node, f"Write poly(x, 2), up to degree {MOST_DEGREE}, or x + I(x^2).")
        elif len(node.parts) != 1 or node.parts[0].kind == "=":
            self.refuse(node, f"{node.value}() takes one argument, and no options.")

    def _factor(self, node: Node) -> Product:
        if node.kind == "call":
            self._check_call(node)
            if node.value in AS_LEVELS and node.parts[0].kind != "name":
                self.refuse(node, f"{node.value}() takes a column's name.")
            self.check_arithmetic(node.parts[0])
        if not any(names_in(node)):
            self.refuse(node, "A term must use a column.")
        self._met.setdefault(str(node))
        return {str(node): node}

    def _smooth(self, call: Node) -> list[Product]:
        """Note the smooth term that a call asks for, and return any lines that go with it."""
        kind = smooth_functions()[call.value]
        variables = tuple(part for part in call.parts if part.kind != "=")
        options = [part.parts for part in call.parts if part.kind == "="]
        for variable in variables:
            self.check_arithmetic(variable)
            if variable.kind not in ("name", "call"):
                self.refuse(call, f"Arithmetic goes inside I(), as in {call.value}(I(a / b)).")
        lines = list(map(self._factor, variables))
        numbers = {str(name): x.value if x.kind == "number" else nan for name, x in options}
        try:
            term = kind.from_call(list(map(str, variables)), numbers)
        except InputError as error:
            self.refuse(call, str(error))
        if any(other.name == term.name and other != term for other in self.smooths):
            self.refuse(call, f"The formula has another curve in {term.name}.")
        self.smooths[term] = variables
        return lines if kind.has_lines else []

    def _crossed(self, node: Node, first: list[Product], second: list[Product]) -> list[Product]:
        if len(first) * len(second) > _MOST_TERMS * 20:
            self.refuse(node, f"It comes to over {_MOST_TERMS:,} terms.")
        return _distinct(a | b for a, b in product(first, second))

    def expanded(self, node: Node) -> list[Product]:
        """The terms that a part of the formula stands for, without the intercept."""
        terms = _distinct(self._expanded(node))
        if len(terms) > _MOST_TERMS:
            self.refuse(node, f"It comes to over {_MOST_TERMS:,} terms.")
        return terms

    def _expanded(self, node: Node) -> list[Product]:
        if node.kind in ("name", "call"):
            return [self._factor(node)]
        if node.kind == "()" and not is_bar(node):
            return self.expanded(node.parts[0])
        if node.kind == "+":
            return self.summed(node.parts)
        if node.kind == "^" and node.parts[1].kind == "number":
            return self._power(node)
        if node.kind not in (":", "*", "/"):
            self.refuse(node, "Terms are joined by + - : * /, and arithmetic goes inside I().")
        first, second = map(self.expanded, node.parts)
        if not first or not second:
            self.refuse(node, "Arithmetic goes inside I().")
        if node.kind == "/":
            outer = {name: factor for term in first for name, factor in term.items()}
            return first + self._crossed(node, [outer], second)
        return (first + second) * (node.kind == "*") + self._crossed(node, first, second)

    def _power(self, node: Node) -> list[Product]:
        base = self.expanded(node.parts[0])
        if len(base) < 2 or node.parts[1].value not in range(1, MOST_DEGREE + 1):
            self.refuse(node, "Here ^ crosses terms, as in (a + b)^2. For a power, write I(x^2).")
        terms = base
        for _ in range(int(node.parts[1].value) - 1):
            terms = _distinct(terms + self._crossed(node, terms, base))
        return terms

    def summed(self, parts: Iterable[Node], *, with_curves: bool = False) -> list[Product]:
        terms: list[Product] = []
        for part in parts:
            is_taken_away = part.kind in ("minus", "neg")
            inner = part.parts[0] if is_taken_away else part
            if inner.kind == "number" and inner.value in (0, 1):
                self._has_intercept = inner.value != is_taken_away
            elif is_taken_away:
                gone = [term.keys() for term in self.expanded(inner)]
                terms = [term for term in terms if term.keys() not in gone]
            elif with_curves and part.kind == "call" and part.value in smooth_functions():
                terms += self._smooth(part)
            else:
                terms += self.expanded(part)
        return _distinct(terms)

    def sum_of(self, parts: Iterable[Node], *, with_curves: bool = False) -> Sum:
        """Read a sum as R's `terms` does: simpler terms come first, and the factors of each stand
        in the order of their first mention."""
        self._has_intercept = True
        self._met = {}
        terms = sorted(self.summed(parts, with_curves=with_curves), key=len)
        ordered = ({name: term[name] for name in self._met if name in term} for term in terms)
        return Sum(tuple(ordered), self._has_intercept)
