"""Fields, which are runs of tags, and the two rules that they may be held to."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from taskgrove.datasets._corpora import OUTSIDE
from taskgrove.models.structured._features import Tokens

_STOPS = ",.;:!?،؛؟।、。，．；：！？"
_PREFIXED = re.compile(r"[BIESLU]-.+", re.S)


class FieldRules(NamedTuple):
    """The constraints on whole fields that a tagger obeys.

    A rule that nobody asked for gives way where the other constraints leave no tags that obey it.
    """

    once: tuple[str, ...] = ()  # the tags that make one run at most
    at_punctuation: str | None = None  # the tag changes only "after" or "beside" punctuation
    unasked: tuple[str, ...] = ()  # the names of those rules that were found in the labels


class _Edges(NamedTuple):
    """What a token's two ends are."""

    opens: bool  # it starts with an opening bracket or a quote
    trails: bool  # it is a mark that belongs to the word before it, as a comma does
    closes: bool  # it ends in a mark that can end a field
    starts_marked: bool
    ends_marked: bool


@lru_cache(maxsize=2**16)
def _edges(token: str) -> _Edges:
    first, last = token[:1] or " ", token[-1:] or " "
    kinds = unicodedata.category(first), unicodedata.category(last)
    ends_marked = kinds[1][0] == "P" or last in "|`"
    is_word = any(map(str.isalnum, token))
    return _Edges(
        opens=kinds[0] in ("Ps", "Pi") or first in '"`',
        trails=not is_word and (kinds[0] in ("Pe", "Pf") or first in _STOPS),
        closes=ends_marked and kinds[1] not in ("Ps", "Pi") and last not in "-/&`",
        starts_marked=kinds[0][0] == "P" or first in "|`",
        ends_marked=ends_marked,
    )


def unpunctuated(tokens: Tokens, place: str) -> list[bool]:
    """Say for each token whether it follows another with no punctuation to end a field there.

    With the `place` "after", a field keeps its closing marks and its opening brackets. With
    "beside", it may end on either side of any mark. Saved taggers rely on both.
    """
    pairs = pairwise(map(_edges, tokens))
    if place == "beside":
        ends = [a.ends_marked or b.starts_marked for a, b in pairs]
    else:
        ends = [(a.closes or b.opens) and not b.trails for a, b in pairs]
    return [False, *(not end for end in ends)] if tokens else []


def unpunctuated_changes(tokens: Tokens, tags: Sequence, place: str) -> list[int]:
    """Find the tokens at which the tag changes without punctuation."""
    inside = unpunctuated(tokens, place)
    return [i for i in range(len(tokens)) if inside[i] and tags[i] != tags[i - 1]]


def count_runs(tags: Sequence) -> Counter:
    """Count the runs that each tag makes."""
    return Counter(tag for tag, _ in groupby(tags))


class Scheme:
    """How tags spell fields: as runs of one tag, or with prefixes, as B-date and I-date do."""

    def __init__(self, tags: Sequence[str]) -> None:
        named = [tag for tag in tags if tag != OUTSIDE]
        self.is_prefixed = bool(named) and all(map(_PREFIXED.fullmatch, named))

    def name(self, tag: str) -> str:
        """Give the name of the field that a tag belongs to."""
        return tag[2:] if self.is_prefixed and _PREFIXED.fullmatch(tag) else tag

    def continues(self, before: str, tag: str) -> bool:
        """Say whether a tag carries on the field of the tag before it."""
        if not (self.is_prefixed and _PREFIXED.fullmatch(before) and _PREFIXED.fullmatch(tag)):
            return before == tag
        return before[0] in "BI" and tag[0] in "IEL" and before[2:] == tag[2:]

    def fields(self, tags: Sequence[str]) -> list[tuple[str, int, int]]:
        """List each field as its name, its first token, and the token after its last."""
        starts = [i for i, tag in enumerate(tags) if not (i and self.continues(tags[i - 1], tag))]
        spans = pairwise([*starts, len(tags)])
        return [(self.name(tags[a]), a, b) for a, b in spans if tags[a] != OUTSIDE]
