"""A table's scaling, from its rows. A row counts as often as its weight and its trials say."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from taskgrove._core import InputError
from taskgrove.datasets._encoding.design import Rows, rows_by_task
from taskgrove.datasets._encoding.scaling import Scaling
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.target import Target
from taskgrove.datasets._encoding.working import pilot_sample
from taskgrove.datasets._families import AMOUNTS, COUNTS, HEAVY_TAILED
from taskgrove.datasets._terms import Smooth, Training

_WILD = 0.025  # the share at each end of a heavy-tailed target that does not set its scale
Scale = tuple[float, float]  # a centre and a unit


def _mean(values: np.ndarray, weights: np.ndarray | None) -> float:
    return values.sum() / len(values) if weights is None else np.average(values, weights=weights)


def _centre_and_unit(values: np.ndarray, weights: np.ndarray | None) -> Scale:
    values = np.ascontiguousarray(values)  # a column is read several times
    low = float(values.min())
    high = float(values.max())
    size = max(abs(low), abs(high)) or 1.0
    if high - low <= 4 * math.ulp(size):
        return low, size
    shrunk = values / size  # so that no square overflows
    mean = _mean(shrunk, weights)
    # A rare level has a tiny sd, which would license a huge effect. Half the range is the sd of
    # an even split.
    if values[0] in (low, high) and not np.count_nonzero((low < values) & (values < high)):
        return size * mean, (high - low) / 2
    shrunk -= mean
    return size * mean, size * math.sqrt(_mean(np.square(shrunk, out=shrunk), weights))


def counted(rows: Rows) -> Rows:
    """Without those that stand for no observation."""
    weights = rows.multiplicity
    return rows if weights is None or weights.all() else rows.take(weights > 0)


def nothing_counts(target: Target) -> InputError:
    roles = [role for role in ("sample_weight", "trials") if role in target.extras.columns]
    return InputError(f"Every row's {' or '.join(roles)} is zero: nothing to learn.")


def target_columns(rows: Rows, target: Target) -> dict[str, np.ndarray]:
    """The values whose centres and units `with_target_scale` needs."""
    if target.kind == HEAVY_TAILED:
        ends = np.quantile(
            rows.net, [_WILD, 1 - _WILD], method="inverted_cdf", weights=rows.multiplicity
        )
        return {"net": np.clip(rows.net, *ends) if ends[0] < ends[1] else rows.net}
    if target.is_continuous:
        return {"net": rows.net} | ({} if rows.se is None else {"precision": rows.se**-2.0})
    offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
    if target.family.has_log_link:
        has_zeros = target.kind in (COUNTS, AMOUNTS)
        return {"count" if has_zeros else "amount": rows.y, "exposure": np.exp(offset)}
    return {"offset": offset}


def with_target_scale(scaling: Scaling, scales: Mapping[str, Scale]) -> Scaling:
    """Centre a log link at the log of the mean rate, so that the default priors hold. Log odds
    keep their zero."""
    if "net" in scales:
        centre, unit = map(float, scales["net"])
        sampling = 1 / scales["precision"][0] / unit**2 if "precision" in scales else 0.0
        return scaling._replace(
            target_centre=centre, target_unit=unit, sampling_variance=float(sampling)
        )
    if "offset" in scales:
        return scaling._replace(target_centre=0.0 - float(scales["offset"][0]))
    is_count = "count" in scales
    mean = scales["count" if is_count else "amount"][0] or 1.0
    return scaling._replace(
        target_centre=float(np.log(mean / scales["exposure"][0])),
        sampling_variance=float(np.log1p(1 / mean)) if is_count else 0.0,
    )


def at_own_zero(scaling: Scaling, schema: Schema) -> Scaling:
    """Leave the predictor uncentred if no fixed effect can give its centre back.

    A continuous target's unit is then its root mean square, since that much may be left to explain.
    """
    if schema.coding.fixed.has_constant:
        return scaling
    if not schema.target.is_continuous:
        return scaling._replace(target_centre=0.0)
    unit = float(np.hypot(scaling.target_unit, scaling.target_centre))
    sampling = scaling.sampling_variance * (scaling.target_unit / unit) ** 2
    return scaling._replace(target_centre=0.0, target_unit=unit, sampling_variance=sampling)


def _target_scales(rows: Rows, target: Target) -> dict[str, Scale]:
    columns = target_columns(rows, target)
    return {name: _centre_and_unit(values, rows.multiplicity) for name, values in columns.items()}


def _learned_smooths(rows: Rows, schema: Schema, scaling: Scaling) -> tuple[Smooth, ...]:
    asked = schema.structure.smooths
    if not asked:
        return ()
    scales = {name: scaling.scale_at(span[0]) for name, span in schema.column_places().items()}
    sample = partial(pilot_sample, rows, schema, scaling)
    training = Training(schema.numbers(rows), rows.multiplicity, scales, sample)
    learned: list[Smooth] = []
    for kind in dict.fromkeys(type(term) for term in asked):
        learned += kind.learned([term for term in asked if type(term) is kind], training)
    return tuple(sorted(learned, key=asked.index))


def _with_level_bases(scaling: Scaling, rows: Rows, schema: Schema) -> Scaling:
    sloped = [each for each in schema.structure.groupings if each.covariates]
    if not sloped:
        return scaling
    weights = np.ones(len(rows)) if rows.multiplicity is None else rows.multiplicity
    numbers = schema.numbers(rows)
    bases = {each.name: each.basis_for(numbers, weights) for each in sloped}
    means = {
        each.name: np.average(each.columns(numbers, len(rows)), 0, weights) @ bases[each.name]
        for each in sloped
    }
    return scaling._replace(level_bases=bases, level_means=means)


def with_term_bases(scaling: Scaling, labelled: Rows, schema: Schema) -> Scaling:
    """Add the bases of the curves and of the groupings' slopes."""
    rows = counted(labelled)
    scaling = scaling._replace(smooths=_learned_smooths(rows, schema, scaling))
    return _with_level_bases(scaling, rows, schema)


def scaling_of(labelled: Rows, schema: Schema) -> Scaling:
    """Find the centres and the units of the features and of the target."""
    target = schema.target
    rows = counted(labelled)
    if not len(rows):
        raise nothing_counts(target)
    weights = rows.multiplicity
    scales = [_centre_and_unit(column, weights) for column in rows.X.T]
    centre, unit = np.reshape(scales, (-1, 2)).T
    scaling = Scaling(centre, unit, 0.0, 1.0)
    if target.outcomes and target.is_continuous:
        each = zip(schema.tasks, rows_by_task(rows.task, len(schema.tasks)), strict=True)
        own = {task: _target_scales(rows.take(at), target)["net"] for task, at in each if len(at)}
        return scaling._replace(by_outcome={k: (float(c), float(u)) for k, (c, u) in own.items()})
    if target.ratings is not None:
        counts = np.bincount(rows.y.astype(int) - target.first_rank, weights, len(target.ratings))
        scaling = scaling._replace(rating_shares=tuple((counts / counts.sum()).tolist()))
    return at_own_zero(with_target_scale(scaling, _target_scales(rows, target)), schema)
