"""What EP reads of the rows, besides their columns.

A row of weight w is w copies of one site, so that it is fitted just as repeated rows would be.
Under a weight of 1, there is one copy, and its likelihood is raised to that power.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Float, Int, for_kernels
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family


class Observations(NamedTuple):
    y: Float[np.ndarray, " N"]
    task: Int[np.ndarray, " N"]
    offset: Float[np.ndarray, " N"]
    copies: Float[np.ndarray, " N"]  # a row of weight zero has none, and its site stays empty
    power: Float[np.ndarray, " N"] | None = None
    se: Float[np.ndarray, " N"] | None = None
    trials: Float[np.ndarray, " N"] | None = None
    censored: Float[np.ndarray, " N"] | None = None

    @classmethod
    def of(cls, design: Design) -> "Observations":
        more = design.extras()
        offset = more.pop("offset", np.zeros(len(design)))
        weights = more.pop("sample_weight", None)
        copies = np.ones(len(design))
        if weights is not None:
            copies = np.where(weights > 0, np.maximum(weights, 1.0), 0.0)
            power = np.where(weights > 0, np.minimum(weights, 1.0), 1.0)
            more |= {"power": power} if power.min() < 1 else {}
        return cls(design.y, for_kernels(design.task, int), for_kernels(offset), copies, **more)

    def take(self, rows: np.ndarray | slice) -> "Observations":
        parts: list[Any] = [None if part is None else part[rows] for part in self]
        return Observations(*parts)

    def known_to(self, family: Family) -> Family:
        """Give a family what it reads of these rows, besides their y."""
        return family.given(se=self.se, trials=self.trials, censored=self.censored)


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
