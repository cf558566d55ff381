"""Which tasks are alike in a sample of trees or partitions, and the groups that they form."""

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from taskgrove.models._trees.edges import Edges
from taskgrove.models._trees.shape import heights, leaf_count, mean_merge_height

_LEAST_PROBABILITY = 0.75  # that two of a group's tasks are alike, on average
_LEAST_OF_A_PAIR = 0.95  # since among many pairs, some are close by chance


def partition_of(edges: Edges) -> Int[np.ndarray, " K"]:
    """A label for each leaf. Two share one if they merge at under half the mean height of pairs."""
    low = heights(edges) < mean_merge_height(edges) / 2
    labels = list(range(len(low)))
    for node, parent in reversed(list(enumerate(np.asarray(edges.parents).tolist()))):
        if low[parent]:
            labels[node] = labels[parent]
    return np.array(labels[: leaf_count(edges)])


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
    return sorted(kept, key=lambda tasks: (-len(tasks), tasks[0]))


def probability_within(alike: Float[np.ndarray, "K K"], tasks: np.ndarray) -> np.ndarray:
    """For each of these tasks, the mean probability that it is like another of them."""
    return (alike[np.ix_(tasks, tasks)].sum(1) - 1) / (len(tasks) - 1)
