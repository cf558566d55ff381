"""Tests of a fit's residuals, each with its verdict in words.

A fault is named only if chance would seldom give it, and it is large enough to matter. With many
rows, the first alone would accuse every model.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import gammainc, gammaincc, ndtr

from taskgrove._core import InputError, quoted
from taskgrove._evaluation.quantiles import Residuals, counts_something, residuals_of
from taskgrove._evaluation.remedies import remedy_for
from taskgrove._state import Record, ResidualTest
from taskgrove.datasets._tables import Table

LEAST_ROWS = 30
_CHANCE = 0.002  # for each test, so that about one right model in a hundred is accused of something
_NOTABLE_RATIO = 1.25  # between the residuals' variance and the likelihood's
_NOTABLE_SPREAD = 1.5  # between the variances at high and at low predictions
_NOTABLE_SKEW, _NOTABLE_KURTOSIS = 0.6, 4.0
_NOTABLE_ZEROS = 0.01  # a share of the rows
_NOTABLE_CORRELATION = 0.15
_HIGH_LEVERAGE = 0.3  # a mean, past which the fit draws its own residuals in
_LEAST_SHARE = 0.1  # of the zeros' variance, that the fitted parameters are taken to leave
_MOST_TIMES = 5  # features that are tried as the time


def _two_sided(score: float) -> float:
    return float(2 * ndtr(-abs(score)))


def _judged(test: ResidualTest, is_notable: bool) -> ResidualTest:
    """Keep the test's sentence only if its fault is beyond chance, and notable."""
    return test if test.p < _CHANCE and is_notable else test._replace(fault="")


def _log_mean_square(z: np.ndarray) -> tuple[float, float]:
    """Return the log of the mean of z², and its variance, which is 2 / n at the least."""
    squares = z**2 / max(np.mean(z**2), 1e-300)
    return float(np.log(max(np.mean(z**2), 1e-300))), max(squares.var(), 2) / len(z)


def _scatter(record: Record, found: Residuals) -> ResidualTest:
    log_ratio, variance = _log_mean_square(found.z)
    ratio = float(np.exp(log_ratio))
    remedy = remedy_for(record, found, "more scatter") if ratio > 1 else ""
    fault = (
        f"The rows scatter {'more' if ratio > 1 else 'less'} than the likelihood allows: their "
        f"residuals have {ratio:.2g} times its variance, so the intervals are too "
        f"{'narrow' if ratio > 1 else 'wide'}.{remedy}"
    )
    is_drawn_in = ratio < 1 and found.leverage.mean() > _HIGH_LEVERAGE
    test = ResidualTest("scatter", ratio, 1.0, _two_sided(log_ratio / np.sqrt(variance)), fault)
    return _judged(test, abs(log_ratio) > np.log(_NOTABLE_RATIO) and not is_drawn_in)


def _spread(record: Record, found: Residuals) -> ResidualTest:
    """Set the variance in the highest third of the predictions against that in the lowest."""
    low, _, high = np.array_split(found.z[np.argsort(found.f, kind="stable")], 3)
    (first, first_variance), (last, last_variance) = map(_log_mean_square, (low, high))
    ratio = float(np.exp(last - first))
    change = "grows" if ratio > 1 else "shrinks"
    fault = (
        f"The scatter {change} with the prediction: its variance is "
        f"{ratio:.2g} times as large in the highest third as in the lowest."
        f"{remedy_for(record, found, change)}"
    )
    p = _two_sided((last - first) / np.sqrt(first_variance + last_variance))
    is_notable = abs(last - first) > np.log(_NOTABLE_SPREAD)
    return _judged(ResidualTest("even scatter", ratio, 1.0, p, fault), is_notable)


def _zeros(found: Residuals) -> ResidualTest:
    """Count the zeros, against the sum of their chances.

    The fitted mean and dispersion follow the zeros part of the way. So the count's variance is only
    the share of Σ p (1 − p) that their scores do not explain.
    """
    chance = found.zero_chance
    is_zero = found.rows.design.y[found.places] == 0
    observed, expected = float(is_zero.sum()), float(chance.sum())
    excess = is_zero - chance
    columns = np.column_stack([np.ones(len(excess)), found.scores])
    unexplained = excess - columns @ np.linalg.lstsq(columns, excess)[0]
    share = max(unexplained.var() / max(excess.var(), 1e-300), _LEAST_SHARE)
    # A Poisson count of the same mean and variance gives the tail, since zeros may be few.
    scale = expected / max(share * (chance @ (1 - chance)), 1e-300) if expected > 0 else 1.0
    count, mean = scale * observed, scale * expected
    tail = gammainc(count, mean) if observed > expected else gammaincc(count + 1, mean)
    remedy = "zero_formula='~ 1'" if observed > expected else "hurdle_formula='~ 1'"
    fault = (
        f"There are too {'many' if observed > expected else 'few'} zeros: {observed:,.0f} of "
        f"{len(chance):,} rows, where the fit expects {expected:,.0f}. Whether a count is zero may "
        f"have causes of its own, so try {remedy}."
    )
    test = ResidualTest("zeros", observed, expected, float(min(2 * tail, 1)), fault)
    return _judged(test, abs(observed - expected) > _NOTABLE_ZEROS * len(chance))


