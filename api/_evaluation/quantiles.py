"""Residuals for any likelihood: each y's quantile in its forecast from the other rows.

A discrete y takes a random place in its own step of the cdf (Dunn and Smyth 1996), and a censored
one in its tail. If the model is right the quantiles are uniform, so that their normal scores z are
standard normal.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from taskgrove._core import Float, InputError, Int
from taskgrove._evaluation.loo import TrainingRows, training_rows
from taskgrove._state import Record
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import AMOUNTS, COUNTS, SUCCESSES, Family, Forecast
from taskgrove.datasets._joint import is_joint
from taskgrove.datasets._tables import Table
from taskgrove.inference._predict import Cavity, each_left_out, parameter_scores
from taskgrove.models._zoo import is_built_in

_MOST_ROWS = 5_000  # that are checked, which is enough to see any fault that matters
_RUN = 100  # neighbouring rows, which a larger table is sampled by
_LEAST_TAIL = 1e-12


class Residuals(NamedTuple):
    """Some of a fit's rows, with what their forecasts say of them."""

    rows: TrainingRows
    places: Int[np.ndarray, " N"]  # among the labelled rows. A weight's repeats come as often
    z: Float[np.ndarray, " N"]
    f: Float[np.ndarray, " N"]  # the mean of the linear predictor, without the row
    leverage: Float[np.ndarray, " N"]
    zero_chance: Float[np.ndarray, " N"]  # 0 unless the target counts something
    scores: Float[np.ndarray, "N 2"]  # the log likelihood's slopes in f and in any parameter


def counts_something(family: Family) -> bool:
    """Say whether a y of zero means none, so that there may be too many of those."""
    if is_joint(family):  # whose own parts follow the zeros
        return False
    return family.target_kind in (COUNTS, SUCCESSES, AMOUNTS)


def _checked_places(design: Design) -> Int[np.ndarray, " N"]:
    """Choose the rows to check, in the order of their tasks: all, or runs spread evenly."""
    order = np.argsort(design.task, kind="stable")
    copies = design.row_weights * (1 if design.trials is None else design.trials > 0)
    ends = np.cumsum(copies[order])
    count = round(float(ends[-1]))
    picks = np.arange(min(count, _MOST_ROWS))
    if count > _MOST_ROWS and design.sample_weight is None:
        starts = np.linspace(0, count - _RUN, _MOST_ROWS // _RUN).astype(int)
        picks = (starts[:, None] + np.arange(_RUN)).ravel()
    elif count > _MOST_ROWS:
        picks = np.linspace(0, count - 1, _MOST_ROWS).astype(int)
    return order[np.minimum(np.searchsorted(ends, picks + 0.5), len(order) - 1)]


def _of_zeros(family: Family, forecast: Forecast, y: np.ndarray) -> list[np.ndarray]:
    """Return each row's chance of a zero, and its two `scores`."""
    if not counts_something(family):
        return [np.zeros(len(y))] * 3
    chance = np.exp(family.predictive_log_density(forecast, np.zeros(len(y))))
    at_mean = family.expansion(y[:, None], forecast.means)
    in_parameter = np.zeros(len(y))
    if family.field is not None:
        in_parameter = parameter_scores(family, y, forecast.means)[:, 0]
    return [chance, np.ravel(at_mean.slope), in_parameter]


def _of_chunk(family: Family, rows: Design, cavity: Cavity) -> np.ndarray:
    forecast = cavity.forecast
    ends = family.quantile_range(forecast, rows.y)
    more = _of_zeros(family, forecast, rows.y)
    return np.column_stack([*ends, forecast.means[:, 0], cavity.leverage, *more])


def residuals_of(record: Record, table: Table | None) -> Residuals:
    """Find the residuals of a fit's training rows, or of a sample of a large table's."""
    purpose = "A check of the residuals"
    if not is_built_in(record.model):
        raise InputError(f"{purpose} serves the built-in models. For your own, use fit.to_arviz.")
    if record.schema.target.relative_weights:
        raise InputError(
            f"{purpose} serves rows without weights, or whose weights are repeats. Relative "
            "weights do not say how a row scatters."
        )
    rows = training_rows(record, table, purpose)
    places = _checked_places(rows.design)
    found = each_left_out(record.whole.posterior, rows.design.take(places), True, _of_chunk, 7)
    below, at_most, f, leverage, zero_chance = found[:, :5].T
    within = np.random.default_rng([record.seed, 11]).random(len(places))
    quantiles = np.clip(below + within * (at_most - below), _LEAST_TAIL, 1 - _LEAST_TAIL)
    return Residuals(rows, places, ndtri(quantiles), f, leverage, zero_chance, found[:, 5:])
