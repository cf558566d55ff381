"""Slow, plain versions of the mathematics, which share no code with the package."""

import itertools

import numpy as np
from scipy.linalg import block_diag


def shared_lengths(parents, lengths, leaves):
    on_path = np.zeros((leaves, len(parents)))
    for leaf in range(leaves):
        node = leaf
        while node < len(parents):
            on_path[leaf, node] = 1
            node = parents[node]
    return on_path * lengths @ on_path.T


def prior_covariance(shared, step_covariance, root_covariance):
    """The KD × KD covariance of all the weights."""
    return np.kron(shared, step_covariance) + np.kron(np.ones_like(shared), root_covariance)


def dense_posterior(prior, precisions, shifts):
    """The log evidence, mean and covariance. The prior and the sites may both be singular."""
    h, M = np.ravel(shifts), np.eye(len(prior)) + prior @ block_diag(*precisions)
    covariance = np.linalg.solve(M, prior)
    return (h @ covariance @ h - np.linalg.slogdet(M)[1]) / 2, covariance @ h, covariance


def dense_regression(prior, X, task, y, noise):
    """The same from the rows, as a Gaussian process."""
    tasks = len(prior) // X.shape[1]
    design = (np.eye(tasks)[task][:, :, None] * X[:, None]).reshape(len(X), -1)
    total = design @ prior @ design.T + noise**2 * np.eye(len(y))
    gain = np.linalg.solve(total, design @ prior).T
    evidence = -(y @ np.linalg.solve(total, y) + np.linalg.slogdet(2 * np.pi * total)[1]) / 2
    return evidence, gain @ y, prior - gain @ design @ prior


def brute_force_greedy(points):
    """Greedy-Rate1 that tries every pair at every step. Returns {clade: height}."""
    size = points.shape[1]
    nodes = {frozenset([i]): (point, 0.0, 0.0) for i, point in enumerate(points)}
    heights, last = {}, 0.0

    def wanted_height(pair):
        (m1, v1, t1), (m2, v2, t2) = (nodes[clade] for clade in pair)
        total = (np.sqrt(size**2 + 4 * np.sum((m1 - m2) ** 2)) - size) / 2
        return (total - v1 - v2 + t1 + t2) / 2

    while len(nodes) > 1:
        left, right = pair = min(itertools.combinations(nodes, 2), key=wanted_height)
        last = heights[left | right] = max(wanted_height(pair), last)
        (m1, v1, t1), (m2, v2, t2) = nodes.pop(left), nodes.pop(right)
        a, b = v1 + last - t1, v2 + last - t2
        nodes[left | right] = ((m1 / a + m2 / b) / (1 / a + 1 / b), 1 / (1 / a + 1 / b), last)
    return heights
