"""A pair's best monotone alignment, and its features, in compiled code."""

from typing import NamedTuple

import numpy as np

from taskgrove._core import numba_kernel
from taskgrove.models.structured._protocol import Rows


class Grids(NamedTuple):
    """A pair of n source and m target tokens has n × (m + 1) parts, row by row. Part (i, j) links
    source i to target j, and part (i, m) skips source i."""

    sources: np.ndarray  # each pair's n
    firsts: np.ndarray  # each pair's first part
    allowed: np.ndarray
    parts: Rows


@numba_kernel
def best_links(
    weights: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    grids: Grids,
    longest: int,
    gold: np.ndarray,
    path: np.ndarray,
) -> np.ndarray:
    scores = np.zeros(len(rows))
    parts = grids.parts
    for place, row in enumerate(rows):
        first = offsets[row]
        n = grids.sources[row]
        m = offsets[row + 1] - offsets[row]
        # The best score of the first j target tokens from the first i sources, and its last run.
        top = np.empty((n + 1, m + 1))
        run = np.zeros((n + 1, m + 1), np.int64)
        own = np.empty(m + 1)
        for j in range(m + 1):
            top[0, j] = -np.inf if j else 0.0
        for i in range(n):
            for j in range(m + 1):
                part = grids.firsts[row] + i * (m + 1) + j
                own[j] = 0.0 if grids.allowed[part] else -np.inf
                own[j] += j < m and gold[first + j] >= 0 and gold[first + j] != i
                for f in range(parts.starts[part], parts.starts[part + 1]):
                    own[j] += weights[parts.places[f]] * parts.values[f]
            for j in range(m + 1):
                top[i + 1, j] = top[i, j] + own[m]
                inside = 0.0
                for back in range(1, min(longest, j) + 1):
                    inside += own[j - back]
                    if top[i, j - back] + inside > top[i + 1, j]:
                        top[i + 1, j] = top[i, j - back] + inside
                        run[i + 1, j] = back
        scores[place] = top[n, m]
        j = m
        for i in range(n, 0, -1):
            for _ in range(run[i, j]):
                j -= 1
                path[first + j] = i - 1
    return scores


@numba_kernel
def count_links(
    rows: np.ndarray, offsets: np.ndarray, grids: Grids, gold: np.ndarray, path: np.ndarray
) -> tuple[Rows, np.ndarray]:
    """Φ of each alignment, and its Hamming loss."""
    parts = grids.parts
    total = 0
    for row in rows:
        total += parts.starts[grids.firsts[row + 1]] - parts.starts[grids.firsts[row]]
    starts = np.zeros(len(rows) + 1, np.int64)
    losses = np.zeros(len(rows))
    places = np.empty(total, np.int32)
    values = np.empty(total)
    used = 0
    for place, row in enumerate(rows):
        first = offsets[row]
        m = offsets[row + 1] - offsets[row]
        for i in range(grids.sources[row]):
            linked = False
            for j in range(m + 1):
                if (path[first + j] == i) if j < m else not linked:
                    linked = True
                    part = grids.firsts[row] + i * (m + 1) + j
                    losses[place] += j < m and gold[first + j] >= 0 and gold[first + j] != i
                    for f in range(parts.starts[part], parts.starts[part + 1]):
                        places[used] = parts.places[f]
                        values[used] = parts.values[f]
                        used += 1
        starts[place + 1] = used
    return Rows(starts, places[:used], values[:used]), losses
