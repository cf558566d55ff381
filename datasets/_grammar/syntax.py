"""A formula's text as a tree, under R's grammar. Nothing in it is run.

The parser of `formulae` is not used: it reads -x^2 as (-x)^2, lacks R's names, and imports much of
SciPy, which took a tenth of a short script's time.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from taskgrove._core import InputError

_MOST_LETTERS = 20_000
_MOST_BRACKETS = 20  # inside one another
_MOST_DEPTH = 100  # of the tree, in which a sum counts once
_SHOWN = 35  # letters, on each side of a fault
LARGEST = 1e300  # which stands for any larger number, since a saved fit holds only finite ones


class Node(NamedTuple):
    """`kind` is "name", "number", "text", "call", "()", "neg", "!", "+" or another operator.

    A sum is one node, and what it subtracts is among its parts as "minus". A named argument is
    "=", with its name as the value. There are also Python's "list", bambi's "{}", an "index" such
    as y["yes"], the "." for all other columns, and a "word" such as TRUE, which is no column.
    """

    kind: str
    parts: tuple["Node", ...] = ()
    value: Any = None  # of a name, a number or a text; or the name of a function
    place: int = 0  # in the text

    def __str__(self) -> str:
        """Spell it as R does in the name of a term."""
        if self.kind == "name":
            return self.value
        parts = list(map(str, self.parts))
        if self.kind == "+":
            signs = [" " if part.kind == "minus" else " + " for part in self.parts[1:]]
            return parts[0] + "".join(map(str.__add__, signs, parts[1:]))
        if self.kind == "index":
            return f"{parts[0]}[{', '.join(parts[1:])}]"
        if self.kind in _AROUND:
            return _AROUND[self.kind].format(", ".join(parts), value=self.value)
        if not parts:
            return spelled(self.value) if self.kind == "number" else str(self.value)
        return (self.kind if self.kind in _TIGHT else f" {self.kind} ").join(parts)

    def walk(self) -> list["Node"]:
        """List this node, and all below it."""
        found = [self]
        for part in self.parts:
            found += part.walk() if part.parts else (part,)
        return found

    @property
    def names(self) -> list["Node"]:
        """The columns that it mentions."""
        return [node for node in self.walk() if node.kind == "name"]

    @property
    def has_dot(self) -> bool:
        """Whether it asks for all the other columns."""
        return any(node.kind == "." for node in self.walk())

    @property
    def addends(self) -> tuple["Node", ...]:
        return self.parts if self.kind == "+" else (self,)

    @property
    def bare(self) -> "Node":
        """The same without any brackets around it."""
        return self.parts[0].bare if self.kind == "()" else self


_AROUND = {
    "call": "{value}({})",
    "=": "{value} = {}",
    "text": '"{value}"',
    "()": "({})",
    "{}": "I({})",
    "list": "[{}]",
    "neg": "-{}",
    "minus": "- {}",
    "!": "!{}",
}
_TIGHT = (":", "^", "/", "%%", "%/%")


def spelled(number: float) -> str:
    """Write a number as R does: as 1e-06 or 1e+05 where that is shorter."""
    plain = f"{number:.15g}"
    digits, _, power = f"{number:.14e}".partition("e")
    short = f"{digits.rstrip('0').rstrip('.')}e{power}"
    return short if len(short) < len(plain) else plain


def fault(text: str, place: int, cause: str) -> InputError:
    """Make an error that shows the text about a place, with a mark under it."""
    start = max(place - _SHOWN, 0)
    shown = "".join(x if x.isprintable() else " " for x in text[start : place + _SHOWN])
    before, after = "…" * bool(start), "…" * (place + _SHOWN < len(text))
    mark = " " * (len(before) + place - start) + "^"
    return InputError(f"{cause}\n    {before}{shown}{after}\n    {mark}")


class Refusal(InputError):
    """A part of a formula cannot be fitted. `pointing_at` shows where it stands."""

    def __init__(self, node: Node, cause: str) -> None:
        super().__init__(f"{str(node)[:200]} cannot be fitted. {cause}")
        self.place = node.place


@contextmanager
def pointing_at(text: str) -> Iterator[None]:
    """Turn a `Refusal` into an error that marks its place in this text."""
    try:
        yield
    except Refusal as refusal:
        raise fault(text, refusal.place, str(refusal)) from None


class _Token(NamedTuple):
    kind: str  # "name", "number", "text", "symbol" or "end"
    letters: str
    place: int


_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
      | (?P<number>([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?(L\b)?)
      | (?P<name>(\w+:::?)?\.?[^\W\d][\w.]* | `[^`]*`)
      | (?P<text>"[^"]*" | '[^']*')
      | (?P<symbol>\*\* | \|\| | && | [<>=!]= | %(in|/)?% | \S)""",
    re.VERBOSE,
)
# From the loosest to the tightest, as in R. "sign" is a + or - before its operand.
_PRECEDENCE = "~", "| ||", "& &&", "!", "== != < <= > >=", "+ -", "* /", "%in% %% %/%", ":", "sign"
_LEVELS = {x: level for level, each in enumerate([*_PRECEDENCE, "^ **"], 1) for x in each.split()}
_BINDING = {symbol: level for symbol, level in _LEVELS.items() if symbol not in ("!", "sign")}
_SYMBOLS = {*_BINDING, *"()[]{},=!.$"}
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_UNREAD = {
    "%": "The operators with % are %in%, %% and %/%.",
    "`": "This backtick is never closed.",
    "'": "This quotation mark is never closed.",
    '"': "This quotation mark is never closed.",
}


