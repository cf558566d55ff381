"""R², as Nakagawa and Schielzeth (2013) define it, with Johnson's (2014) random slopes."""

import numpy as np
import pandas as pd

from taskgrove._core import InputError, warn
from taskgrove._estimates import variation_table
from taskgrove._questions.inquiry import Inquiry
from taskgrove._state import Outline, Record
from taskgrove.datasets._joint import DISPERSION
from taskgrove.datasets._tables import LocalTable
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.inference._base import variances
from taskgrove.inference._predict import dense_columns

_MOST_VALUES = 2_000_000  # rows times columns, in one chunk


def _reads_rows(record: Record) -> bool:
    """Say whether some term has columns of its own, whose moments a fit does not keep."""
    return bool(record.scaling.smooths or record.scaling.level_bases)


def _from_moments(inquiry: Inquiry) -> tuple[float, float]:
    record = inquiry.record
    population = record.population
    root = record.scaling.mixed(inquiry.root)
    constant = inquiry.root[:, INTERCEPT]
    f = root @ population.coefficients
    fixed = np.square(f - constant * (constant @ f)).sum()
    terms = record.posterior.terms
    of_levels = 0.0 if terms is None else np.trace(terms.level_covariance)
    return float(fixed), float(variances(root, population.between).sum() + of_levels)


def _from_rows(inquiry: Inquiry) -> tuple[float, float]:
    population = inquiry.record.population
    frame, weights = inquiry.rows
    step = max(_MOST_VALUES // len(population.coefficients), 1)
    f, spread = np.empty((2, len(weights)))
    for rows in (slice(start, start + step) for start in range(0, len(weights), step)):
        design = inquiry.design(frame.iloc[rows])
        f[rows] = dense_columns(design) @ population.coefficients
        spread[rows] = population.spreads(design).sum(1)
    return float(weights @ np.square(f - weights @ f)), float(weights @ spread)


def _explained(inquiry: Inquiry) -> tuple[float, float]:
    """Return the fixed effects' variance over the rows, and the mean of the random effects'."""
    record = inquiry.record
    if record.outline is not None and record.outline.explained is not None:
        return record.outline.explained
    if not _reads_rows(record) and record.root is not None:
        return _from_moments(inquiry)
    if inquiry.has_rows:
        return _from_rows(inquiry)
    raise InputError("This fit was saved before taskgrove kept what R² needs. Fit it again.")


def r_squared(inquiry: Inquiry) -> pd.Series:
    """Return the share of the variance that the fixed effects explain, alone and with the rest."""
    target = inquiry.record.schema.target
    if set(target.parts) - {DISPERSION}:
        raise InputError(
            "R² is not defined here for classes, or for a target whose zeros have a part of their "
            "own. Compare such fits by fit.loo."
        )
    fixed, random = _explained(inquiry)
    record = inquiry.record
    noise = variation_table(record).loc["noise", "sd"] / record.scaling.target_unit
    total = fixed + random + noise**2
    return pd.Series(
        {"marginal": fixed / total, "conditional": (fixed + random) / total}, name="r2"
    )


def outline_of(inquiry: Inquiry) -> Outline | None:
    """Gather what a saved fit keeps in place of its rows."""
    record = inquiry.record
    if not inquiry.has_rows:
        return record.outline
    try:
        inputs = tuple(inquiry.inputs.values())
    except Exception as error:
        if isinstance(inquiry.table, LocalTable):
            raise
        # A cluster may have closed, or files have moved, and the fit is worth more than its grid.
        warn(f"The rows on Dask could not be read again, so the file has no grid: {error}")
        return None
    return Outline(inputs, _from_rows(inquiry) if _reads_rows(record) else None)
