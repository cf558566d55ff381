"""A formula's text as a tree, by the scanner and parser of `formulae`, which run no code."""

from itertools import pairwise
from typing import Any, NamedTuple

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner

from taskgrove._core import InputError

_MOST_LETTERS = 20_000
UNCORRELATED = (
    "A model with correlation=None makes the slopes independent of the level at the features' "
    "means. That is lme4's || only where the features are centred."
)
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
    """With the text about the place, and a mark under it."""
    start = max(place - _SHOWN, 0)
    shown = "".join(x if x.isprintable() else " " for x in text[start : place + _SHOWN])
    before, after = "…" * bool(start), "…" * (place + _SHOWN < len(text))
    mark = " " * (len(before) + place - start) + "^"
    return InputError(f"{cause}\n    {before}{shown}{after}\n    {mark}")


class _Scanner(Scanner):
    """It knows R's `^` and names, and where each token starts."""

    def add_token(self, kind: str, literal: Any = None) -> None:
        super().add_token(kind, literal)
        self.tokens[-1].place = self.start

    def identifier(self) -> None:
        while self.peek().isalnum() or self.peek() in (".", "_"):
            self.advance()
        self.add_token("IDENTIFIER")

    def scan_token(self) -> None:
        letter = self.peek()
        if letter == "^":
            self.advance()
            self.add_token("STAR_STAR")
        elif letter == "_" or (letter == "." and self.peek_next().isalpha()):
            self.identifier()
        elif letter.isspace():
            self.advance()
        elif letter == "`" and "`" not in self.code[self.current + 1 :]:
            raise ScanError("This backtick is never closed.")
        else:
            super().scan_token()


def _tokens(text: str) -> list[Any]:
    scanner = _Scanner(text)
    try:
        tokens = scanner.scan(add_intercept=False)
    except (ScanError, ValueError) as error:
        tildes = [token.place for token in scanner.tokens if token.kind == "TILDE"]
        if len(tildes) > 1:
            raise fault(text, tildes[1], "A formula has only one ~.") from None
        cause = str(error) if isinstance(error, ScanError) else "This is not a number."
        advice = "A name with such letters goes in backticks." * ("Unexpected" in cause)
        raise fault(text, scanner.start, f"{cause.rstrip('.')}. {advice}".strip()) from None
    tokens[-1].place = len(text.rstrip())
    return tokens


def _check_tokens(text: str, tokens: list[Any]) -> None:
    depth = 0
    for token, following in pairwise(tokens):
        depth += (token.lexeme == "(") - (token.lexeme == ")")
        if depth > _MOST_BRACKETS:
            raise fault(text, token.place, "The brackets are nested too deeply.")
        if token.kind == following.kind == "PIPE":
            raise fault(text, token.place, f"|| is not read. Write |. {UNCORRELATED}")
        if token.kind in _UNREAD:
            raise fault(text, token.place, _UNREAD[token.kind])


_UNREAD = {
    "PERIOD": "A dot for all the other columns is not read. Name them, or use Tasks.from_frame.",
    "LEFT_BRACKET": "Square brackets are not read. For a binary target's class, set positive=.",
    "LEFT_BRACE": "Braces are not read. Write arithmetic inside I().",
}


def _sum(tree: Any) -> list[tuple[Any, Any]]:
    """Its terms, each after its operator. A long sum is a deep tree, so this does not recurse."""
    terms = []
    while isinstance(tree, expr.Binary) and tree.operator.kind in ("PLUS", "MINUS"):
        terms.append((tree.operator, tree.right))
        tree = tree.left
    return [(None, tree), *reversed(terms)]


def _node(tree: Any, place: int, depth: int) -> Node:
    """`place` is the nearest that is known."""
    if depth > _MOST_DEPTH:
        raise RecursionError

    def below(part: Any, token: Any = None) -> Node:
        return _node(part, place if token is None else token.place, depth + 1)

    match tree:
        case expr.Variable():
            return Node("name", value=tree.name.lexeme, place=tree.name.place)
        case expr.QuotedName():
            return Node("name", value=tree.expression.lexeme[1:-1], place=tree.expression.place)
        case expr.Literal() if isinstance(tree.value, str):
            return Node("text", value=tree.lexeme, place=place)
        case expr.Literal():
            return Node("number", value=float(min(tree.value, 1e300)), place=place)
        case expr.Grouping():
            inside = below(tree.expression)
            return Node("()", (inside,), place=inside.place)
        case expr.Call():
            function = below(tree.callee)
            parts = tuple(_node(each, function.place, depth + 1) for each in tree.args)
            return Node("call", parts, str(function), function.place)
        case expr.Assign():
            name = below(tree.name)
            return Node("=", (name, below(tree.value)), place=name.place)
        case expr.Unary():
            inside = below(tree.right, tree.operator)
            is_plus = tree.operator.kind == "PLUS"
            return inside if is_plus else Node("neg", (inside,), place=tree.operator.place)
    terms = _sum(tree)
    if len(terms) > 1:
        parts = tuple(_signed(below(term, sign), sign) for sign, term in terms)
        return Node("+", parts, place=parts[0].place)
    left, right = below(tree.left, tree.operator), below(tree.right, tree.operator)
    if tree.operator.kind == "STAR_STAR":
        return _power(left, right, tree.operator.place)
    return Node(tree.operator.lexeme, (left, right), place=tree.operator.place)


def _signed(term: Node, sign: Any) -> Node:
    return term if sign is None or sign.kind == "PLUS" else Node("minus", (term,), place=sign.place)


def _power(base: Node, exponent: Node, place: int) -> Node:
    """The parser reads -x^2 as (-x)^2, and x^2^3 as (x^2)^3. R reads neither so."""
    if base.kind in ("neg", "^"):
        *others, last = base.parts
        return base._replace(parts=(*others, _power(last, exponent, place)))
    return Node("^", (base, exponent), place=place)


def syntax_tree(text: str) -> Node:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"A formula is text, such as 'y ~ x + (x | group)', not {text!r:.60}.")
    if len(text) > _MOST_LETTERS:
        raise InputError(
            f"This formula has {len(text):,} letters, and the limit is {_MOST_LETTERS:,}. For so "
            "many features, use Tasks.from_frame."
        )
    tokens = _tokens(text)
    _check_tokens(text, tokens)
    parser = Parser(tokens)
    try:
        tree = parser.parse()
        if parser.at_end():
            return _node(tree, 0, 0)
    except ParseError:
        pass
    except RecursionError:
        raise InputError("This formula is nested too deeply to be read.") from None
    raise fault(text, parser.peek().place, _unexpected(parser.peek(), tokens))


def _unexpected(token: Any, tokens: list[Any]) -> str:
    kinds = [each.kind for each in tokens]
    if token.kind == "EOF":
        is_open = kinds.count("LEFT_PAREN") > kinds.count("RIGHT_PAREN")
        return "The formula ends with a bracket open." if is_open else "The formula ends too soon."
    if token.kind == "PIPE":
        return "A term with | stands in brackets, as in (x | group)."
    advice = " Join terms with +, and put a name with spaces in backticks." * (
        token.kind == "IDENTIFIER"
    )
    return f"{token.lexeme!r:.40} was not expected here.{advice}"