def _tokens(text: str) -> list[_Token]:
    tokens = [_Token(str(x.lastgroup), x[0], x.start()) for x in _TOKEN.finditer(text)]
    tokens = [token for token in tokens if token.kind != "comment"]
    tokens.append(_Token("end", "", len(text.rstrip())))
    tildes = [token.place for token in tokens if token.letters == "~"]
    if len(tildes) > 1:
        raise fault(text, tildes[1], "A formula has only one ~.")
    depth = 0
    for kind, letters, place in tokens:
        depth += (letters in _CLOSING) - (letters in _CLOSING.values())
        if depth > _MOST_BRACKETS:
            raise fault(text, place, "The brackets are nested too deeply.")
        if kind == "symbol" and letters not in _SYMBOLS:
            advice = f"Unexpected character: {letters}. A name with such letters goes in backticks."
            raise fault(text, place, _UNREAD.get(letters, advice))
    return tokens


class _Parser:
    """It climbs the operators' precedence, and reads each token once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._left = _tokens(text)[::-1]
        self._open = 0  # brackets
        self._frame: str | None = None  # the name before any $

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
        elif letters == "," and not self._open:
            cause += " Give the formula alone, and its options as keywords."
        elif kind == "name":
            cause += " Join terms with +, and put a name with spaces in backticks."
        return fault(self._text, place, cause)

    def expression(self, least: int = 1) -> Node:
        """Read on for as long as the operators bind at least so tightly."""
        node = self._operand()
        while (binding := _BINDING.get(self._left[-1].letters, 0)) >= least:
            _, symbol, place = self._left.pop()
            if symbol in ("^", "**"):  # x^2^3 is x^(2^3)
                node = Node("^", (node, self.expression(binding)), place=place)
            elif symbol in ("+", "-"):
                term = self.expression(binding + 1)
                term = Node("minus", (term,), place=place) if symbol == "-" else term
                node = Node("+", (*node.addends, term), place=node.addends[0].place)
            else:
                node = Node(symbol, (node, self.expression(binding + 1)), place=place)
        return node

    def _operand(self) -> Node:
        _, letters, place = self._left[-1]
        if self._takes("+") or self._takes("-"):
            inside = self.expression(_LEVELS["sign"])
            return inside if letters == "+" else Node("neg", (inside,), place=place)
        if self._takes("!"):
            return Node("!", (self.expression(_LEVELS["!"]),), place=place)
        node = self._atom()
        while self._takes("["):
            blank = (Node("word", value=""),) if self._takes(",") else ()
            node = Node("index", (node, *blank, *self._listed("]")), place=node.place)
        return node

    def _atom(self) -> Node:
        kind, letters, place = self._left[-1]
        if self._takes("."):
            return Node(".", value=".", place=place)
        if self._takes("["):
            return Node("list", self._listed("]"), place=place)
        if self._takes("(") or self._takes("{"):
            parts = self._listed(_CLOSING[letters])
            if len(parts) != 1 or parts[0].kind == "=":  # as Python's tuple
                return Node("list", parts, place=place)
            return Node(letters + _CLOSING[letters], parts, place=parts[0].place)
        if kind in ("symbol", "end"):
            raise self._unexpected()
        self._left.pop()
        if kind == "number":
            return Node(kind, value=min(float(letters.rstrip("L")), LARGEST), place=place)
        if kind == "text":
            return Node(kind, value=letters[1:-1], place=place)
        return self._named(letters.strip("`"), place)

    def _named(self, name: str, place: int) -> Node:
        """Read a call, a column, or the column of frame$column."""
        if self._takes("("):
            return Node("call", self._listed(")"), name, place)
        if self._takes("$"):
            if self._frame not in (None, name):
                raise fault(self._text, place, "The columns must all be of one table.")
            if self._left[-1].kind != "name":
                raise self._unexpected()
            self._frame = name
            _, name, place = self._left.pop()
        return Node("name", value=name.strip("`"), place=place)

    def _argument(self) -> Node:
        node = self.expression()
        if node.kind == "name" and self._takes("="):
            return Node("=", (self.expression(),), node.value, node.place)
        return node

    def _listed(self, closing: str) -> tuple[Node, ...]:
        """Read what stands between commas, up to the closing bracket."""
        self._open += 1
        parts = [] if self._left[-1].letters == closing else [self._argument()]
        while self._takes(","):
            parts.append(self._argument())
        self.expect(closing)
        self._open -= 1
        return tuple(parts)


def _depth(node: Node) -> int:
    return 1 + max(map(_depth, node.parts)) if node.parts else 1


def check_text(text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"A formula is text, such as 'y ~ x + (x | group)', not {text!r:.60}.")
    if len(text) > _MOST_LETTERS:
        raise InputError(
            f"This formula has {len(text):,} letters, and the limit is {_MOST_LETTERS:,}. For so "
            "many features, write a dot for all the other columns, or use Tasks.from_frame."
        )


def syntax_tree(text: str) -> Node:
    """Parse a formula, or raise an error that points at the fault."""
    parser = _Parser(text)
    with suppress(RecursionError):
        tree = parser.expression()
        parser.expect("")
        if _depth(tree) <= _MOST_DEPTH:
            return tree
    raise InputError("This formula is nested too deeply to be read.")
