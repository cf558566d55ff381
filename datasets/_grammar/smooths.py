"""The calls that ask for a smooth term, such as s(x), s(x, by = arm) and te(x, z)."""

from collections.abc import Collection
from math import nan
from typing import Any

from taskgrove._core import InputError
from taskgrove.datasets._grammar.algebra import Sum, name_of_term
from taskgrove.datasets._grammar.calls import function_of
from taskgrove.datasets._grammar.syntax import Node, Refusal
from taskgrove.datasets._terms import (
    CurveBy,
    Smooth,
    SplineCurve,
    Surface,
    TaskCurve,
    by_side,
    smooth_functions,
)


def _option(node: Node) -> Any:
    """Read a number, a text, or c() of those. Anything else is NaN, for the term to refuse."""
    if function_of(node) == "c":
        return tuple(map(_option, node.parts))
    if node.kind == "neg" and node.parts[0].kind == "number":
        return -node.parts[0].value
    return node.value if node.kind in ("number", "text") else nan


def _variable(node: Node, call: Node) -> Node:
    if node.kind not in ("name", "call", "{}") or not node.names:
        raise Refusal(call, f"Arithmetic goes inside I(), as in {call.value}(I(a / b)).")
    return node


def _product(first: Node, second: Node) -> Node:
    return Node(":", (first, second), place=first.place)


class SmoothCalls:
    """Gathers a formula's smooth terms, with the arguments of each one's call.

    Args:
        groupings: The names of the formula's groupings, whose levels need no fixed means.
    """

    def __init__(self, groupings: Collection[str]) -> None:
        self._groupings = groupings
        self._found: dict[Smooth, tuple[Node, ...]] = {}
        self._implied: dict[Smooth, tuple[Node, ...]] = {}  # by te(), unless the formula has them

    def lines_of(self, call: Node) -> list[Node]:
        """Note the smooth terms that a call asks for, and return the lines that go with them."""
        variables = [_variable(part, call) for part in call.parts if part.kind != "="]
        named = {part.value: part.parts[0] for part in call.parts if part.kind == "="}
        function = str(function_of(call))
        by = named.pop("by") if function == "s" and "by" in named else None
        options = {name: _option(node) for name, node in named.items()}
        try:
            if by is not None and len(variables) == 1:
                return self._curve_by(variables[0], _variable(by, call), options)
            if function == "s" and options.get("bs") == "fs" and len(variables) == 2:
                return self._task_curve(variables[0], variables[1], options)
            if function in ("te", "ti"):
                return self._surface(variables, options, with_curves=function == "te")
            kind = smooth_functions()[function]
            self._add(kind, variables, options)
        except Refusal:
            raise
        except InputError as error:
            raise Refusal(call, str(error)) from None
        return variables if kind.has_lines else []

    def _add(self, kind: type[Smooth], variables: list[Node], options: dict[str, Any]) -> None:
        term = kind.from_call(list(map(str, variables)), options)
        for other, nodes in self._found.items():
            is_alike = type(other) is Surface is kind and {*map(str, nodes)} == {
                *map(str, variables)
            }
            if (other.name == term.name or is_alike) and other != term:
                raise InputError(f"The formula has another curve in {term.name}.")
        self._found[term] = tuple(variables)

    def _curve_by(self, x: Node, by: Node, options: dict[str, Any]) -> list[Node]:
        """Each level gets its own mean, so that no curve need pass through another's at x = 0. The
        levels of a grouping have theirs already, and their lines then turn about the mean of x."""
        if str(x) == str(by):
            raise InputError("by is another variable than the curve's own.")
        self._add(CurveBy, [x, by], options)
        is_plain = function_of(by) in ("factor", "C") and len(by.parts) == 1
        if str(by.parts[0] if is_plain else by) in self._groupings:
            return [_product(Node("call", (x,), "center", x.place), by)]
        return [_product(x, by), by]

    def _task_curve(self, x: Node, group: Node, options: dict[str, Any]) -> list[Node]:
        """The levels and the lines about which the tasks bend are those of the formula's bars."""
        if others := sorted(options.keys() - {"bs"}):
            raise InputError(f"A curve for each task has no option {others[0]!r}.")
        if str(group) not in self._groupings:
            raise InputError(f"Its curves bend about each level's line, so add ({x} | {group}).")
        self._found[TaskCurve.of(str(x), str(group))] = (x,)
        return [x]

    def _surface(
        self, variables: list[Node], options: dict[str, Any], *, with_curves: bool
    ) -> list[Node]:
        self._add(Surface, variables, options)
        for variable, own in zip(variables, by_side(options), strict=True) if with_curves else ():
            self._implied[SplineCurve.from_call([str(variable)], own)] = (variable,)
        return [*variables, _product(*variables)]

    def kept(self, fixed: Sum) -> dict[Smooth, tuple[Node, ...]]:
        """Put them in the order of their lines. One whose line was taken away goes too."""
        found = dict(self._found)
        for term, nodes in self._implied.items():
            if all(other.name != term.name for other in found):
                found[term] = nodes
        names = list(map(name_of_term, fixed.terms))
        with_lines = [x for x in found if x.has_lines and set(x.variables) <= set(names)]
        with_lines.sort(key=lambda term: names.index(term.variables[0]))
        return {term: found[term] for term in with_lines + [x for x in found if not x.has_lines]}
