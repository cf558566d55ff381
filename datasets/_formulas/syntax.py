"""A formula's text as a tree, under R's grammar. Nothing in it is run.

The parser of `formulae` is not used: it reads -x^2 as (-x)^2, lacks R's names, and imports much of
SciPy, which took a tenth of a short script's time.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from taskgrove._core import InputError

_MOST_LETTERS = 20_000
_MOST_BRACKETS = 20  # inside one another
_MOST_DEPTH = 200  # of the tree, in which a sum counts once
_SHOWN = 35  # letters, on each side of a fault


class Node(NamedTuple):
    """`kind` is "name", "number", "text", "call", "()", "neg", "+" or another operator.

    A sum is one node, and what it subtracts is among its parts as "minus".
    """

    kind: str
    parts: tuple["Node", ...] = ()
    value: Any = None  # of a name, a number or a text; or the name of a function
    place: int = 0  # in the text

    def __str__(self) -> str:
        parts = list(map(str, self.parts))
        if self.kind == "call":
            return f"{self.value}({', '.join(parts)})"
        if self.kind == "+":
            signs = [" " if part.kind == "minus" else " + " for part in self.parts[1:]]
            return parts[0] + "".join(map(str.__add__, signs, parts[1:]))
        if self.kind in _AROUND:
            return _AROUND[self.kind].format(*parts)
        if not parts:
            return f"{self.value:.15g}" if self.kind == "number" else str(self.value)
        return (self.kind if self.kind in ":^" else f" {self.kind} ").join(parts)


_AROUND = {"()": "({})", "neg": "-{}", "minus": "- {}"}


def fault(text: str, place: int, cause: str) -> InputError:
    """Make an error that shows the text about a place, with a mark under it."""
    start = max(place - _SHOWN, 0)
    shown = "".join(x if x.isprintable() else " " for x in text[start : place + _SHOWN])
    before, after = "…" * bool(start), "…" * (place + _SHOWN < len(text))
    mark = " " * (len(before) + place - start) + "^"
    return InputError(f"{cause}\n    {before}{shown}{after}\n    {mark}")


class _Token(NamedTuple):
    kind: str  # "name", "number", "text", "symbol" or "end"
    letters: str
    place: int


_TOKEN = re.compile(
    r"""(?P<number>([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?)
      | (?P<name>\.?[^\W\d][\w.]* | `[^`]*`)
      | (?P<text>"[^"]*" | '[^']*')
      | (?P<symbol>\*\* | \|\| | [<>=!]= | \S)""",
    re.VERBOSE,
)
# How tightly each operator binds. A sign binds between : and ^.
_BINDING = {
    "=": 1,
    "~": 2,
    "|": 3,
    "||": 3,
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    ":": 7,
    "^": 9,
    "**": 9,
}
_BINDING |= dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], 4)
_UNREAD = {
    ".": "A dot for all the other columns is not read. Name them, or use Tasks.from_frame.",
    "[": "Square brackets are not read. For a binary target's class, set positive=.",
    "{": "Braces are not read. Write arithmetic inside I().",
    "`": "This backtick is never closed.",
    "'": "This quotation mark is never closed.",
    '"': "This quotation mark is never closed.",
}


def _tokens(text: str) -> list[_Token]:
    tokens = [_Token(str(x.lastgroup), x[0], x.start()) for x in _TOKEN.finditer(text)]
    tokens.append(_Token("end", "", len(text.rstrip())))
    tildes = [token.place for token in tokens if token.letters == "~"]
    if len(tildes) > 1:
        raise fault(text, tildes[1], "A formula has only one ~.")
    depth = 0
    for kind, letters, place in tokens:
        depth += (letters == "(") - (letters == ")")
        if depth > _MOST_BRACKETS:
            raise fault(text, place, "The brackets are nested too deeply.")
        if kind == "symbol" and letters not in (*_BINDING, *"(),%!"):
            advice = f"Unexpected character: {letters}. A name with such letters goes in backticks."
            raise fault(text, place, _UNREAD.get(letters, advice))
    return tokens


class _Parser:
    """It climbs the operators' precedence, and reads each token once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._left = _tokens(text)[::-1]
        self._open = 0  # brackets

    def _takes(self, letters: str) -> bool:
        return self._left[-1].letters == letters and bool(self._left.pop())

    def expect(self, letters: str) -> None:
        """Take this symbol, or "" for the end, or else say what is wrong with the next token."""
        if not self._takes(letters):
            raise self._unexpected()

    def _unexpected(self) -> InputError:
        kind, letters, place = self._left[-1]
        cause = f"{letters!r:.40} was not expected here."
        if kind == "end":
            cause = f"The formula ends {'with a bracket open' if self._open else 'too soon'}."
        elif letters in ("|", "||"):
            cause = "A term with | stands in brackets, as in (x | group)."
        elif kind == "name":
            cause += " Join terms with +, and put a name with spaces in backticks."
        return fault(self._text, place, cause)

    def expression(self, least: int = 1) -> Node:
        """Read on for as long as the operators bind at least so tightly."""
        node = self._operand()
        while (binding := _BINDING.get(self._left[-1].letters, 0)) >= least:
            if self._left[-1].letters == "=" and node.kind != "name":
                raise self._unexpected()
            _, symbol, place = self._left.pop()
            if symbol in ("=", "~"):
                sides = node, self.expression(_BINDING["+"])
                return Node(symbol, sides, place=node.place if symbol == "=" else place)
            if symbol in ("^", "**"):  # x^2^3 is x^(2^3)
                node = Node("^", (node, self.expression(binding)), place=place)
            elif symbol in "+-":
                term = self.expression(binding + 1)
                term = Node("minus", (term,), place=place) if symbol == "-" else term
                earlier = node.parts if node.kind == "+" else (node,)
                node = Node("+", (*earlier, term), place=earlier[0].place)
            else:
                node = Node(symbol, (node, self.expression(binding + 1)), place=place)
        return node

    def _operand(self) -> Node:
        kind, letters, place = self._left[-1]
        if self._takes("+") or self._takes("-"):
            inside = self.expression(_BINDING["^"])
            return inside if letters == "+" else Node("neg", (inside,), place=place)
        if self._takes("("):
            (inside,) = self._in_brackets(is_call=False)
            return Node("()", (inside,), place=inside.place)
        if kind in ("symbol", "end"):
            raise self._unexpected()
        self._left.pop()
        if kind == "name":
            name = letters.strip("`")
            if self._takes("("):
                return Node("call", self._in_brackets(is_call=True), name, place)
            return Node("name", value=name, place=place)
        return Node(
            kind, value=letters if kind == "text" else min(float(letters), 1e300), place=place
        )

    def _in_brackets(self, is_call: bool) -> tuple[Node, ...]:
        """Read up to the closing bracket: one expression, or any number of a call's arguments."""
        self._open += 1
        parts = [] if is_call and self._left[-1].letters == ")" else [self.expression()]
        while is_call and self._takes(","):
            parts.append(self.expression())
        self.expect(")")
        self._open -= 1
        return tuple(parts)


def _depth(node: Node) -> int:
    return 1 + max(map(_depth, node.parts), default=0)


def syntax_tree(text: str) -> Node:
    """Parse a formula, or raise an error that points at the fault."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"A formula is text, such as 'y ~ x + (x | group)', not {text!r:.60}.")
    if len(text) > _MOST_LETTERS:
        raise InputError(
            f"This formula has {len(text):,} letters, and the limit is {_MOST_LETTERS:,}. For so "
            "many features, use Tasks.from_frame."
        )
    parser = _Parser(text)
    with suppress(RecursionError):
        tree = parser.expression()
        parser.expect("")
        if _depth(tree) <= _MOST_DEPTH:
            return tree
    raise InputError("This formula is nested too deeply to be read.")
