"""Random tables whose effects are all straight, or that have planted terms, for found.py."""

import numpy as np
import pandas as pd
from scipy.special import expit

LIKELIHOODS = ("gaussian", "logistic", "poisson", "negative-binomial", "student-t", "ordinal")
_SHARES = (0.45, 0.25, 0.08, 0.08, 0.07, 0.07)


def features(rng: np.random.Generator, task: np.ndarray) -> pd.DataFrame:
    """Two to eight correlated features: normal, skewed, whole, binary, text, or of the task."""
    count = len(task)
    common = rng.uniform(0, 0.8) * rng.normal(size=count)
    columns = {}
    for number in range(rng.integers(2, 9)):
        x = rng.normal(size=count) + common + 0.3 * rng.normal(size=task.max() + 1)[task]
        kinds = [x, 2000 + 5 * x, np.exp(0.7 * x), np.round(x).clip(-2, 3), 1.0 * (x > 0.5)]
        kinds += [np.array(list("abc"))[np.digitize(x, [-0.5, 0.7])], x[task]]
        columns[f"x{number}"] = kinds[rng.integers(len(kinds)) if number > 1 else number]
    return pd.DataFrame(columns)


def target(
    f: np.ndarray, likelihood: str, task: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    if likelihood == "gaussian":  # in a third of tables, the tasks differ in noise
        noises = np.exp(rng.choice([0, 0, 0.4]) * rng.normal(size=task.max() + 1))
        return f + noises[task] * rng.normal(size=len(f))
    if likelihood == "student-t":
        return f + 0.7 * rng.standard_t(3, len(f))
    if likelihood == "logistic":
        return 1 * (rng.random(len(f)) < expit(f))
    if likelihood == "ordinal":
        return np.digitize(rng.logistic(f), [-2, -0.5, 0.5, 2])
    scatter = 1 if likelihood == "poisson" else rng.gamma(2, 0.5, len(f))
    return rng.poisson(np.exp(np.minimum(1 + f / 2, 7)) * scatter)


def random_table(seed: int, *, is_bent: bool = False) -> tuple[pd.DataFrame, str]:
    """Return a table and its likelihood. Half of its rows are marked as `held` out."""
    rng = np.random.default_rng([seed, 29])
    likelihood = str(rng.choice(LIKELIHOODS, p=_SHARES))
    tasks = round(np.exp(rng.uniform(np.log(6), np.log(120))))
    rows = max(round(np.exp(rng.uniform(np.log(150), np.log(2000))) / tasks), 3)
    task = np.tile(np.arange(tasks).repeat(rows), 2)
    frame = features(rng, task)
    X = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    X = np.column_stack([np.ones(len(X)), (X - X.mean(0)) / np.maximum(X.std(0), 1e-9)])
    spreads = np.append(0.8, rng.choice([0, 0.2, 0.4], X.shape[1] - 1))
    weights = rng.normal(0, 0.4, X.shape[1]) + spreads * rng.normal(size=(tasks, X.shape[1]))
    f = (X * weights[task]).sum(1)
    if is_bent:
        x, z = X[:, 1], X[:, 2]
        planted = np.sin(1.5 * x), np.tanh(x) * z, rng.normal(size=tasks)[task] * np.cos(1.5 * z)
        f += np.transpose(planted) @ np.where(rng.permutation(3) <= rng.integers(3), 0.9, 0)
    y = target(f, likelihood, task, rng)
    return frame.assign(task=task, y=y, held=np.arange(len(y)) >= len(y) // 2), likelihood
