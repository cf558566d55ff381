"""Newick text, in and out. Neither direction recurses, since a tree may be thousands deep."""

import math
import re
from dataclasses import dataclass, field

from taskgrove.datasets._errors import InputError

_TOKEN = re.compile(r"\s+|\[[^\]]*\]|(?P<token>'(?:[^']|'')*'|[(),:;]|[^\s()\[\],:;']+)")
# An underscore is quoted because the standard reads a bare one as a space.
_PLAIN = re.compile(r"[A-Za-z0-9.+-]+")


@dataclass(eq=False)
class Node:
    name: str | None = None
    length: float | None = None
    children: list["Node"] = field(default_factory=list)


def _error(problem: str, text: str, position: int) -> InputError:
    near = text[max(position - 15, 0) : position + 15]
    return InputError(f"Bad Newick text: {problem} at character {position + 1}, near {near!r}.")


def _tokens(text: str) -> list[tuple[str, int]]:
    tokens, position = [], 0
    while position < len(text):
        found = _TOKEN.match(text, position)
        if not found:
            raise _error("a quote or bracket has no partner", text, position)
        if found["token"]:
            tokens.append((found["token"], position))
        position = found.end()
    return tokens[:-1] if tokens and tokens[-1][0] == ";" else tokens


def _length(token: str, text: str, position: int) -> float:
    try:
        length = float(token)
    except ValueError:
        length = math.nan
    if not 0 <= length < math.inf:
        raise _error("a length must be a number, and not negative,", text, position)
    return length


def parse(text: str) -> list[Node]:
    """The nodes, each child before its parent."""
    node, open_nodes, finished = Node(), [], []
    tokens = iter(_tokens(text))
    for token, position in tokens:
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
            node.length = _length(next(tokens, ("", 0))[0], text, position)
        elif token not in ("(", ")", ",", ":", ";") and bare:
            node.name = token[1:-1].replace("''", "'") if token[0] == "'" else token
        else:
            hint = " (quote a name that holds a space)" if token[0].isalnum() else ""
            raise _error(f"unexpected {token!r}{hint}", text, position)
    if open_nodes:
        raise _error("a '(' is never closed", text, len(text) - 1)
    if not node.children:
        raise _error("expected a tree such as '((a,b),c);'", text, 0)
    return [*finished, node]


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
