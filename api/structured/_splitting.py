"""How a tagger's text becomes tokens, and whether given tokens were made in the same way."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from taskgrove._core import warn
from taskgrove.datasets._corpora import unspaced_letters

_MARKS = ',.;:!?()[]"“”،。，、'
_SHARE = 0.1  # of the tokens, or of the sentences, that makes a habit and not an accident


class Splitting(NamedTuple):
    """A way to split text, and what the tokens of training were like.

    `marks` and `letters` are "apart" or "attached", or None where those tokens do not tell.
    """

    split: str | None = None  # None in an older file, from ready-made tokens
    whole_words: bool = False  # whether "punctuation" keeps words whole in scripts without spaces
    marks: str | None = None  # punctuation: tokens of its own, or part of the words
    letters: str | None = None  # the same for the letters of scripts without spaces

    def how(self, asked: str | None = None) -> str:
        """Name the split of `tokenise` that gives the tagger's tokens, or stands for `asked`."""
        split = asked or self.split or "punctuation"
        return "punctuation-only" if split == "punctuation" and self.whole_words else split

    def check(self, sentences: list[list[str]], name: str) -> None:
        """Warn if these sentences were plainly split otherwise than those of training."""
        for learned, read, thing, least in (
            (self.marks, _mark, "marks of punctuation", 2),
            (self.letters, _letters, "the letters of a script without spaces", 6),
        ):
            if learned is None:
                continue
            other = "apart" if learned == "attached" else "attached"
            kinds = [list(map(read, tokens)) for tokens in sentences]
            counts = [(each.count(learned), each.count(other)) for each in kinds]
            enough = least if other == "apart" else 2
            odd = [n for n, (like, unlike) in enumerate(counts) if unlike >= enough + 3 * like]
            if odd and len(odd) >= _SHARE * sum(sum(each) >= enough for each in counts):
                form = "as tokens of their own" if learned == "apart" else "inside longer tokens"
                warn(
                    f"{len(odd):,} of the {len(sentences):,} {name} are split otherwise than the "
                    f"tagger's examples, which costs accuracy. It learned {thing} {form}, unlike "
                    f"in {sentences[odd[0]][:8]}, at {odd[0]}, counting from 0. Split text as "
                    f"{self._fitting_split()!r}, with tokenise or --split."
                )
                return

    def _fitting_split(self) -> str:
        if self.marks == "attached":
            return "spaces"
        return "punctuation-only" if self.letters == "attached" else "punctuation"


@lru_cache(maxsize=2**16)
def _mark(token: str) -> str | None:
    """Say whether a token is punctuation "apart", or a word with some "attached" to an end."""
    word = token.strip(_MARKS)
    if word == token:
        return None
    return "attached" if any(map(str.isalnum, word)) else "apart"


@lru_cache(maxsize=2**16)
def _letters(token: str) -> str | None:
    """Say whether a token is one letter of a script without spaces, "apart", or several."""
    return (None, "apart", "attached")[min(unspaced_letters(token), 2)]


def habits(tokens: Iterable[str]) -> tuple[str | None, str | None]:
    """Find a `Splitting`'s `marks` and `letters`. Each spelling counts once."""
    spellings = set(tokens)
    marks = list(map(_mark, spellings))
    letters = [kind for kind in map(_letters, spellings) if kind]
    of_marks = "apart" if "apart" in marks else None
    if marks.count("attached") > max(marks.count("apart"), _SHARE * len(marks)):
        of_marks = "attached"
    if letters.count("attached") > _SHARE * len(letters):
        return of_marks, "attached"
    return of_marks, "apart" if letters else None


def splitting_for(sentences: Iterable[Iterable[str]], asked: str | None) -> Splitting:
    """Find the splitting that gives tokens like these, unless one was asked for."""
    marks, letters = habits(chain.from_iterable(sentences))
    split = asked or ("spaces" if marks == "attached" else "punctuation")
    return Splitting(split, letters == "attached", marks, letters)
