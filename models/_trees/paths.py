"""What each pair of leaves has in common, over several trees of the same leaves."""

from collections.abc import Sequence

import numpy as np

from taskgrove._core import Float, numba_kernel
from taskgrove.models._trees.edges import Edges
from taskgrove.models._trees.shape import depths, leaf_count


def _line_up(parents: np.ndarray, depth: np.ndarray, places: np.ndarray, forks: np.ndarray) -> None:
    """Each leaf's place in a row in which every clade is together, and the depth at which each
    place forks from the one before it."""
    sizes = np.zeros(len(depth), np.int64)
    ends = np.zeros(len(depth), np.int64)
    starts = np.zeros(len(depth), np.int64)
    for node in range(len(parents)):
        sizes[node] += node < len(places)
        sizes[parents[node]] += sizes[node]
    for node in range(len(parents) - 1, -1, -1):
        parent = parents[node]
        starts[node] = ends[node] = ends[parent]
        ends[parent] += sizes[node]
        if starts[node] > starts[parent]:
            forks[starts[node]] = depth[parent]
        if node < len(places):
            places[node] = starts[node]


def _add_up(
    places: np.ndarray, forks: np.ndarray, depth: np.ndarray, units: np.ndarray, total: np.ndarray
) -> None:
    """Two leaves share their path down to the shallowest fork between them."""
    leaves = len(total)
    shared = np.zeros(len(total))
    for leaf in range(leaves):
        for tree in range(len(places)):
            place = places[tree, leaf]
            shared[place] = after = before = depth[tree, leaf]
            for other in range(place + 1, leaves):
                shared[other] = after = min(after, forks[tree, other])
            for other in range(place - 1, -1, -1):
                shared[other] = before = min(before, forks[tree, other + 1])
            for other in range(leaf + 1):
                scale = units[tree, leaf] * units[tree, other]
                total[leaf, other] += shared[places[tree, other]] * scale
        for other in range(leaf):
            total[other, leaf] = total[leaf, other]


# The trees may come from a file.
_line_up, _add_up = (
    numba_kernel(_line_up, boundscheck=True),
    numba_kernel(_add_up, boundscheck=True),
)


def _of_leaves(depth: list[np.ndarray], leaves: int) -> np.ndarray:
    return np.stack([each[:leaves] for each in depth])


def _mean(trees: Sequence[Edges], depth: list[np.ndarray], units: np.ndarray) -> np.ndarray:
    places = np.zeros(units.shape, np.int64)
    forks = np.zeros(units.shape)
    for tree, *rest in zip(trees, depth, places, forks, strict=True):
        _line_up(np.array(tree.parents, np.int64), *rest)
    total = np.zeros((units.shape[1], units.shape[1]))
    _add_up(places, forks, _of_leaves(depth, units.shape[1]), units, total)
    return np.divide(total, len(trees), out=total)


def shared_paths(trees: Sequence[Edges]) -> Float[np.ndarray, "K K"]:
    """The mean length that two leaves' paths from the root have in common."""
    units = np.ones((len(trees), leaf_count(trees[0])))
    return _mean(trees, list(map(depths, trees)), units)


def leaf_correlation(trees: Sequence[Edges]) -> Float[np.ndarray, "K K"]:
    """The mean correlation of the leaves' departures from the root."""
    depth = list(map(depths, trees))
    own = _of_leaves(depth, leaf_count(trees[0]))
    result = _mean(trees, depth, np.where(own > 0, own, np.inf) ** -0.5)
    # Leaves that never leave the root are the same as each other.
    for still in (own == 0)[(own == 0).any(1)]:
        result[np.ix_(still, still)] += 1 / len(trees)
    np.fill_diagonal(result, 1)
    return np.minimum(result, 1, out=result)
