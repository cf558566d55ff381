"""Which tasks are alike in a sample of trees or partitions, and the groups that they form."""

import numpy as np
import scipy

from taskgrove._core import Float, Int, bare_kernel
from taskgrove.models._trees.edges import Edges
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._trees.shape import leaf_count

LEAST_PROBABILITY = 0.7  # that a task is like the rest of its group, on average
_LEAST_OF_A_PAIR = 0.95  # since among many pairs, some are close by chance
_LEAST_AGREEMENT = 0.5  # one chain's probability of a group, over the other's
_MAYBE_ALIKE = 0.25  # between two groups
_NEAR = 0.4  # the distance within a kind, over that between kinds
_NEARLY_ALL = 0.85
_FRINGE = 8  # times as many tasks in a group as in one that may be its fringe
_COMPARED = 1_000_000  # pairs of labels at a time


def _label(
    parents: np.ndarray, lengths: np.ndarray, leaves: int, labels: np.ndarray, work: np.ndarray
) -> None:
    """Give each node of each tree the number of its highest ancestor under the cut."""
    count, edges = parents.shape
    height, below = work[0], work[1]
    for tree in range(count):
        for node in range(edges + 1):
            height[node], below[node], labels[tree, node] = 0, node < leaves, node
        paths = 0.0
        for node in range(edges):
            parent, length = parents[tree, node], lengths[tree, node]
            height[parent] = max(height[parent], height[node] + length)
            below[parent] += below[node]
            paths += length * below[node] * (leaves - below[node])
        cut = paths / max(leaves * (leaves - 1), 1) / 2
        for node in range(edges - 1, -1, -1):
            if height[parents[tree, node]] < cut:
                labels[tree, node] = labels[tree, parents[tree, node]]


_label = bare_kernel(_label, boundscheck=True)  # the trees may come from a file


def partitions_of(trees: Edges) -> Int[np.ndarray, "K S"]:
    """Label the leaves of each tree of a stack.

    Two leaves share a label if they merge at under half the mean height of pairs.
    """
    leaves = leaf_count(trees)
    parents, lengths = np.array(trees.parents, np.int64), np.array(trees.lengths, float)
    labels = np.empty((len(parents), parents.shape[1] + 1), np.int64)
    _label(parents, lengths, leaves, labels, np.empty((2, labels.shape[1])))
    return labels[:, :leaves].T.copy()


def likeness_to(labels: Int[np.ndarray, "K S"], members: np.ndarray) -> Float[np.ndarray, " K"]:
    """Each task's mean probability of being like one of these tasks, other than itself."""
    count = labels.max() + 1
    distinct = labels + count * np.arange(labels.shape[1])  # from those of other draws
    sizes = np.bincount(distinct[members].ravel(), minlength=count * labels.shape[1])
    shared = sizes[distinct].sum(1)
    is_member = np.zeros(len(labels), bool)
    is_member[members] = True
    return (shared / labels.shape[1] - is_member) / (len(members) - is_member)


def co_occurrence(labels: Int[np.ndarray, "K S"]) -> Float[np.ndarray, "K K"]:
    """The share of the partitions in which two tasks have one label."""
    small = labels.astype(np.min_scalar_type(labels.max()), order="C")
    found = np.empty((len(labels), len(labels)))
    step = max(_COMPARED // labels.size, 1)
    for first in range(0, len(labels), step):
        bits = np.packbits(small[first : first + step, None] == small, 2)
        found[first : first + step] = np.bitwise_count(bits).sum(2)
    return np.divide(found, labels.shape[1], out=found)


def groups_among(alike: Float[np.ndarray, "K K"]) -> list[np.ndarray]:
    """Each group's tasks, largest first, by average linkage. All the tasks are no group."""
    if len(alike) < 3 or np.triu(alike, 1).max() < LEAST_PROBABILITY - 1e-9:
        return []
    distances = scipy.spatial.distance.squareform(1 - alike, checks=False)
    merges = scipy.cluster.hierarchy.linkage(distances, "average")
    labels = scipy.cluster.hierarchy.fcluster(merges, 1 - LEAST_PROBABILITY + 1e-9, "distance")
    found = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]
    kept = [
        tasks
        for tasks in found
        if len(tasks) < len(alike) and (len(tasks) > 2 or alike[*tasks] >= _LEAST_OF_A_PAIR)
    ]
    return largest_first(kept)


def largest_first(groups: list[np.ndarray]) -> list[np.ndarray]:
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
    count, kinds = scipy.sparse.csgraph.connected_components(_between(groups, alike) > _MAYBE_ALIKE)
    if count != 2:
        return groups
    shared = shared_paths(trees)
    apart = _between(groups, shared.diagonal() + shared.diagonal()[:, None] - 2 * shared)
    same = kinds == kinds[:, None]
    if apart[same].max() > _NEAR * apart[~same].min():
        return groups
    members = ([groups[place] for place in np.flatnonzero(kinds == kind)] for kind in range(2))
    return largest_first([np.sort(np.concatenate(each)) for each in members])


def held_by_both_chains(
    groups: list[np.ndarray], labels: Int[np.ndarray, "K S"]
) -> list[np.ndarray]:
    """Those groups that hold together about as well in either half of the draws."""

    def is_steady(tasks: np.ndarray) -> bool:
        halves = np.array_split(labels[tasks], 2, axis=1)
        likeness = [likeness_to(half, np.arange(len(tasks))).mean() for half in halves]
        return min(likeness) >= _LEAST_AGREEMENT * max(likeness)

    return list(filter(is_steady, groups)) if labels.shape[1] > 1 else groups


def without_fringes(groups: list[np.ndarray], labels: Int[np.ndarray, "K S"]) -> list[np.ndarray]:
    """Leave out each group that may be like a far larger one. They come largest first.

    Among many tasks, some at the edge of a group are close to each other only by chance.
    """
    kept = list(groups)
    for tasks in groups:
        is_small = [_FRINGE * len(each) <= len(tasks) for each in kept]
        if not any(is_small):
            break
        likeness = likeness_to(labels, tasks)
        pairs = zip(kept, is_small, strict=True)
        kept = [x for x, small in pairs if not (small and likeness[x].mean() > _MAYBE_ALIKE)]
    return kept


def with_twins_together(groups: list[np.ndarray], kinds: Int[np.ndarray, " K"]) -> list[np.ndarray]:
    """Tasks of one kind have the same rows, so only chance can part them. They all go to the group
    that has most of them, or else to none."""
    places = np.full(len(kinds), len(groups))
    for place, tasks in enumerate(groups):
        places[tasks] = place
    counts = np.zeros((kinds.max() + 1, len(groups) + 1))
    np.add.at(counts, (kinds, places), 1)
    is_agreed = 2 * counts.max(1) > counts.sum(1)
    places = np.where(is_agreed, counts.argmax(1), len(groups))[kinds]
    found = (np.flatnonzero(places == place) for place in range(len(groups)))
    return largest_first([tasks for tasks in found if 1 < len(tasks) < len(kinds)])
