"""A monotone alignment: each source token, in order, gives a run of the target's tokens."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from taskgrove._core import InputError
from taskgrove.models.structured._features import Features, Tokens
from taskgrove.models.structured._monotone import Grids, best_links, count_links
from taskgrove.models.structured._protocol import CompiledBatch, CompiledStructure, Rows
from taskgrove.models.structured._vocabulary import Vocabulary

Pair = tuple[Tokens, Tokens]
MOST_PARTS = 50_000_000
_UNLIMITED = 2**31


class Alignment(CompiledStructure):
    """An input is (source, target), and a structure is each target token's source position."""

    def __init__(
        self,
        describe: Callable,
        vocabulary: Vocabulary,
        dictionary: Mapping[str, Collection[str]],
        forbidden: Collection[tuple[str | None, str | None]],
        longest_run: int | None,
        skips: bool,
    ) -> None:
        self.describe = describe
        self.vocabulary = vocabulary
        self.skips = skips
        self.longest = min(longest_run or _UNLIMITED, _UNLIMITED)
        self._dictionary = dictionary
        self._forbidden = forbidden

    @property
    def size(self) -> int:
        return len(self.vocabulary.places)

    def weight_names(self) -> list[str]:
        return list(self.vocabulary.places)

    def _may_link(self, source: str, target: str) -> bool:
        listed = source not in self._dictionary or target in self._dictionary[source]
        return listed and (source, target) not in self._forbidden

    def obstacle(self, pair: Pair) -> str:
        """Why a pair has no alignment."""
        n, m = map(len, pair)
        if not n:
            return "its source is empty"
        if m < n and not self.skips:
            return (
                f"its target has fewer tokens ({m}) than its source ({n}), and every source token "
                "must give one unless skips=True"
            )
        if m > n * self.longest:
            return f"{n} source tokens cannot give {m} in runs of at most {self.longest}"
        return "the dictionary or the forbidden links rule out every alignment"

    def fault(self, pair: Pair, path: Sequence[int]) -> str | None:
        """The constraint that these positions break, if any."""
        source, target = pair
        outside = [i for i in path if not 0 <= i < len(source)]
        if outside:
            return (
                f"it has position {outside[0]} in a source of {len(source)} tokens, whose "
                "positions count from 0"
            )
        if any(a > b for a, b in pairwise(path)):
            return "its positions go backwards"
        runs = Counter(path)
        for i, token in enumerate(source):
            if not runs[i] and not self.skips:
                return f"source token {i} ({token!r}) gives nothing, which needs skips=True"
            if runs[i] > self.longest:
                return f"{token!r} gives {runs[i]} tokens, and the limit is {self.longest}"
        for i, token in zip(path, target, strict=True):
            if not self._may_link(source[i], token):
                return f"the link from {source[i]!r} to {token!r} is not allowed"
        return None

    def _parts(self, pair: Pair, allowed: list[bool]) -> Iterator[Features]:
        source, target = pair
        n = len(source)
        m = len(target)
        shortest = int(not self.skips)
        for i in range(n):
            # The tokens before i, and those after, need room for their own runs.
            low = max(i * shortest, m - (n - i) * self.longest)
            high = min(m - (n - 1 - i) * shortest, (i + 1) * self.longest)
            for j in range(m):
                allowed.append(low <= j < high and self._may_link(source[i], target[j]))
                yield self.describe(source, target, i, j) if allowed[-1] else ()
            allowed.append(self.skips)
            yield ("skip", f"skip {source[i]!r}") if self.skips else ()

    def batch(self, inputs: Sequence, golds: Sequence = (), grow: bool = False) -> "AlignmentBatch":
        firsts = np.cumsum([0, *(len(source) * (len(target) + 1) for source, target in inputs)])
        if firsts[-1] > MOST_PARTS:
            raise InputError(
                f"These pairs have {firsts[-1]:,} possible links, and the limit is "
                f"{MOST_PARTS:,}. Use shorter pairs, or fewer at a time."
            )
        allowed: list[bool] = []
        parts = self.vocabulary.encode((p for x in inputs for p in self._parts(x, allowed)), grow)
        sources = np.array([len(source) for source, _ in inputs], np.int64)
        grids = Grids(sources, firsts, np.array(allowed, bool), parts)
        return AlignmentBatch(self, inputs, golds, grids)


class AlignmentBatch(CompiledBatch):
    def __init__(self, kind: Alignment, inputs: Sequence, golds: Sequence, grids: Grids) -> None:
        super().__init__(kind.size, [len(target) for _, target in inputs], golds)
        self.grids = grids
        self.longest = kind.longest

    def _solve(self, weights: np.ndarray, rows: np.ndarray, gold: np.ndarray) -> np.ndarray:
        return best_links(weights, rows, self.offsets, self.grids, self.longest, gold, self.path)

    def _count(self, rows: np.ndarray, path: np.ndarray) -> tuple[Rows, np.ndarray]:
        return count_links(rows, self.offsets, self.grids, self._gold, path)
