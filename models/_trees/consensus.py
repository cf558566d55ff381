"""One tree that stands for many."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy

from taskgrove.models._trees.dendrogram import Dendrogram
from taskgrove.models._trees.edges import Edges
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._trees.shape import clade_masks


def _merge_heights(trees: Sequence[Edges]) -> np.ndarray:
    shared = shared_paths(trees)
    return np.maximum(shared[0, 0] - scipy.spatial.distance.squareform(shared, checks=False), 0)


def consensus_tree(
    labels: Sequence[str], trees: Sequence[Edges], whole: bool = False
) -> Dendrogram:
    """Average linkage on each pair's mean merge height, with each clade's share of the trees.

    It is nearer the truth than the most typical of the trees, and varies less with the seed. A
    clade that no tree holds is dissolved. Every leaf of the trees must be at height 0.

    A `whole` one keeps all its clades, and the trees' own heights.
    """
    leaves = len(labels)
    merges = scipy.cluster.hierarchy.linkage(_merge_heights(trees), "average")
    heights = np.append(np.zeros(leaves), merges[:, 2])
    parents = np.empty(2 * leaves - 2, int)
    parents[merges[:, :2].astype(int)] = leaves + np.arange(leaves - 1)[:, None]

    masks = clade_masks(Edges(parents, heights[parents] - heights[:-1]))
    wanted = set(masks)
    counts = Counter(mask for tree in trees for mask in wanted.intersection(clade_masks(tree)))
    support = np.array([counts[mask] / len(trees) for mask in masks])
    if whole:
        return Dendrogram.of(labels, Edges(parents, heights[parents] - heights[:-1]), support)
    kept = np.append(np.ones(leaves, bool), support > 0)
    for node in reversed(range(len(parents))):
        if not kept[parents[node]]:
            parents[node] = parents[parents[node]]
    edges = Edges((np.cumsum(kept) - 1)[parents], heights[parents] - heights[:-1])
    return Dendrogram.of(
        labels, Edges(*(part[kept[:-1]] for part in edges)), support[support > 0]
    ).rescaled()
