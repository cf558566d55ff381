"""Any table's rows as a linear mixed model can read them, for the pilot that chooses bases."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from taskgrove.datasets._bases import Sample
from taskgrove.datasets._encoding.design import Rows
from taskgrove.datasets._encoding.scaling import Scaling
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.target import Target
from taskgrove.datasets._families import AMOUNTS, COUNTS, HEAVY_TAILED, RATINGS
from taskgrove.datasets._terms import INTERCEPT

_MOST_ROWS = 50_000  # that the pilot reads
_FLOOR = 0.1  # of the mean, which is added to amounts that may be zero
_MOST_SLOPES = 7  # that vary by task in the pilot


def _response(rows: Rows, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Return the working response z, and each row's precision up to a constant.

    A count or a share is pulled towards its mean before its log or logit is taken. Its precision
    levels off, since large counts scatter more than their likelihood says.
    """
    weights = rows.row_weights
    if target.outcomes and target.is_continuous:
        counts = np.maximum(np.bincount(rows.task), 1)
        apart = rows.net - (np.bincount(rows.task, rows.net) / counts)[rows.task]
        sds = np.sqrt(np.bincount(rows.task, apart**2) / counts)
        return apart / np.where(sds > 0, sds, 1)[rows.task], weights
    if target.is_continuous:
        se = np.ones(len(rows)) if rows.se is None else rows.se / np.median(rows.se)
        return rows.net, weights / (1 + se**2)
    if target.kind == RATINGS or target.categories is not None:
        return rows.y, weights
    if target.kind == COUNTS:
        exposure = np.ones(len(rows)) if rows.offset is None else np.exp(rows.offset)
        expected = exposure * (rows.y.sum() or 1.0) / exposure.sum()
        floor = np.clip(1 / expected.mean(), 0.01, 1.0)
        return np.log(rows.y / expected + floor), weights * expected / (1 + expected)
    if target.kind == AMOUNTS:
        return np.log(rows.y / (rows.y.mean() or 1.0) + _FLOOR), weights
    if not target.family.is_discrete:
        return np.asarray(target.family.first_guess(rows.y)), weights
    trials = np.ones(len(rows)) if rows.trials is None else rows.trials
    mean = (rows.y.sum() + 0.5) / (trials.sum() + 1)
    z = logit(0.9 * rows.y / trials + 0.1 * mean)
    return z, weights * trials / (1 + trials * mean * (1 - mean))


def without_copies(rows: Rows) -> Rows:
    """Merge the rows that are copies, and make the weights relative, unless the repeats are draws.

    A row's repeats, or its weight, would pass for evidence that its noise is a pattern. They are
    draws where the target has few values, and some rows that are otherwise alike differ in it.
    """
    parts = rows.task, rows.X, rows.levels, rows.covariates, rows.offset, rows.times
    columns = np.column_stack([each for each in parts if each is not None])
    hashes = pd.util.hash_array(columns.ravel()).reshape(columns.shape)
    multiples = pd.util.hash_array(1 + np.arange(columns.shape[1])) | np.uint64(1)
    cells = hashes @ multiples
    codes, distinct = pd.factorize(cells ^ pd.util.hash_array(rows.y))
    if rows.sample_weight is None and len(distinct) == len(rows):
        return rows
    if 2 * len(np.unique(rows.y)) < len(distinct) and len(pd.unique(cells)) < len(distinct):
        return rows
    weights = np.bincount(codes, rows.row_weights)
    firsts = np.unique(codes, return_index=True)[1]
    return replace(rows.take(firsts), sample_weight=weights / weights.mean())


def pilot_sample(rows: Rows, schema: Schema, scaling: Scaling) -> Sample:
    if len(rows) > _MOST_ROWS:
        chosen = np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False)
        rows = rows.take(np.sort(chosen))
    rows = without_copies(rows)
    target = schema.target
    X = scaling.standard_columns(rows.X)
    _, firsts, task = np.unique(rows.task, return_index=True, return_inverse=True)
    shared = schema.layout.shared
    lines = [x for term in schema.structure.smooths if term.has_lines for x in term.variables]
    curved_first = dict.fromkeys([*schema.weight_places(lines), *range(len(X.T))])
    slopes = [j for j in curved_first if j not in shared and (X[:, j] != X[firsts, j][task]).any()]
    if rows.offset is not None and not target.is_continuous:  # z is not quite on its scale
        X = np.column_stack([X, rows.offset - rows.offset.mean()])
    z, weights = _response(rows, target)
    z = z / (np.abs(z).max() or 1.0)  # so that no square overflows
    return Sample(
        X,
        (z - z.mean()) / (z.std() or 1.0),
        weights / weights.mean() * max(rows.row_weights.mean(), 1.0),
        task,
        levels=np.zeros((len(rows), 0), int) if rows.levels is None else rows.levels,
        places={name: places[0] for name, places in schema.column_places().items()},
        varying=[INTERCEPT, *slopes[:_MOST_SLOPES]],
        is_unbounded=not target.family.is_bounded,
        has_wild_rows=target.kind == HEAVY_TAILED,
        shares=rows.row_weights / rows.row_weights.sum(),
    )
