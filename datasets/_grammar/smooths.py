"""The calls that ask for a smooth term, such as s(x)."""

from math import nan

from taskgrove._core import InputError
from taskgrove.datasets._grammar.algebra import Sum, name_of_term
from taskgrove.datasets._grammar.calls import function_of
from taskgrove.datasets._grammar.syntax import Node, Refusal
from taskgrove.datasets._terms import Smooth, smooth_functions


class SmoothCalls:
    """Gathers a formula's smooth terms, with the arguments of each one's call."""

    def __init__(self) -> None:
        self._found: dict[Smooth, tuple[Node, ...]] = {}

    def lines_of(self, call: Node) -> tuple[Node, ...]:
        """Note the smooth term that a call asks for, and return any lines that go with it."""
        kind = smooth_functions()[str(function_of(call))]
        variables = tuple(part for part in call.parts if part.kind != "=")
        options = {part.value: part.parts[0] for part in call.parts if part.kind == "="}
        for variable in variables:
            if variable.kind not in ("name", "call") or not variable.names:
                raise Refusal(call, f"Arithmetic goes inside I(), as in {call.value}(I(a / b)).")
        numbers = {name: x.value if x.kind == "number" else nan for name, x in options.items()}
        try:
            term = kind.from_call(list(map(str, variables)), numbers)
        except InputError as error:
            raise Refusal(call, str(error)) from None
        if any(other.name == term.name and other != term for other in self._found):
            raise Refusal(call, f"The formula has another curve in {term.name}.")
        self._found[term] = variables
        return variables if kind.has_lines else ()

    def kept(self, fixed: Sum) -> dict[Smooth, tuple[Node, ...]]:
        """Put them in the order of their lines. One whose line was taken away goes too."""
        names = list(map(name_of_term, fixed.terms))
        with_lines = [x for x in self._found if x.has_lines and set(x.variables) <= set(names)]
        with_lines.sort(key=lambda term: names.index(term.variables[0]))
        others = [term for term in self._found if not term.has_lines]
        return {term: self._found[term] for term in with_lines + others}
