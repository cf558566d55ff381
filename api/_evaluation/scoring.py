"""Losses on held-out rows, and how far a difference between two of them can be trusted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from taskgrove._core import InputError, suggestion
from taskgrove._state import Record
from taskgrove.datasets._columns import positions
from taskgrove.datasets._encoding import Design, Rows, Schema
from taskgrove.datasets._stacks import stacked
from taskgrove.datasets._tables import LocalTable
from taskgrove.inference._predict import Predictions, predictions

_LEVEL = 0.975  # of a two-sided test at 5%
# Shares of a loss. Another seed can move it this much, and so evenly that a t-test would notice.
SLIGHT, SLIGHT_IN_A_TASK = 0.005, 0.02


def loss_for(schema: Schema, loss: str | None) -> str:
    losses = schema.target.family.losses
    if loss is None:
        return next(iter(losses))
    if not isinstance(loss, str) or loss not in losses:
        raise InputError(f"There is no loss {loss!r}. {suggestion(str(loss), losses)}")
    return loss


class Scores(NamedTuple):
    """How well a fit predicts, with one value for each row."""

    prediction: np.ndarray
    loss: np.ndarray
    quantile: np.ndarray  # of y, in its predictive distribution


class LossScale(NamedTuple):
    """What makes losses comparable over the parts of a table."""

    unit: float = 1.0  # of errors
    outcome_units: Mapping[str, float] = {}  # in its place, for several targets
    weight: float = 1.0  # the rows' mean

    @classmethod
    def of(cls, table: LocalTable) -> "LossScale":
        rows = table.rows
        own = table.scaling.by_outcome if table.schema.target.outcomes else {}
        return cls(
            table.schema.target.family.loss_unit(rows.y),
            {task: unit for task, (_, unit) in own.items()},
            1.0 if rows.sample_weight is None else float(rows.sample_weight.mean()),
        )


def score_fold(record: Record, table: LocalTable, rows: np.ndarray, loss: str) -> Scores:
    """Score some rows of a table, under a fit that was trained on another part of it."""
    held = table.rows.take(rows)
    task = positions(table.schema.tasks, record.schema.tasks)[held.task]
    return _score(record, replace(held, task=task), loss, LossScale.of(table))


def score_table(record: Record, table: LocalTable, loss: str, scale: LossScale) -> Scores:
    """Score a table's labelled rows under a fit."""
    known = record.schema.target
    given = table.schema.target
    y = table.rows.y
    if known.categories is not None and given.categories is not None:  # of which it may lack some
        y = y.copy()
        y[table.rows.labelled] = known.encode(table.frame[table.rows.labelled])
    elif (given.labels, given.is_binary) != (known.labels, known.is_binary):
        raise InputError(f"The fit has {known}, but these rows have {given}.")
    rows = record.schema.read(table.as_given())
    own = table.rows
    rows = replace(rows, y=y, sample_weight=own.sample_weight, censored=own.censored)
    return _score(record, rows.only_labelled(), loss, scale)


def _score(record: Record, rows: Rows, loss: str, scale: LossScale) -> Scores:
    design = stacked(record.scaling.standardise(rows, record.schema))
    return scores_of(record, rows, design, predictions(record.whole.posterior, design), loss, scale)


def scores_of(
    record: Record, rows: Rows, design: Design, found: Predictions, loss: str, scale: LossScale
) -> Scores:
    """Score what was `found` of some rows, which are given in the user's units and standardised."""
    mean = record.user_targets(found.mean, design)
    unit: Any = scale.unit
    if scale.outcome_units:
        unit = np.array([scale.outcome_units.get(x, 1.0) for x in record.schema.tasks])[design.task]
    losses = ((rows.y - mean) / unit) ** 2
    if loss == "log":
        own_unit = record.scaling.target_scale(record.schema, design.task)[1]
        jacobian = design.has_density * np.log(own_unit / unit)
        losses = jacobian - found.log_density
    if rows.sample_weight is not None:
        losses = losses * rows.sample_weight / scale.weight
    return Scores(mean, losses, found.quantile)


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
        """Return the difference's sign, or 0 if it is within chance or is less than `least`."""
        clear = abs(self.mean) > self.margin and abs(self.mean) > least
        return int(np.sign(self.mean)) if clear else 0


def paired(differences: np.ndarray, clusters: np.ndarray | None = None) -> Paired:
    """Return the mean difference and its standard error, which is cluster-robust if asked."""
    mean = float(differences.mean())
    sums = differences - mean
    if clusters is not None:
        sums = np.bincount(np.unique(clusters, return_inverse=True)[1], sums)
    count = len(sums)
    variance = sums @ sums * count / (count - 1) if count > 1 else np.nan
    return Paired(mean, float(np.sqrt(variance)) / len(differences), count)
