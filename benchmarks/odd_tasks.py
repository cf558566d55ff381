"""In simulation: how often an unrelated task is flagged, and how well an unlabelled one is placed.

python benchmarks/odd_tasks.py
"""

import warnings

import numpy as np
from simulation import TRUTHS, observe, simulate, true_covariance

import taskgrove as tg

TABLES, TASKS, SIZE = 40, 16, 5


def false_flags(likelihood: str, rows: int) -> int:
    """How many tables, of all three structures, have any task flagged."""
    tables = (simulate(t, likelihood, seed, rows=rows)[0] for t in TRUTHS for seed in range(TABLES))
    return sum(bool(tg.fit(data, progress=False).unrelated) for data in tables)


def spoilt(likelihood: str, rows: int, factor: float) -> int:
    """How often the last task, and no other, is flagged when its slopes are multiplied so."""
    found = 0
    for seed in range(TABLES):
        rng = np.random.default_rng(seed)
        weights = rng.normal(0, 0.7, SIZE) + rng.normal(0, 0.2, (TASKS, SIZE))
        weights[-1, 1:] *= factor
        fit = tg.fit(observe(rng, weights, rows, likelihood), progress=False)
        found += fit.unrelated == (str(TASKS - 1),)
    return found


def unlabelled(truth: str, telling: bool, inputs: str | None, seed: int) -> tuple[float, float]:
    """The squared error of task 0's weights, and the share of them in their 90% intervals. The
    tasks' mean inputs have the structure of their weights if `telling`, and otherwise another."""
    rng = np.random.default_rng([seed, 9])
    factor = np.linalg.cholesky(true_covariance(rng, truth, TASKS))
    weights = rng.normal(0, 0.7, SIZE) + 0.5 * factor @ rng.normal(size=(TASKS, SIZE))
    centres = factor @ rng.normal(size=(TASKS, SIZE - 1))
    task = np.repeat(np.arange(TASKS), 50)
    X = (centres if telling else rng.permutation(centres))[task] + rng.normal(
        size=(len(task), SIZE - 1)
    )
    y = weights[task, 0] + (X * weights[task, 1:]).sum(1) + rng.normal(size=len(task))
    data = tg.Tasks.from_arrays(X, np.where(task, y, np.nan), task, missing="unlabelled", smooth=[])
    fit = tg.fit(data, tg.models.WeightDiffusion(inputs=inputs), progress=False)
    errors = fit.weights.iloc[0] - weights[0]
    return np.mean(errors**2), np.mean(np.abs(errors) < 1.645 * fit.weights_sd.iloc[0])


def main() -> None:
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    for truth, telling in (("coalescent", True), ("clusters", True), ("clusters", False)):
        for inputs in (None, "joint", "tree"):
            error, covered = np.mean(
                [unlabelled(truth, telling, inputs, s) for s in range(TABLES)], 0
            )
            print(
                f"{truth}, {telling=}, {inputs=}: rmse {error**0.5:.2f}, {covered=:.0%}", flush=True
            )
    for likelihood in ("gaussian", "logistic"):
        for rows in (30, 300):
            print(
                f"{likelihood}, {rows} rows: {false_flags(likelihood, rows)} of {3 * TABLES} sound "
                f"tables flagged. Of {TABLES}, found {spoilt(likelihood, rows, -1)} flipped tasks "
                f"and {spoilt(likelihood, rows, 0)} of pure noise.",
                flush=True,
            )


if __name__ == "__main__":
    main()
