"""Newick text, in and out. Neither direction recurses, since a tree may be thousands deep."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from taskgrove._core import InputError, listing, plural, quoted, warn

_TOKEN = re.compile(
    r"""
    \s+
    | \[(?P<comment>(?:[^\[\]]|\[[^\[\]]*\])*|[^\]]*)\]
    | (?P<token>
        '(?:[^']|'')*'
        | "(?:[^"]|"")*"(?=[\s\[),:;]|$)
        | [(),:;]
        | [^\s()\[\],:;'][^\s()\[\],:;]*
    )
    """,
    re.VERBOSE,
)
_NEXUS = re.compile(r"\s*(#nexus|begin\s+trees|u?tree\s+[^(=]+=)", re.IGNORECASE)
# An underscore is quoted because the standard reads a bare one as a space.
_PLAIN = re.compile(r"[A-Za-z0-9.+-]+")
_ROUNDING = 1e-6  # of the longest edge: a length no further below zero than this is zero

_FIELD = re.compile(r"""([^\s&,:;=\[\]]+)\s*=\s*("[^"]*"|\{[^}]*\}|[^,:;\]]*)""")
_SUPPORT_FIELDS = {
    *("posterior", "prob", "probability", "pp", "pp1", "localpp"),
    *("b", "bs", "boot", "bootstrap", "ufboot", "alrt", "sh-alrt"),
    *("support", "confidence", "conf", "label"),
}
_NUMBER = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*%?\s*")
_WORD_OR_FIELD = re.compile(r"[A-Za-z]{3}|=")
_DIGITS_AND_MARKS = re.compile(r"[\W_]*\d[\W\d_]*")

# Where a number stood: the name, a comment or a named field, and its place from the right.
_Measure = tuple[str, int]


@dataclass(eq=False)
class Node:
    name: str | None = None
    length: float | None = None
    children: list["Node"] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)


class _Token(NamedTuple):
    text: str
    position: int
    comments: list[str]  # those that follow it


def _error(problem: str, text: str, position: int) -> InputError:
    near = text[max(position - 15, 0) : position + 15]
    return InputError(f"Bad Newick text: {problem} at character {position + 1}, near {near!r}.")


def _tokens(text: str) -> tuple[list[str], list[_Token]]:
    """The comments that come before the tree, and its tokens."""
    opening: list[str] = []
    tokens: list[_Token] = []
    position = 0
    while position < len(text):
        found = _TOKEN.match(text, position)
        if not found:
            raise _error("a quote or bracket has no partner", text, position)
        if found["token"]:
            tokens.append(_Token(found["token"], position, []))
        elif found["comment"]:
            (tokens[-1].comments if tokens else opening).append(found["comment"])
        position = found.end()
    return opening, tokens[:-1] if tokens and tokens[-1].text == ";" else tokens


def _length(token: str, text: str, position: int) -> float:
    try:
        length = float(token)
    except ValueError:
        length = math.nan
    if not math.isfinite(length):
        raise _error("a length must be a number, and not negative,", text, position)
    return length


def _unquoted(token: str) -> str:
    quote = token[0]
    if quote in "'\"" and token[1:].endswith(quote):
        return token[1:-1].replace(2 * quote, quote)
    return token


def _hint(token: str) -> str:
    if token == ";":
        return " (give one tree only)"
    return " (quote a name that holds a space)" if token[0].isalnum() else ""


def parse(text: str) -> list[Node]:
    """The nodes, each child before its parent."""
    text = text.removeprefix("\ufeff")
    if _NEXUS.match(text):
        raise InputError(
            "This is NEXUS text, not Newick. Export the tree as Newick, with its leaves' names, "
            "as FigTree, ape's write.tree and DendroPy can."
        )
    opening, tokens = _tokens(text)
    nodes = _nodes(tokens, text)
    _clip_lengths(nodes)
    if "&U" in (comment.strip().upper() for comment in opening):
        warn(
            "The tree is marked as unrooted ([&U]), and is taken as rooted at its outermost "
            "brackets. The root decides which tasks share most, so root the tree first, on an "
            "outgroup or at its midpoint. If it is right as it stands, remove the mark."
        )
    return nodes


