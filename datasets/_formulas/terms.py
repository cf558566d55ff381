"""What a formula asks for, by R's algebra of terms. What cannot be fitted is refused here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from math import nan
from typing import NoReturn, TypeAlias

from taskgrove._core import InputError, listing
from taskgrove.datasets._encoding import FUNCTIONS, OPERATORS
from taskgrove.datasets._formulas.syntax import UNCORRELATED, Node, fault, syntax_tree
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


@dataclass(frozen=True)
class ParsedFormula:
    """What a formula asks for, before it has met a table."""

    text: str
    response: Node
    fixed: tuple[Product, ...]
    smooths: dict[Smooth, tuple[Node, ...]]  # with the arguments of each one's call
    task: str
    varying: tuple[Product, ...]
    groupings: tuple[Product, ...]
    offsets: tuple[Node, ...] = ()  # what stands inside each
    trials: Node | None = None  # from cbind

    @property
    def extras(self) -> tuple[Node, ...]:
        return self.offsets if self.trials is None else (*self.offsets, self.trials)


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


def _is_bar(node: Node) -> bool:
    return node.kind == "()" and node.parts[0].kind == "|"


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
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
        if node.kind == "()" and not _is_bar(node):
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
                if inner.value == is_taken_away:
                    self.refuse(part, f"There is always an intercept, which varies. {UNCORRELATED}")
            elif is_taken_away:
                gone = [term.keys() for term in self.expanded(inner)]
                terms = [term for term in terms if term.keys() not in gone]
            elif with_curves and part.kind == "call" and part.value in smooth_functions():
                terms += self._smooth(part)
            else:
                terms += self.expanded(part)
        return _distinct(terms)

    def bar(self, node: Node) -> tuple[list[Product], list[Product]]:
        """What varies, and by what."""
        slopes, labels = node.parts[0].parts
        groups = self.expanded(labels)
        if not groups or any(x.kind != "name" for term in groups for x in term.values()):
            self.refuse(node, "After | come columns of labels, as in (1 | a) or (1 | a/b).")
        return self.summed(_addends(slopes)), groups


def _addends(node: Node) -> tuple[Node, ...]:
    return node.parts if node.kind == "+" else (node,)


def _by_bars(
    reader: _Reader, bars: list[Node], fixed: list[Product]
) -> tuple[str, list[Product], list[Product]]:
    """The task, what varies by it, and the groupings."""
    first = bars[0]
    varying, (labels, *groupings) = reader.bar(first)
    task = name_of_term(labels)
    if len(labels) > 1:
        reader.refuse(first, "The first term with | names the task, which is one column.")
    if varying and groupings:
        nearest = f"({first.parts[0].parts[0]} | {task}) + (1 | {name_of_term(groupings[0])})"
        reader.refuse(first, f"Slopes vary by one column. The nearest is {nearest}.")
    for term in varying:
        if term.keys() not in [each.keys() for each in fixed]:
            advice = f"A slope varies about its overall effect, so add + {name_of_term(term)}."
            reader.refuse(first, advice)
    for later in bars[1:]:
        slopes, groups = reader.bar(later)
        if task in map(name_of_term, groups):
            reader.refuse(later, f"Put all that varies by {task} in one term. {UNCORRELATED}")
        if slopes:
            advice = f"Put this one first, or write (1 | {name_of_term(groups[0])})."
            reader.refuse(later, f"Slopes vary only in the first term with |. {advice}")
        groupings += groups
    return task, varying, groupings


def _is_call(node: Node, name: str, arguments: int) -> bool:
    return node.kind == "call" and node.value == name and len(node.parts) == arguments


def _response_and_trials(reader: _Reader, left: Node) -> tuple[Node, Node | None]:
    if not (_is_call(left, "cbind", 2) and left.parts[0].kind == "name"):
        return left, None
    successes, failures = left.parts
    reader.check_arithmetic(failures)
    # With cbind(s, n - s), a new row then needs only n.
    others = tuple(x for x in _addends(failures) if str(x) != f"- {successes}")
    if len(others) == len(_addends(failures)) - 1:
        return successes, others[0] if len(others) == 1 else failures._replace(parts=others)
    return successes, Node("+", left.parts, place=left.place)


def _kept(
    smooths: dict[Smooth, tuple[Node, ...]], fixed: list[Product]
) -> dict[Smooth, tuple[Node, ...]]:
    """Put the smooth terms in the order of their lines. One whose line was taken away goes too."""
    names = list(map(name_of_term, fixed))
    with_lines = [x for x in smooths if x.has_lines and set(x.variables) <= set(names)]
    with_lines.sort(key=lambda term: names.index(term.variables[0]))
    return {term: smooths[term] for term in with_lines + [x for x in smooths if not x.has_lines]}


def parsed(text: str) -> ParsedFormula:
    tree = syntax_tree(text)
    reader = _Reader(text)
    if tree.kind != "~":
        raise fault(text, 0, "A formula starts with its target and a ~, as in y ~ x + (x | group).")
    left, right = tree.parts
    response, trials = _response_and_trials(reader, left)
    reader.check_arithmetic(response)
    if response.kind not in ("name", "call") or len({x.value for x in names_in(response)}) != 1:
        reader.refuse(response, "The target is one column, or a transform of one, such as log(y).")
    offsets = [each.parts[0] for each in _addends(right) if _is_call(each, "offset", 1)]
    for offset in offsets:
        reader.check_arithmetic(offset)
        if not any(names_in(offset)):
            reader.refuse(offset, "An offset must use a column.")
    addends = [each for each in _addends(right) if not _is_call(each, "offset", 1)]
    fixed = reader.summed((each for each in addends if not _is_bar(each)), with_curves=True)
    fixed.sort(key=len)
    bars = [each for each in addends if _is_bar(each)]
    if not bars:
        raise fault(text, len(text.rstrip()), "Name the tasks with a term such as (1 | group).")

    task, varying, groupings = _by_bars(reader, bars, fixed)
    return ParsedFormula(
        text,
        response,
        tuple(fixed),
        _kept(reader.smooths, fixed),
        task,
        tuple(varying),
        tuple(_distinct(groupings)),
        tuple(offsets),
        trials,
    )
