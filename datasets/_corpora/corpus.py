"""Sentences from a file, and the splitting of text into tokens."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from taskgrove._core import InputError

SPLITS = ("punctuation", "punctuation-only", "spaces")
PLAIN_SPACES = " \t\f\v"
_JOINING = "-'’"
_ZERO_WIDTH_SPACE = "\u200b"  # between words, in some Khmer and Thai
_ATTACHED = "\u200c\u200d\uff9e\uff9f"  # the joiners, and half-width katakana's voicing marks
# As their letters' Unicode names begin. Saved taggers rely on this list.
_UNSPACED_SCRIPTS = (
    *("CJK ", "IDEOGRAPHIC ", "BOPOMOFO ", "YI "),
    *("HIRAGANA ", "KATAKANA", "HALFWIDTH KATAKANA", "HENTAIGANA "),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TAI ", "NEW TAI LUE "),
    *("JAVANESE ", "BALINESE ", "BUGINESE "),
)


@dataclass(frozen=True, repr=False)
class Corpus:
    """The sentences of a file, as `read_corpus` returns them.

    Args:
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


def trimmed(cell: str) -> str:
    """Without the spaces around it. A no-break or ideographic space may itself be a token."""
    return cell.strip() or cell.strip(PLAIN_SPACES)


def tokenise(text: str, split: str = "punctuation") -> list[str]:
    """Split a text as `read_corpus` does.

    Args:
        text: The text to split.
        split: With "punctuation", each mark or symbol is a token, but for - and ' inside a word,
            and so is each letter of a script without spaces, such as Chinese, Japanese or Thai.
            "punctuation-only" leaves those letters together. "spaces" splits at white space alone.

    Returns:
        The tokens, each spelled as in the text.

    Examples:
        >>> import taskgrove as tg
        >>> tg.structured.tokenise("A. Cau, well-known (1992)")
        ['A', '.', 'Cau', ',', 'well-known', '(', '1992', ')']
        >>> tg.structured.tokenise("A. Cau, well-known (1992)", split="spaces")
        ['A.', 'Cau,', 'well-known', '(1992)']
    """
    if not isinstance(text, str) or split not in SPLITS:
        raise InputError(
            f"tokenise takes a text and one of {SPLITS}, not {text!r:.40} and {split!r}."
        )
    words = text.split()
    if split == "spaces":
        return words
    if split == "punctuation":
        words = [piece for word in words for piece in _letters_apart(word)]
    return [token for word in words for token in ([word] if word.isalnum() else _apart(word))]


@cache
def _is_unspaced(letter: str) -> bool:
    is_letter = letter.isalpha() or unicodedata.category(letter) == "Nl"
    return is_letter and unicodedata.name(letter, "").startswith(_UNSPACED_SCRIPTS)


def unspaced_letters(text: str) -> int:
    """How many letters belong to a script that puts no spaces between its words."""
    return 0 if text.isascii() else sum(map(_is_unspaced, text))


def is_unspaced_phrase(text: str) -> bool:
    """Whether a text in such a script is too long for one word, or ends as a sentence does."""
    letters = unspaced_letters(text)
    return letters >= 6 or (letters >= 2 and unicodedata.category(text[-1]) == "Po")


def _letters_apart(word: str) -> list[str]:
    """Each letter of a script without spaces, with its marks, and the stretches between them."""
    if not unspaced_letters(word):
        return [word]
    pieces = [""]
    for letter in word.replace(_ZERO_WIDTH_SPACE, " "):
        attached = unicodedata.category(letter)[0] == "M" or letter in _ATTACHED
        if not attached and (_is_unspaced(letter) or unspaced_letters(pieces[-1][:1])):
            pieces.append("")
        pieces[-1] += letter
    return " ".join(pieces).split()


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
