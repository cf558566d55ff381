"""A model with the priors that its defaults stand for, on one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taskgrove.datasets._encoding import Schema
from taskgrove.datasets._joint import DISPERSION
from taskgrove.inference._base import NUTS, Method, PaperEM
from taskgrove.models._editing import REGRESSION_NOISE, in_standard_units
from taskgrove.models._priors import HALF_NORMAL, LKJ, WIDE, closed_form, field_of, weak_lkj
from taskgrove.models._zoo import (
    AnyModel,
    Model,
    changed,
    is_built_in,
    usual_priors,
    with_fields,
)

_MOST_SAMPLED = 16  # weights, whose correlations MCMC explores well under a weak prior
_MOST_LEVELS, _AMONG_LEVELS = 5, LKJ(2.0)
_TARGETS_SPREAD = 0.5  # several targets are seldom all explained equally well
# A chance of extra zeros, or of a class, may well be nil. Under WIDE its log odds have no mean.
_OF_CHANCES = closed_form("Pareto", 2.5, 10)


def telling_tasks(row_counts: Sequence[int], size: int) -> float:
    """How many tasks tell of the correlations. One of n rows counts as (n / (n + D))² of one."""
    rows = np.array(row_counts)
    return float(np.square(rows / (rows + size)).sum())


def has_default_correlations(model: AnyModel) -> bool:
    return field_of(model, "correlation") == LKJ() and field_of(model, "covariance") is None


def _correlates_only_levels(schema: Schema) -> bool:
    """Say whether all that is correlated is a few levels of a factor, as in (0 + phase | id).

    No correlation among their weights already means an equal one among the levels. One who writes
    such a bar asks how far they depart from that.
    """
    factors = {column.name for column in schema.columns if column.levels is not None}
    bars = zip(schema.coding.bars, schema.bar_places(), strict=True)
    correlated = [bar for bar, places in bars if len(places) > 1]
    are_levels = [
        bar.features == bar.cells or (len(bar.features) == 1 and bar.features[0] in factors)
        for bar in correlated
    ]
    return any(are_levels) and all(are_levels) and schema.correlated_size <= _MOST_LEVELS + 1


def with_usual_priors(
    model: AnyModel, method: Method, schema: Schema, row_counts: Sequence[int], learns_noise: bool
) -> AnyModel:
    """Write out a model's default priors. `learns_noise` is for each task, or beside the se."""
    if not is_built_in(model) or isinstance(method, PaperEM):
        return model
    first, *others = schema.predictors
    size = len(first.varying_names) + sum(len(x.varying_names) for x in others if x.has_tasks)
    priors: dict[str, Any] = usual_priors(
        model, size, telling_tasks(row_counts, size), schema.correlated_size
    )
    if isinstance(method, NUTS) and has_default_correlations(model) and size <= _MOST_SAMPLED:
        priors["correlation"] = weak_lkj(schema.correlated_size)  # only a mode overfits under it
    if has_default_correlations(model) and _correlates_only_levels(schema):
        priors["correlation"] = _AMONG_LEVELS
    target = schema.target
    if set(target.parts) - {DISPERSION}:
        for name in ("root_scale", "shared_scale"):
            if priors.get(name, field_of(model, name) or WIDE) == WIDE:
                priors[name] = _OF_CHANCES
    if not (schema.has_tasks or target.extras.se or changed(model, "noise")):
        priors["noise"] = REGRESSION_NOISE
    if field_of(model, "noise_spread") is None:
        priors["noise_spread"] = 0.0
        if target.outcomes and target.family.has_noise:
            priors["noise_spread"] = _TARGETS_SPREAD
        elif learns_noise and not target.extras.se:
            priors["noise_spread"] = HALF_NORMAL
    in_time = schema.structure.autoregression
    if in_time and not in_time.clock.is_whole and field_of(model, "autocorrelation") is None:
        priors["autocorrelation"] = closed_form("Uniform", 0, 1)
    return with_fields(model, **priors)


def as_run(model: AnyModel, schema: Schema, target_unit: float, learns_noise: bool) -> AnyModel:
    """In standardised units. Beside a known se there is no noise, unless it was given one or the
    rows ask for one."""
    standardised = in_standard_units(model, target_unit)
    if DISPERSION in schema.target.others:  # which takes the place of any noise
        return with_fields(standardised, noise=1.0)
    has_none = isinstance(model, Model) and not changed(model, "noise") and not learns_noise
    return (
        with_fields(standardised, noise=0.0)
        if schema.target.extras.se and has_none
        else standardised
    )
