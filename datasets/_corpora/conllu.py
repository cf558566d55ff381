"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator
from pathlib import Path

from taskgrove._core import InputError, quoted
from taskgrove.datasets._corpora.corpus import Line, Sentence, blocks, trimmed

_COLUMNS = 10
_FORM = 2
_UPOS = 4
_NO_WORD = re.compile(r"\d+[-.]\d+")  # a range of words, or an empty node


def looks_like_conllu(lines: list[Line]) -> bool:
    first = next((line for _, line in lines if line.strip() and not line.startswith("#")), "")
    return bool(re.match(r"(1|1-\d+|0\.1)\t", first)) and first.rstrip().count("\t") == _COLUMNS - 1


def conllu_sentences(
    path: Path, lines: list[Line], labelled: bool, token_column: int | None, tag_column: int | None
) -> Iterator[Sentence]:
    token_at = (token_column or _FORM) - 1
    tag_at = (tag_column or _UPOS) - 1
    if max(token_at, tag_at) >= _COLUMNS:
        raise InputError(f"{path} is CoNLL-U, which has only {_COLUMNS} columns.")
    for block in blocks(lines):
        tokens: list[str] = []
        tags = []
        rows = [(number, line) for number, line in block if not line.lstrip().startswith("#")]
        for number, line in rows:
            cells = [trimmed(cell) for cell in line.strip().split("\t")]
            where = f"{path}, line {number}"
            if len(cells) != _COLUMNS:
                raise InputError(
                    f"{where}: CoNLL-U has {_COLUMNS} columns between tabs, not {len(cells)}."
                )
            if _NO_WORD.fullmatch(cells[0]):
                continue
            if cells[0] != str(len(tokens) + 1):
                raise InputError(
                    f"{where}: word {len(tokens) + 1} should come next, not {quoted(cells[0])}. "
                    "A blank line ends each sentence."
                )
            if not cells[token_at]:
                raise InputError(f"{where}: the word is empty.")
            if labelled and cells[tag_at].strip() in ("", "_"):
                raise InputError(
                    f"{where}: {quoted(cells[token_at])} has no tag in column {tag_at + 1}."
                )
            tokens.append(cells[token_at])
            tags.append(cells[tag_at])
        if tokens:
            yield Sentence(tokens, tags, rows[0][0], " ".join(tokens))
