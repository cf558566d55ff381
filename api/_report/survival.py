"""From a fit to its survival curves, beside the estimate that its rows give alone."""

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, listing, quoted, written_out
from taskgrove._state import Record, training_design
from taskgrove.datasets._columns import factorise, respell, select
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import continuous_families
from taskgrove.datasets._tables import LocalTable
from taskgrove.inference._predict import likelihood_of, linear_predictors
from taskgrove.models._zoo import is_built_in
from taskgrove.reporting import _plots

_TIMES, _DRAWS, _ROWS = 40, 60, 600  # that one curve is worked out from
_MOST_LEVELS = 10
_MOST_ROUNDS, _SETTLED = 500, 1e-6


def product_limit(
    y: np.ndarray, sides: np.ndarray, weights: np.ndarray
) -> Float[np.ndarray, "2 M"]:
    """Return each distinct y, and Kaplan and Meier's estimate of the share that is above it.

    A left-censored row is shared among the values up to its own, as the last estimate says, until
    that settles (Turnbull 1974).
    """
    times, place = np.unique(y, return_inverse=True)
    below, seen, above = (
        np.bincount(place, weights * (sides == x), len(times)) for x in (-1, 0, 1)
    )
    masses = (seen + below) / max((seen + below).sum(), 1e-300)
    for _ in range(_MOST_ROUNDS):
        shared = np.cumsum((below / np.maximum(masses.cumsum(), 1e-300))[::-1])[::-1]
        events = seen + masses * shared
        at_risk = np.cumsum((events + above)[::-1])[::-1]
        share = np.cumprod(1 - events / np.maximum(at_risk, 1e-300))
        last, masses = masses, -np.diff(share, prepend=1)
        if np.abs(masses - last).max() < _SETTLED:
            break
    return np.array([times, share])


def _levels(table: LocalTable, by: str) -> tuple[np.ndarray, list[str]]:
    """Give each labelled row its level of a column. Many numbers are cut into thirds."""
    is_given = table.origin is not None and by not in table.frame.columns
    frame = table.origin.columns([by]) if table.origin and is_given else table.frame
    values = select(respell(frame, [by]), [by]).iloc[table.rows.labelled, 0]
    if values.isna().any():
        raise InputError(f"by= takes a column with no gaps, but {quoted(by)} has some.")
    if values.nunique() <= _MOST_LEVELS:
        codes, labels = factorise(values)
        return codes, list(labels)
    if by == table.schema.task_column or not pd.api.types.is_numeric_dtype(values):
        raise InputError(
            f"by= takes a column of numbers, or of up to {_MOST_LEVELS} labels, but {quoted(by)} "
            f"has {values.nunique():,} labels."
        )
    thirds = np.searchsorted(np.quantile(values, [1 / 3, 2 / 3]), values)
    codes = np.unique(thirds, return_inverse=True)[1]
    ends = values.groupby(codes).agg(["min", "max"]).to_numpy(float)
    return codes, [f"{written_out(low)} to {written_out(high)}" for low, high in ends]


def _fitted(record: Record, rows: Design, times: np.ndarray, prob: float) -> np.ndarray:
    """Average P(Y > t) over these rows in each draw, and return its mean and its interval."""
    rows = rows.take(np.sort(np.random.default_rng(0).permutation(len(rows))[:_ROWS]))
    kept = _plots.thinned(len(record.draws["weights"]), _DRAWS)
    draws = {name: part[kept] for name, part in record.draws.items()}
    family, f = likelihood_of(draws, rows), linear_predictors(draws, rows)
    origin, unit = record.scaling.target_scale(record.schema, rows.task)
    below = (family.cdf(np.asarray((time - origin) / unit), f) for time in times)
    shares = 1 - np.array([np.average(each, 1, rows.row_weights) for each in below])
    return np.vstack([shares.mean(1), np.quantile(shares, [(1 - prob) / 2, (1 + prob) / 2], 1)])


def survival_picture(
    record: Record, table: LocalTable, by: str | None = None, prob: float = 0.9
) -> _plots.Picture:
    """Draw the curves of all the training rows, or of those at each level of a column."""
    target = record.schema.target
    if target.family.name not in (served := continuous_families()):
        raise InputError(
            f"Survival curves are for the likelihoods {listing(served, 12)}, not "
            f"{target.likelihood!r}."
        )
    if target.outcomes or not is_built_in(record.model):
        raise InputError("Survival curves are for one target, under a built-in model.")
    design, y = training_design(record, table), table.rows.only_labelled().y
    sides = np.zeros(len(y)) if design.censored is None else design.censored
    codes, labels = (np.zeros(len(y), int), [""]) if by is None else _levels(table, str(by))
    first = y.min() if target.is_continuous else min(y.min(), y.max() / 1000)
    times = first + (y.max() - first) * np.linspace(0, 1, _TIMES) ** (
        1 + target.family.has_log_link
    )
    curves = {}
    for code, label in enumerate(labels):
        if len(at := np.flatnonzero((codes == code) & (design.row_weights > 0))):
            steps = product_limit(y[at], sides[at], design.row_weights[at])
            steps = np.column_stack([(first, 1), steps])
            curves[label] = _plots.Survival(
                times, _fitted(record, design.take(at), times, prob), steps
            )
    return _plots.survival(curves, target.name, by, prob)
