"""The built-in feature sets. Saved files name them, so what a name stands for never changes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby

Tokens = Sequence[str]
Features = Iterable[str] | Mapping[str, float | str]


def _kind(letter: str) -> str:
    if letter.isalpha():
        return "X" if letter.isupper() else "x"
    return "d" if letter.isdigit() else letter


@lru_cache(maxsize=2**16)
def shape(token: str) -> str:
    """ "McCallum" is XxXx, and "94-3" is d-d."""
    return "".join(kind for kind, _ in groupby(map(_kind, token)))


@lru_cache(maxsize=2**16)
def _spelling(token: str) -> tuple[str, ...]:
    lower = token.lower()
    suffixes = [f"suffix{n}={lower[-n:]}" for n in (1, 2, 3)]
    return f"word={lower}", f"shape={shape(token)}", *suffixes, f"prefix3={lower[:3]}"


def word(tokens: Tokens, i: int) -> Features:
    return (f"word={tokens[i].lower()}",)


def affix(tokens: Tokens, i: int) -> Features:
    return _spelling(tokens[i])


def context(tokens: Tokens, i: int) -> Features:
    found = list(_spelling(tokens[i]))
    for side, j in (("previous ", i - 1), ("next ", i + 1)):
        if 0 <= j < len(tokens):
            spelling = _spelling(tokens[j])
            found += side + spelling[0], side + spelling[1]
    return found


def pair(source: Tokens, target: Tokens, i: int, j: int) -> Features:
    return (f"{source[i]!r} to {target[j]!r}",)


def pair_context(source: Tokens, target: Tokens, i: int, j: int) -> Features:
    (link,) = pair(source, target, i, j)
    before = target[j - 1] if j else None
    after = target[j + 1] if j + 1 < len(target) else None
    return link, f"{link} after {before!r}", f"{link} before {after!r}"


TOKEN_FEATURES: dict[str, Callable] = {"word": word, "affix": affix, "context": context}
LINK_FEATURES: dict[str, Callable] = {"pair": pair, "context": pair_context}
