"""Measurements of a tree's arrays, in NumPy."""

import numpy as np

from taskgrove.models._edges import Edges


def leaf_count(edges: Edges) -> int:
    return int(np.min(edges.parents))


def heights(edges: Edges) -> np.ndarray:
    """Each node's distance to its farthest leaf."""
    result = np.zeros(len(edges.parents) + 1)
    for node, (parent, length) in enumerate(zip(edges.parents, edges.lengths, strict=True)):
        result[parent] = max(result[parent], result[node] + length)
    return result


def depths(edges: Edges) -> np.ndarray:
    """Each node's distance from the root."""
    result = np.zeros(len(edges.parents) + 1)
    for node in reversed(range(len(edges.parents))):
        result[node] = result[edges.parents[node]] + edges.lengths[node]
    return result


def spans(edges: Edges) -> tuple[np.ndarray, np.ndarray]:
    """An order of the leaves in which node i's are those from `start[i]` up to `stop[i]`.

    Of two siblings, the one whose leaves have the lower mean number comes first.
    """
    nodes, leaves = len(edges.parents) + 1, leaf_count(edges)
    size = (np.arange(nodes) < leaves).astype(int)
    total = size * np.arange(nodes)
    children: list[list[int]] = [[] for _ in range(nodes)]
    for node, parent in enumerate(edges.parents):
        size[parent] += size[node]
        total[parent] += total[node]
        children[parent].append(node)
    start = np.zeros(nodes, int)
    for parent in reversed(range(leaves, nodes)):
        siblings = sorted(children[parent], key=lambda node: (total[node] / size[node], size[node]))
        start[siblings] = start[parent] + np.cumsum(size[siblings]) - size[siblings]
    return start, start + size


def mean_merge_height(edges: Edges) -> float:
    """Half the path between two leaves, averaged over pairs."""
    leaves = leaf_count(edges)
    if leaves == 1:
        return float(np.sum(edges.lengths))
    start, stop = spans(edges)
    below = (stop - start)[:-1]
    return float(np.asarray(edges.lengths) @ (below * (leaves - below)) / leaves / (leaves - 1))


def shared_paths(edges: Edges) -> np.ndarray:
    """For each pair of leaves, the length that their paths from the root have in common."""
    leaves, depth = leaf_count(edges), depths(edges)
    start, stop = spans(edges)
    shared = np.zeros((leaves, leaves))
    for node, parent in enumerate(edges.parents):
        own, earlier = slice(start[node], stop[node]), slice(start[parent], start[node])
        shared[own, earlier] = shared[earlier, own] = depth[parent]
    shared = shared[np.ix_(start[:leaves], start[:leaves])]
    np.fill_diagonal(shared, depth[:leaves])
    return shared


def leaf_correlation(edges: Edges) -> np.ndarray:
    """The correlation of the leaves' departures from the root."""
    shared = shared_paths(edges)
    sds = np.sqrt(np.diagonal(shared))
    # Leaves that never leave the root are the same as each other.
    result = np.outer(sds == 0, sds == 0).astype(float)
    np.divide(shared, np.outer(sds, sds), out=result, where=shared > 0)
    np.fill_diagonal(result, 1)
    return np.minimum(result, 1, out=result)


def clade_masks(edges: Edges) -> list[int]:
    """Each inner node's leaves, as the bits of an integer."""
    leaves = leaf_count(edges)
    masks = [1 << leaf for leaf in range(leaves)] + [0] * (len(edges.parents) + 1 - leaves)
    for node, parent in enumerate(np.asarray(edges.parents).tolist()):
        masks[parent] |= masks[node]
    return masks[leaves:]
