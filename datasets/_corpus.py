"""Sentences from a file, and the splitting of text into tokens."""

import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from taskgrove.datasets._errors import InputError

SPLITS = ("punctuation", "spaces")
_JOINING = "-'’"


@dataclass(frozen=True, repr=False)
class Corpus:
    """The sentences of a file.

    Attributes:
        sentences: Each one's tokens.
        tags: Each one's tags, or nothing if the file was read with `labelled=False`.
        lines: The line on which each starts.
        texts: Each as it was written, without tags; from a file of tokens, these between spaces.
        format: The format in which the file was read.
    """

    sentences: list[list[str]]
    tags: list[list[str]]
    lines: list[int]
    texts: list[str]
    format: str

    def __repr__(self) -> str:
        tokens = sum(map(len, self.sentences))
        return f"<Corpus of {len(self.sentences):,} sentences, {tokens:,} tokens, as {self.format}>"


class Sentence(NamedTuple):
    tokens: list[str]
    tags: list[str]
    line: int
    text: str


Line = tuple[int, str]


def numbered(text: str) -> list[Line]:
    # Not `splitlines`, which also breaks at characters that no editor counts as a line's end.
    return list(enumerate(re.split(r"\r*\n|\r", text), 1))


def blocks(lines: list[Line]) -> list[list[Line]]:
    """The runs of lines that are not blank."""
    found: list[list[Line]] = [[]]
    for number, line in lines:
        if line.strip():
            found[-1].append((number, line))
        elif found[-1]:
            found.append([])
    return [block for block in found if block]


def tokenise(text: str, split: str = "punctuation") -> list[str]:
    """Split a text as `read_corpus` does: at "spaces", or at "punctuation" as well, where each mark
    or symbol is a token, but for - and ' inside a word."""
    if not isinstance(text, str) or split not in SPLITS:
        raise InputError(
            f"tokenise takes a text and one of {SPLITS}, not {text!r:.40} and {split!r}."
        )
    if split == "spaces":
        return text.split()
    return [
        token for word in text.split() for token in ([word] if word.isalnum() else _apart(word))
    ]


def _apart(word: str) -> list[str]:
    # By Unicode's categories, because `\w` would cut words of Hindi or Thai at their vowels.
    marks = [True, *(unicodedata.category(letter)[0] in "PS" for letter in word), True]
    pieces = (
        f" {letter} "
        if marks[i] and (letter not in _JOINING or marks[i - 1] or marks[i + 1])
        else letter
        for i, letter in enumerate(word, 1)
    )
    return "".join(pieces).split()
