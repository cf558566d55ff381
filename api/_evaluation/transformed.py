"""Targets that are transforms t(y) of one column, such as log(y), set on that column's scale.

The density of y is that of t(y) times the Jacobian |t'(y)|.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from taskgrove._core import Float
from taskgrove._evaluation.cross_validation import HeldOut
from taskgrove._evaluation.scoring import LossScale
from taskgrove.datasets._columns import parsed_numbers
from taskgrove.datasets._tables import LocalTable

_NUDGE = 1e-6  # of y, as a share of its size


def untransformed(table: LocalTable) -> Float[np.ndarray, " N"]:
    """Return the column of which a continuous target is a one-to-one transform, or else its y."""
    return _through_transform(table)[0]


def log_slopes(table: LocalTable) -> Float[np.ndarray, " N"]:
    """Return log |t'(y)| in each row, which is 0 where the target is no such transform."""
    return _through_transform(table)[1]


@np.errstate(all="ignore")
def _through_transform(table: LocalTable) -> tuple[np.ndarray, np.ndarray]:
    schema, labelled = table.schema, table.rows.labelled
    step = schema.formula and schema.formula.response
    as_it_is = table.rows.y, np.zeros(len(table))
    if not step or table.origin is None or schema.target.family.is_discrete or step.gives_labels:
        return as_it_is
    name, *others = dict.fromkeys(step.columns())
    y = np.where(labelled, parsed_numbers(table.origin.columns([name]).iloc[:, 0]), np.nan)
    if others or not np.isfinite(y[labelled]).all():
        return as_it_is
    known = y[labelled]
    nudge = _NUDGE * np.where(known == 0, known.std(), np.abs(known))
    above, below = (step.amounts(pd.DataFrame({name: known + x})) for x in (nudge, -nudge))
    slopes = (above - below) / (2 * nudge)
    if not (np.isfinite(slopes).all() and ((slopes > 0).all() or (slopes < 0).all())):
        return as_it_is
    found = np.zeros(len(table))
    found[labelled] = np.log(np.abs(slopes))
    return y, found


def on_one_scale(held: HeldOut, tables: Mapping[str, LocalTable]) -> HeldOut:
    """Turn log losses in sds of each model's own target into those in sds of the column."""
    scores = {}
    for label, table in tables.items():
        scale = LossScale.of(table)
        shift = np.log(scale.unit / np.nanstd(untransformed(table))) - log_slopes(table)
        if table.rows.censored is not None:  # a tail's probability has no unit
            shift = shift * (table.rows.censored == 0)
        shift = (shift * table.rows.row_weights / scale.weight)[held.places]
        scores[label] = held.scores[label]._replace(loss=held.scores[label].loss + shift)
    return held._replace(scores=scores)