def _standardised(z: np.ndarray) -> np.ndarray:
    return (z - z.mean()) / max(z.std(), 1e-300)


def _skew(record: Record, found: Residuals) -> ResidualTest:
    """Test the skewness, whose variance is that of z³ − 3 z over n, and 6 / n at the least."""
    z = _standardised(found.z)
    skew = float(np.mean(z**3))
    variance = max(np.var(z**3 - 3 * z), 6) / len(z)
    side = "upper" if skew > 0 else "lower"
    fault = (
        f"The residuals are lopsided, with a long {side} tail (a "
        f"skewness of {skew:.2g}), so an interval for a new row misses more often on that side."
        + remedy_for(record, found, side)
    )
    test = ResidualTest("skew", skew, 0.0, _two_sided(skew / np.sqrt(variance)), fault)
    return _judged(test, abs(skew) > _NOTABLE_SKEW)


def _tails(record: Record, found: Residuals) -> ResidualTest:
    """Test for a high kurtosis, by Anscombe and Glynn's (1983) normal approximation."""
    n = float(len(found.z))
    kurtosis = float(np.mean(_standardised(found.z) ** 4))
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    x = (kurtosis - 3 * (n - 1) / (n + 1)) / np.sqrt(variance)
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    root = np.cbrt((1 - 2 / a) / max(1 + x * np.sqrt(2 / (a - 4)), 1e-300))
    p = float(ndtr(-(1 - 2 / (9 * a) - root) / np.sqrt(2 / (9 * a))))
    remedy = remedy_for(record, found, "tails")
    fault = (
        f"The tails are heavier than the likelihood allows (a kurtosis of {kurtosis:.2g}, for 3), "
        f"so a few rows sway the fit.{remedy}"
    )
    return _judged(ResidualTest("tails", kurtosis, 3.0, p, fault), kurtosis > _NOTABLE_KURTOSIS)


def _times(found: Residuals, task: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the features that could be a time: on a grid, and never the same twice in a task."""
    table = found.rows.table
    chosen = np.flatnonzero(table.rows.labelled)[found.places]
    for name, places in table.schema.column_places().items():
        values = table.rows.X[chosen, places[0] - 1]
        codes, distinct = pd.factorize(values)
        is_on_grid = 2 * len(distinct) <= len(values) or (values == values.round()).all()
        could_be = len(places) == 1 and is_on_grid and len(distinct) > 2
        if could_be and pd.Index(task * len(distinct) + codes).is_unique:
            yield name, values


def _lag_one(z: np.ndarray, task: np.ndarray, time: np.ndarray) -> tuple[float, float]:
    """Return the correlation of successive residuals in a task, and its one-sided p."""
    order = np.lexsort((time, task))
    ordered = _standardised(z)[order]
    products = (ordered[1:] * ordered[:-1])[np.diff(task[order]) == 0]
    if len(products) < LEAST_ROWS:
        return 0.0, 1.0
    error = np.sqrt(max(products.var(), 1) / len(products))
    return float(products.mean()), float(ndtr(-products.mean() / error))


def _in_time(record: Record, found: Residuals) -> ResidualTest:
    """Test in the order of each feature that could be a time, or else in the table's own.

    Only a positive correlation counts, since a task's own level gives its residuals a negative one.
    """
    task = found.rows.design.task[found.places]
    times = [*islice(_times(found, task), _MOST_TIMES), ("", found.places)]
    each = {name: _lag_one(found.z, task, values) for name, values in times}
    # The table's own order is often a feature's, which is then the better name for it.
    name = min(each, key=lambda x: (each[x][1], -each[x][0]))
    correlation, p = each[name]
    order = f"the order of {quoted(name)}" if name else "the table's order"
    remedy = "If that is the order of time, the intervals are too narrow"
    group, rows = "", "successive rows"
    if record.schema.has_tasks:
        group, rows = f", {record.schema.task_column}", "a task's successive rows"
    if record.likelihood.is_conjugate:
        remedy += f": add ar({name or 'time'}{group}) to the formula"
    fault = f"The residuals of {rows} are correlated, by {correlation:.2f} in {order}. {remedy}."
    test = ResidualTest("correlation in time", correlation, 0.0, min(p * len(each), 1.0), fault)
    return _judged(test, correlation > _NOTABLE_CORRELATION)


def residual_tests(record: Record, found: Residuals) -> tuple[ResidualTest, ...]:
    """Make each test that suits the target. One bit a row has no scatter or tails to be wrong."""
    if len(found.z) < LEAST_ROWS:
        return ()
    tests = [_zeros(found)] if counts_something(record.likelihood) else []
    if not (record.schema.target.is_binary or record.schema.target.categories):
        tests += [_scatter(record, found), _spread(record, found)]
        tests += [_skew(record, found), _tails(record, found)]
    design = found.rows.design
    if design.sample_weight is None and design.times is None:
        tests.append(_in_time(record, found))
    return tuple(tests)


def with_residual_tests(record: Record, table: Table | None) -> Record:
    """Return the record with its residuals' tests, if it lacks them and they can be made."""
    if not record.residual_tests:
        with suppress(InputError):
            tests = residual_tests(record, residuals_of(record, table))
            return replace(record, residual_tests=tests)
    return record
