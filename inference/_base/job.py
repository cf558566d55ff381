"""What a routine is given, besides its model and its settings."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from taskgrove._core.errors import InputError
from taskgrove._core.progress import Progress, silent
from taskgrove.datasets._encoding.limits import MOST_BYTES
from taskgrove.datasets._encoding.scaling import Problem
from taskgrove.datasets._encoding.schema import Rows
from taskgrove.inference._mstep.evidence import Summariser


def _ignore(message: str) -> None:
    """Tell nobody."""


class Job(NamedTuple):
    problem: Problem
    seed: int
    progress: Progress = silent
    warn: Callable[[str], None] = _ignore
    start: Mapping[str, np.ndarray] = {}  # an earlier fit's hyperparameters
    task_column: str = "task"  # for messages
    unlabelled: Rows | None = None  # in standardised units, like the problem's
    rows: Summariser | None = None  # in place of the problem's, as on Dask or for a saved fit

    @property
    def every_row(self) -> Problem:
        """The problem with the unlabelled rows after its own, and NaN for their y."""
        if self.unlabelled is None:
            return self.problem
        known, more = self.problem, self.unlabelled
        return known._replace(
            X=np.vstack([known.X, more.X]),
            task=np.append(known.task, more.task),
            y=np.append(known.y, np.full(len(more.task), np.nan)),
        )

    @property
    def size(self) -> int:
        """The number of weights a task."""
        return self.problem.X.shape[1]


def check_memory(needed: float, advice: str) -> None:
    if needed > MOST_BYTES:
        raise InputError(
            f"This would need about {needed / 1e9:,.1f} GB, past the limit of "
            f"{MOST_BYTES / 1e9:.0f} GB. {advice}"
        )


def require_finite(*values: np.ndarray | float) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise InputError(
            "The model has no finite fit to these data. Look for a prior or a fixed value that is "
            "extreme in standardised units, or a tree with extreme lengths."
        )
