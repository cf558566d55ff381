"""Measurements of a tree's arrays, in NumPy."""

import numpy as np

from taskgrove.models._trees.edges import Edges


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
    parents = np.append(edges.parents, len(edges.parents)).astype(np.int64)
    result = np.append(edges.lengths, 0.0)
    for _ in range(len(parents).bit_length()):  # each node leaps twice as far up as before
        if parents.min() == parents[-1]:
            break
        result = result + result[parents]
        parents = parents[parents]
    return result


def spans(edges: Edges) -> tuple[np.ndarray, np.ndarray]:
    """An order of the leaves in which node i's are those from `start[i]` up to `stop[i]`.

    Of two siblings, the one whose leaves have the lower mean number comes first.
    """
    nodes = len(edges.parents) + 1
    leaves = leaf_count(edges)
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


def clade_masks(edges: Edges) -> list[int]:
    """Each inner node's leaves, as the bits of an integer."""
    leaves = leaf_count(edges)
    masks = [1 << leaf for leaf in range(leaves)] + [0] * (len(edges.parents) + 1 - leaves)
    for node, parent in enumerate(np.asarray(edges.parents).tolist()):
        masks[parent] |= masks[node]
    return masks[leaves:]
