"""Rows in equal batches, each of one task, so that a sweep of EP is a few batched products.

A row of weight w is w copies of one site, so that it is fitted just as repeated rows would be.
Under a weight of 1, there is one copy, and its likelihood is raised to that power.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.inference._gaussian import Gaussian

_MOST_ROWS = 64  # in a batch

Pair = tuple[Float[np.ndarray, "B R"], Float[np.ndarray, "B R"]]


class Batches(NamedTuple):
    X: Float[np.ndarray, "B R D"]
    y: Float[np.ndarray, "B R"]
    real: Float[np.ndarray, "B R"]  # 1 for a row, and 0 for padding or a weight of zero
    task: Int[np.ndarray, " B"]
    offset: Any = 0.0  # these are numbers, or have one for each row
    copies: Any = 1.0
    power: Float[np.ndarray, "B R"] | None = None
    se: Float[np.ndarray, "B R"] | None = None
    trials: Float[np.ndarray, "B R"] | None = None
    censored: Float[np.ndarray, "B R"] | None = None

    @classmethod
    def of(cls, design: Design) -> "Batches":
        rows, task = row_numbers(design)
        real = (rows >= 0).astype(float)
        more: dict[str, Any] = {name: part[rows] for name, part in design.extras().items()}
        weights = more.pop("sample_weight", None)
        if weights is not None:
            real *= weights > 0
            power = np.where(real, np.minimum(weights, 1), 1)
            more |= {"copies": np.maximum(weights, 1), "power": power if power.min() < 1 else None}
        # In memory each feature's rows are neighbours, since NumPy is slow along a short axis.
        X = np.multiply(design.X[rows].mT, real[:, None], order="C").mT
        return cls(X, design.y[rows], real, task, **more)

    def known_to(self, family: Family) -> Family:
        """Give a family what it reads of these rows, besides their y."""
        return family.given(se=self.se, trials=self.trials, censored=self.censored)

    def moments(self, weights: Gaussian, more_mean: Any = 0.0, more_variance: Any = 0.0) -> Pair:
        """Return the mean x·m and the variance x·Σ x of each row's f, but for its offset."""
        X = self.X
        mean = (X @ weights.mean[self.task, :, None])[..., 0] + more_mean
        variance = np.einsum("bir,bir->br", weights.covariance[self.task] @ X.mT, X.mT)
        return mean, np.maximum(variance + more_variance, 0)


def row_numbers(design: Design) -> tuple[Int[np.ndarray, "B R"], Int[np.ndarray, " B"]]:
    """Return each batch's rows, with -1 for padding, and its task."""
    task = design.task
    counts = design.totals()
    typical = max(int(np.median(counts)), 4)  # such a task need have no padding
    size = -(-typical // -(-typical // _MOST_ROWS))
    batches = -(-counts // size)
    order = np.argsort(task, kind="stable")
    gaps = (np.cumsum(batches) - batches) * size - (np.cumsum(counts) - counts)
    rows = np.full(batches.sum() * size, -1)
    rows[np.arange(len(task)) + gaps[task[order]]] = order
    return rows.reshape(-1, size), np.repeat(np.arange(design.num_tasks), batches)


def in_single_trials(design: Design) -> Design:
    """Split each row of successes out of trials into two weighted rows, one for each class."""
    one_trial = design.family.one_trial
    if one_trial is None or design.trials is None:
        return design
    counts = np.column_stack([design.y, design.trials - design.y])
    rows, failed = np.nonzero(counts + (design.trials == 0)[:, None] * [0, 1])
    split = design.take(rows)
    weights = counts[rows, failed] * (1 if split.sample_weight is None else split.sample_weight)
    return replace(
        split, y=1.0 - failed, trials=None, sample_weight=weights, likelihood=one_trial.spelling
    )
