"""Tasks with known weights. Written in plain NumPy, apart from the models that it checks."""

import numpy as np

import taskgrove as tg

TRUTHS = ("coalescent", "star", "clusters")


def coalescent_covariance(rng: np.random.Generator, tasks: int) -> np.ndarray:
    """How much of its path from the root each pair of leaves shares, in a random tree."""
    lineages, height, merged_at = [[k] for k in range(tasks)], 0.0, np.zeros((tasks, tasks))
    while (n := len(lineages)) > 1:
        height += rng.exponential(2 / (n * (n - 1)))
        left, right = lineages.pop(rng.integers(n)), lineages.pop(rng.integers(n - 1))
        merged_at[np.ix_(left, right)] = merged_at[np.ix_(right, left)] = height
        lineages.append(left + right)
    return height - merged_at


def true_covariance(rng: np.random.Generator, truth: str, tasks: int) -> np.ndarray:
    if truth == "coalescent":
        return coalescent_covariance(rng, tasks)
    cluster = np.arange(tasks) % 4
    together = 0.96 * (cluster[:, None] == cluster) if truth == "clusters" else 0
    return np.where(np.eye(tasks), 1.0, together)


def observe(rng: np.random.Generator, weights: np.ndarray, rows: int, likelihood: str) -> tg.Tasks:
    task = np.repeat(np.arange(len(weights)), rows)
    X = rng.normal(size=(len(task), weights.shape[1] - 1))
    f = weights[task, 0] + (X * weights[task, 1:]).sum(1)
    y = f + rng.normal(size=len(f)) if likelihood == "gaussian" else rng.logistic(size=len(f)) < f
    return tg.Tasks.from_arrays(X, y, task, smooth=[])


def simulate(
    truth: str, likelihood: str, seed: int, tasks: int = 16, size: int = 5, rows: int = 30
) -> tuple[tg.Tasks, np.ndarray]:
    """The root's weights have sd 0.7, a step of length 1 has sd 0.5, and the noise has sd 1."""
    rng = np.random.default_rng([seed, TRUTHS.index(truth)])
    factor = np.linalg.cholesky(true_covariance(rng, truth, tasks))
    weights = rng.normal(0, 0.7, size) + 0.5 * factor @ rng.normal(size=(tasks, size))
    return observe(rng, weights, rows, likelihood), weights


def planted(seed: int, rows: int) -> tuple[tg.Tasks, list[frozenset[str]]]:
    """24 logistic tasks of 11 weights, in four tight clusters."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 0.3, 11) + rng.normal(0, 0.6, (4, 11))
    weights = np.tile(centres, (6, 1)) + rng.normal(0, 0.1, (24, 11))
    clusters = [frozenset(map(str, range(first, 24, 4))) for first in range(4)]
    return observe(rng, weights, rows, "logistic"), clusters


def coverage(fit: tg.Fit, weights: np.ndarray) -> float:
    """The share of the true weights inside their central 90% intervals."""
    draws = fit.to_arviz(prior=False, predictive=False)["posterior"]["weights"].to_numpy()
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return float(np.mean((lower <= weights) & (weights <= upper)))