def _nodes(tokens: list[_Token], text: str) -> list[Node]:
    node = Node()
    open_nodes = []
    finished = []
    remaining = iter(tokens)
    for token, position, comments in remaining:
        bare = node.name is None and node.length is None
        if token == "(" and bare and not node.children:
            open_nodes.append(node)
            node = Node()
        elif token in (",", ")") and open_nodes:
            if not node.children and not (node.name or "").strip():
                raise _error("a leaf has no name", text, position)
            open_nodes[-1].children.append(node)
            finished.append(node)
            node = Node() if token == "," else open_nodes.pop()
        elif token == ":" and node.length is None:
            number = next(remaining, _Token("", position, []))
            node.length = _length(number.text, text, position)
            node.comments += number.comments
        elif token not in ("(", ")", ",", ":", ";") and bare:
            node.name = _unquoted(token)
        else:
            raise _error(f"unexpected {token!r}{_hint(token)}", text, position)
        node.comments += comments
    if open_nodes:
        raise _error("a '(' is never closed", text, len(text) - 1)
    if not node.children:
        raise _error("expected a tree such as '((a,b),c);'", text, 0)
    return [*finished, node]


def _clip_lengths(nodes: list[Node]) -> None:
    """Programs that take a length as the difference of two heights may write 0 as -1e-13."""
    least = -_ROUNDING * max(node.length or 0.0 for node in nodes)
    for node in nodes:
        if node.length is None or node.length > 0:
            continue
        if node.length < min(least, 0):
            below = "a clade" if node.children else quoted(node.name)
            raise InputError(
                f"Bad Newick text: a length must be a number, and not negative, but {below} has "
                f"{node.length:g}. Set such lengths to 0."
            )
        node.length = 0.0


def read_support(inner: list[Node]) -> np.ndarray:
    """The share for each inner node, or NaN. A clade with several measures gets its lowest.

    95, 0.95, 80/95, Node3/80/95     most programs; IQ-TREE joins its measures with a slash
    [95]                             RAxML
    [&posterior=0.9], [&prob=0.9]    BEAST, MrBayes
    [&&NHX:B=95]                     NHX
    '[pp1=0.9;pp2=0.05]'             ASTRAL
    """
    measures: dict[_Measure, np.ndarray] = defaultdict(lambda: np.full(len(inner), np.nan))
    unread = []
    for index, node in enumerate(inner):
        for source, text in _support_texts(node):
            for place, part in enumerate(reversed(re.split(r"[/|:]", text))):
                number = _NUMBER.fullmatch(part)
                if number:
                    measures[source, place][index] = float(number[1])
                elif _DIGITS_AND_MARKS.fullmatch(part) and node is not inner[-1]:
                    unread.append(text)

    support = np.full(len(inner), np.nan)
    for values in measures.values():
        outside = (values < 0) | (values > 100)
        if outside[:-1].any():  # counts of trees, or the nodes' numbers
            unread += [f"{value:g}" for value in values[outside]]
            continue
        values[outside] = np.nan
        support = np.fmin(support, values / 100 if (values > 1).any() else values)

    if unread:
        warn(
            f"The tree's clades are marked {listing(unread, 3)}, which cannot be read as support, "
            "and a clade without support counts as certain. Write support as a share or a "
            "percentage, such as 0.95, 95 or 80/95."
        )
    else:
        _warn_of_gaps(inner, support)
    return support


def _support_texts(node: Node) -> list[tuple[str, str]]:
    """Each text that may hold the node's support, after the name of its source."""
    found = [("comment", text) for text in node.comments if not _WORD_OR_FIELD.search(text)]
    if node.name and "=" not in node.name:
        found.append(("name", node.name))
    for text in [node.name or "", *node.comments]:
        for key, value in _FIELD.findall(text):
            if key.lower() in _SUPPORT_FIELDS:
                found.append((key.lower(), value.strip("\"'")))
    return found


def _warn_of_gaps(inner: list[Node], support: np.ndarray) -> None:
    missing = np.isnan(support[:-1])
    if missing.all():
        return
    # Rooting a tree on one leaf makes a clade of all the others, which no program gives support.
    branches = inner[-1].children
    if len(branches) == 2 and not all(branch.children for branch in branches):
        missing = missing[:-1]
    if missing.any():
        warn(
            f"The tree gives no support for {plural(missing.sum(), 'clade')} of "
            f"{len(inner) - 1:,}, and a clade without support counts as certain. If weak support "
            "was left out, write it in."
        )


def write(nodes: list[Node]) -> str:
    """The text of nodes listed with each child before its parent."""
    texts: dict[Node, str] = {}
    for node in nodes:
        name = node.name or ""
        if name and not _PLAIN.fullmatch(name):
            name = "'" + name.replace("'", "''") + "'"
        below = ",".join(texts.pop(child) for child in node.children)
        length = "" if node.length is None else f":{node.length!r}"
        texts[node] = (f"({below})" if below else "") + name + length
    return texts[nodes[-1]] + ";"
