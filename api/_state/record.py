"""Everything that a fit knows."""

from typing import NamedTuple

import numpy as np

from taskgrove.datasets._encoding.scaling import Problem, Scaling
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.inference._base.methods import Method
from taskgrove.inference._base.posterior import Posterior
from taskgrove.models._zoo.names import Story


class Record(NamedTuple):
    model: Story
    method: Method
    seed: int
    schema: Schema
    scaling: Scaling
    posterior: Posterior
    row_counts: tuple[int, ...]  # of each task
    warnings: tuple[str, ...]
    checks: dict[str, float]  # of MCMC, by the names that `Diagnostics` gives them
    # The sum of the standardised y², which the sites lack: each task's, or in an older file one.
    target_squares: tuple[float, ...] | None
    seconds: float | None  # that the routine took, with any compilation

    def without_rows(self) -> Problem:
        """The problem's shape alone."""
        X, likelihood = np.zeros((0, len(self.scaling.unit) + 1)), self.schema.target.likelihood
        return Problem(X, np.zeros(0, int), np.zeros(0), len(self.schema.tasks), likelihood)
