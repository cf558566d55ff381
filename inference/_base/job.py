"""What a routine is given, besides its model and its settings."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from taskgrove._core import InputError, Progress, silent
from taskgrove.datasets._columns import MOST_BYTES
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.inference._base.summary import FixedSites, Summariser


def _ignore(*_: object) -> None:
    """Do nothing."""


class Job(NamedTuple):
    design: Design
    seed: int
    progress: Progress = silent
    warn: Callable[[str], None] = _ignore
    start: Mapping[str, np.ndarray] = {}  # an earlier fit's hyperparameters
    task_column: str = "task"  # for messages
    unlabelled: Design | None = None
    rows: Summariser | None = None  # in place of the design's, as on Dask or for a saved fit
    counts: np.ndarray | None = None  # of each task's observations, where `rows` stand for them
    # Where the prior on the correlations is the default, how many tasks tell of them.
    telling_tasks: float | None = None
    # What `em` calls last, with its search, its E-step and the job. It may leave the sites moved.
    at_mode: Callable[..., None] = _ignore

    @property
    def likelihood(self) -> Family:
        return self.design.family

    @property
    def learns_beside_sites(self) -> bool:
        """Whether the likelihood has a parameter, or a noise that does not just scale the sites."""
        family = self.likelihood
        return family.field is not None or family.is_censored or self.design.se is not None

    @property
    def observations(self) -> np.ndarray:
        """Each task's, counting a row as often as its weight and its trials say."""
        return self.design.totals(self.design.multiplicity) if self.counts is None else self.counts

    @property
    def sites_can_move(self) -> bool:
        """Whether the sites can be refreshed, which those of a saved fit cannot."""
        return not isinstance(self.rows, FixedSites)

    @property
    def every_row(self) -> Design:
        """The labelled rows, and then the others."""
        return self.design if self.unlabelled is None else self.design.joined(self.unlabelled)

    @property
    def size(self) -> int:
        """The number of weights that vary by task."""
        return self.design.varying_size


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
