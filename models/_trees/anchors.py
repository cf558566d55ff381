"""The consensus and the groups of very many tasks, with nothing of the size of all their pairs.

Both are found among a sample of the tasks, the *anchors*. Each other task then joins the nearest.
"""

from collections.abc import Sequence

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.models._trees.alike import (
    LEAST_PROBABILITY,
    as_two_kinds,
    co_occurrence,
    groups_among,
    largest_first,
    likeness_to,
)
from taskgrove.models._trees.consensus import consensus_tree
from taskgrove.models._trees.dendrogram import Dendrogram
from taskgrove.models._trees.edges import Edges
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._trees.shape import depths, heights, leaf_count

_TREE_ANCHORS = 256
GROUP_ANCHORS = 2000
_PLACING_TREES = 16


def _anchors(tasks: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(tasks, count, replace=False))


def of_leaves(tree: Edges, leaves: Int[np.ndarray, " A"]) -> Edges:
    """The part of a tree that leads to these leaves, which rise. Its root stays."""
    parents = np.append(tree.parents, len(tree.parents))
    kept = np.zeros(len(parents), bool)
    reached = leaves
    while len(reached):
        kept[reached] = True
        reached = np.unique(parents[reached])
        reached = reached[~kept[reached]]
    nodes = np.flatnonzero(kept)[:-1]
    return Edges((np.cumsum(kept) - 1)[parents[nodes]], np.asarray(tree.lengths)[nodes])


def _among(trees: Sequence[Edges], leaves: np.ndarray) -> list[Edges]:
    return [of_leaves(tree, leaves) for tree in trees]


def hangs_from_tips(tree: Edges) -> bool:
    """Whether its many leaves have only a few parents, as no binary tree's do."""
    leaves = leaf_count(tree)
    return leaves > 2 * _TREE_ANCHORS and len(np.unique(tree.parents[:leaves])) < _TREE_ANCHORS


def _merge_heights(tree: Edges, anchors: np.ndarray) -> Float[np.ndarray, "K A"]:
    """Of each leaf with each anchor. One leaf stands for all that have its parent."""
    parents = tree.parents[: leaf_count(tree)]
    tips, first, tip_of = np.unique(parents, return_index=True, return_inverse=True)
    chosen = np.union1d(anchors, first)
    shared = shared_paths([of_leaves(tree, chosen)])
    depth = depths(tree)
    table = shared[np.ix_(np.searchsorted(chosen, first), np.searchsorted(chosen, anchors))]
    return (depth[0] - np.minimum(table, depth[tips, None])).astype(np.float32)[tip_of]


def anchored_consensus(labels: Sequence[str], trees: Sequence[Edges]) -> Dendrogram:
    """A clade's support is that of its anchors."""
    count = len(labels)
    anchors = _anchors(count, _TREE_ANCHORS)
    small = consensus_tree([labels[k] for k in anchors], _among(trees, anchors), whole=True)
    placing = trees[:: -(-len(trees) // _PLACING_TREES)]
    apart = np.zeros((count, len(anchors)), np.float32)
    for tree in placing:
        apart += _merge_heights(tree, anchors) / len(placing)
    nearest = apart.argmin(1)
    nearest[anchors] = np.arange(len(anchors))
    wanted = apart[np.arange(count), nearest]
    wanted[anchors] = 0

    # Each task climbs from its anchor's parent, for as long as that does not take it too high.
    height = heights(small.edges)
    above = np.append(small.edges.parents, len(small.edges.parents))
    nodes = above[nearest]
    while (climbs := (height[above[nodes]] <= wanted) & (above[nodes] != nodes)).any():
        nodes[climbs] = above[nodes[climbs]]
    parents = np.append(nodes, above[len(anchors) : -1]) + count - len(anchors)
    lengths = np.append(height[nodes], small.edges.lengths[len(anchors) :])
    return Dendrogram.of(labels, Edges(parents, lengths), small.support).rescaled()


def anchored_groups(labels: Int[np.ndarray, "K S"], trees: Sequence[Edges]) -> list[np.ndarray]:
    """A task joins the anchors' group that it is most like, if that is likely enough. `trees` may
    be empty."""
    anchors = _anchors(len(labels), GROUP_ANCHORS)
    alike = co_occurrence(labels[anchors])
    found = groups_among(alike)
    best = np.full(len(labels), -1)
    chance = np.full(len(labels), LEAST_PROBABILITY)
    for number, group in enumerate(found):
        likeness = likeness_to(labels, anchors[group])
        best[likeness >= chance] = number
        chance = np.maximum(chance, likeness)
    kinds = as_two_kinds(found, alike, _among(trees, anchors)) if trees else found
    parts = [[n for n, group in enumerate(found) if group[0] in kind] for kind in kinds]
    groups = [np.flatnonzero(np.isin(best, numbers)) for numbers in parts]
    return largest_first([tasks for tasks in groups if 2 < len(tasks) < len(labels)])
