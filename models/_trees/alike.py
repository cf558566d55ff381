"""Which tasks are alike in a sample of trees or partitions, and the groups that they form."""

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from taskgrove.models._trees.edges import Edges
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._trees.shape import leaf_count

_LEAST_PROBABILITY = 0.7  # that a task is like the rest of its group, on average
_LEAST_OF_A_PAIR = 0.95  # since among many pairs, some are close by chance
_MAYBE_ALIKE = 0.25  # between two groups
_NEAR = 0.4  # the distance within a kind, over that between kinds
_NEARLY_ALL = 0.85


def partition_of(edges: Edges) -> Int[np.ndarray, " K"]:
    """A label for each leaf. Two share one if they merge at under half the mean height of pairs."""
    parents, lengths = (np.asarray(part).tolist() for part in edges)
    leaves = leaf_count(edges)
    # `heights` and `mean_merge_height` in one pass over lists, since there are many trees.
    height = [0.0] * (len(parents) + 1)
    below = [1] * leaves + [0] * (len(height) - leaves)
    paths = 0.0
    for node, (parent, length) in enumerate(zip(parents, lengths, strict=True)):
        height[parent] = max(height[parent], height[node] + length)
        below[parent] += below[node]
        paths += length * below[node] * (leaves - below[node])
    low = np.array(height) < paths / max(leaves * (leaves - 1), 1) / 2
    labels = list(range(len(low)))
    for node in np.flatnonzero(low[parents])[::-1].tolist():
        labels[node] = labels[parents[node]]
    return np.array(labels[:leaves])


def co_occurrence(labels: Int[np.ndarray, "K S"]) -> Float[np.ndarray, "K K"]:
    """The share of the partitions in which two tasks have one label."""
    return np.stack([np.count_nonzero(labels == own, 1) for own in labels]) / labels.shape[1]


def groups_among(alike: Float[np.ndarray, "K K"]) -> list[np.ndarray]:
    """Each group's tasks, largest first, by average linkage. All the tasks are no group."""
    if len(alike) < 3:
        return []
    merges = linkage(squareform(1 - alike, checks=False), "average")
    labels = fcluster(merges, 1 - _LEAST_PROBABILITY + 1e-9, "distance")
    found = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]
    kept = [
        tasks
        for tasks in found
        if len(tasks) < len(alike) and (len(tasks) > 2 or alike[*tasks] >= _LEAST_OF_A_PAIR)
    ]
    return _largest_first(kept)


def _largest_first(groups: list[np.ndarray]) -> list[np.ndarray]:
    return sorted(groups, key=lambda tasks: (-len(tasks), tasks[0]))


def _between(groups: list[np.ndarray], values: Float[np.ndarray, "K K"]) -> np.ndarray:
    """The mean over the pairs that two groups make."""
    sizes = np.array([len(tasks) for tasks in groups])
    order = np.concatenate(groups)
    starts = np.cumsum(sizes) - sizes
    sums = np.add.reduceat(np.add.reduceat(values[np.ix_(order, order)], starts, 0), starts, 1)
    return sums / np.outer(sizes, sizes)


def as_two_kinds(
    groups: list[np.ndarray], alike: Float[np.ndarray, "K K"], trees: list[Edges]
) -> list[np.ndarray]:
    """The groups joined into two, if nearly all the tasks are of two kinds, far apart.

    Half of all pairs are then of one kind, so the mean distance is short, and the test of being
    alike is strict enough to part a kind.
    """
    if len(groups) < 3 or sum(map(len, groups)) < _NEARLY_ALL * len(alike):
        return groups
    count, kinds = connected_components(_between(groups, alike) > _MAYBE_ALIKE)
    if count != 2:
        return groups
    shared = shared_paths(trees)
    apart = _between(groups, shared.diagonal() + shared.diagonal()[:, None] - 2 * shared)
    same = kinds == kinds[:, None]
    if apart[same].max() > _NEAR * apart[~same].min():
        return groups
    members = ([groups[place] for place in np.flatnonzero(kinds == kind)] for kind in range(2))
    return _largest_first([np.sort(np.concatenate(each)) for each in members])


def probability_within(alike: Float[np.ndarray, "K K"], tasks: np.ndarray) -> np.ndarray:
    """For each of these tasks, the mean probability that it is like another of them."""
    return (alike[np.ix_(tasks, tasks)].sum(1) - 1) / (len(tasks) - 1)
