"""Text whose fields are marked in place: <author> A. Cau </author> <date> 1992 </date>."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import unescape

from taskgrove._core import InputError
from taskgrove.datasets._corpora.corpus import Line, Sentence, tokenise

OUTSIDE = "O"
TAG = re.compile(r"<(/?)([^\s<>/@]+)>")  # an address or a link in brackets is text
_WITH_ATTRIBUTES = re.compile(r"<([^\s<>/@]+)\s[^<>]*>")
_CLOSING = re.compile(r"<\s*/[^<>]+>")
_QUOTES = {"&quot;": '"', "&apos;": "'"}


def looks_inline(lines: list[Line]) -> bool:
    return any(_CLOSING.search(line) for _, line in lines)


def _records(path: Path, lines: list[Line], closed: set[str]) -> list[list[Line]]:
    """A line each, unless markers divide them: a tag that is alone on a line, and never closed."""

    def is_marker(line: str) -> bool:
        tag = TAG.fullmatch(line.strip())
        return tag is not None and tag[2] not in closed

    markers = [(number, line.strip()) for number, line in lines if is_marker(line)]
    if not markers:
        return [[line] for line in lines]
    filled = [number for number, line in lines if line.strip()]
    if markers[0][0] != filled[0] or (len(markers) == 1 and len(filled) > 2):
        raise InputError(
            f"{path}, line {markers[0][0]}: {markers[0][1]} is never closed. Remove it, or, if "
            "examples take several lines, put such a line before every one."
        )
    found: list[list[Line]] = [[]]
    for number, line in lines:
        if is_marker(line):
            found.append([])
        else:
            found[-1].append((number, line))
    return found


def _pieces(path: Path, record: list[Line], closed: set[str]) -> Iterator[tuple[str, str]]:
    """Each stretch of text, and its field."""
    field = None
    with_placeholders = 0
    for number, line in record:
        where = f"{path}, line {number}"
        start = 0
        for odd in _CLOSING.finditer(line):
            if not TAG.fullmatch(odd[0]):
                raise InputError(
                    f"{where}: a field's name may hold no space, / or @, unlike that in {odd[0]}. "
                    "If this is text, write < as &lt;."
                )
        for odd in _WITH_ATTRIBUTES.finditer(line):
            if odd[1] in closed:
                raise InputError(f"{where}: a tag holds only its name, unlike {odd[0]}.")
        for tag in TAG.finditer(line):
            yield line[start : tag.start()], field or OUTSIDE
            start = tag.end()
            slash, name = tag.groups()
            if field and tag[0] != f"</{field}>":
                raise InputError(f"{where}: {tag[0]} comes before <{field}> is closed.")
            if slash and not field:
                raise InputError(f"{where}: {tag[0]} closes a field that is not open.")
            field = None if slash else name
            with_placeholders = number
        yield f"{line[start:]} ", field or OUTSIDE
    if field:
        raise InputError(
            f"{path}, line {with_placeholders}: <{field}> is never closed. An example is one line, "
            "unless a line such as <NEW> comes before each. In text, write < as &lt;."
        )


def inline_sentences(
    path: Path, lines: list[Line], labelled: bool, split: str
) -> Iterator[Sentence]:
    closed = {name for _, line in lines for slash, name in TAG.findall(line) if slash}
    for record in _records(path, lines, closed):
        filled = [(number, line) for number, line in record if line.strip()]
        if not filled:
            continue
        if labelled and not any(TAG.search(x) or _CLOSING.search(x) for _, x in filled):
            raise InputError(
                f"{path}, line {filled[0][0]}: {filled[0][1].strip()!r:.60} has no marked field. "
                f"If it truly has none, put it between <{OUTSIDE}> and </{OUTSIDE}>."
            )
        pieces = [(unescape(text, _QUOTES), field) for text, field in _pieces(path, filled, closed)]
        tagged = [(token, field) for text, field in pieces for token in tokenise(text, split)]
        if tagged:
            tokens, tags = map(list, zip(*tagged, strict=True))
            text = " ".join("".join(text for text, _ in pieces).split())
            yield Sentence(tokens, tags, filled[0][0], text)
