"""Losses on held-out rows, and how far a difference between two of them can be trusted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from taskgrove._core import InputError, suggestion
from taskgrove._state import Record
from taskgrove.datasets._columns import positions
from taskgrove.datasets._encoding import Rows, Schema
from taskgrove.datasets._tables import LocalTable
from taskgrove.inference._predict import predictions
from taskgrove.models._likelihoods import likelihood_named

_LEVEL = 0.975  # of a two-sided test at 5%
# Shares of a loss. Another seed can move it this much, and so evenly that a t-test would notice.
SLIGHT, SLIGHT_IN_A_TASK = 0.005, 0.02


def loss_for(schema: Schema, loss: str | None) -> str:
    losses = likelihood_named(schema.target.likelihood).losses
    if loss is None:
        return next(iter(losses))
    if not isinstance(loss, str) or loss not in losses:
        raise InputError(f"There is no loss {loss!r}. {suggestion(str(loss), losses)}")
    return loss


class Scores(NamedTuple):
    """One value a row."""

    prediction: np.ndarray
    loss: np.ndarray
    quantile: np.ndarray  # of a continuous y, in its predictive distribution


def score_fold(record: Record, table: LocalTable, rows: np.ndarray, loss: str) -> Scores:
    """The fit was trained on another `part` of the table."""
    held = table.rows.take(rows)
    task = positions(table.schema.tasks, record.schema.tasks)[held.task]
    unit = record.likelihood.loss_unit(table.rows.y)
    return _score(record, replace(held, task=task), loss, unit)


def score_table(record: Record, table: LocalTable, loss: str, unit: float) -> Scores:
    """Of the labelled rows. Errors are in this unit."""
    known = record.schema.target
    given = table.schema.target
    if given.classes != known.classes:
        raise InputError(f"The fit has {known}, but these rows have {given}.")
    rows = replace(record.schema.read(table.as_given()), y=table.rows.y)
    return _score(record, rows.only_labelled(), loss, unit)


def _score(record: Record, rows: Rows, loss: str, unit: float) -> Scores:
    scaling = record.scaling
    found = predictions(record.posterior, scaling.standardise(rows, record.schema))
    mean = scaling.user_targets(found.mean)
    if loss == "log":
        return Scores(mean, np.log(scaling.target_unit / unit) - found.log_density, found.quantile)
    return Scores(mean, ((rows.y - mean) / unit) ** 2, found.quantile)


class Paired(NamedTuple):
    """A mean difference between two losses on the same rows."""

    mean: float
    se: float
    units: int  # how many independent ones

    @property
    def margin(self) -> float:
        """Half the width of its 95% interval."""
        return float(stdtrit(self.units - 1, _LEVEL) * self.se)

    def sign(self, least: float) -> int:
        """0 where the difference is within chance, or is less than `least`."""
        clear = abs(self.mean) > self.margin and abs(self.mean) > least
        return int(np.sign(self.mean)) if clear else 0


def paired(differences: np.ndarray, clusters: np.ndarray | None = None) -> Paired:
    """Rows are the independent units, unless each row's cluster is given."""
    mean = float(differences.mean())
    sums = differences - mean
    if clusters is not None:
        sums = np.bincount(np.unique(clusters, return_inverse=True)[1], sums)
    count = len(sums)
    variance = sums @ sums * count / (count - 1) if count > 1 else np.nan
    return Paired(mean, float(np.sqrt(variance)) / len(differences), count)
