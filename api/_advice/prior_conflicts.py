"""Priors that a user set, and that cannot be what was meant."""

import numpy as np

from taskgrove._advice.fit_warnings import Census
from taskgrove._core import listing, quoted
from taskgrove._state import Record
from taskgrove.datasets._series import PART
from taskgrove.models._editing import in_standard_units, in_words
from taskgrove.models._priors import (
    CORRELATION_PRIOR,
    InUnits,
    Spec,
    field_of,
    is_zero,
    quantiles,
    specs_of,
)
from taskgrove.models._zoo import Model, active_specs, changed, given_tree, replaced_fields

_PARTS = {"shared": "shared weights", "curves": "curves", "groupings": "groupings"}
_LARGEST_NOISE = 1.5  # the target's own sd is 1
_LARGEST_SCALE = 5.0
_NOISE_RATIO = 3.0  # between the noise and the residuals' sd
_LEAST_SPARE_ROWS = 20  # beyond one for each weight, for the residuals to show the noise
_SCALE_RATIO = 10.0  # between a weight's own scale and what the prior allows


def prior_warnings(model: Model, record: Record, census: Census | None) -> list[str]:
    found = []
    is_standardised = not isinstance(field_of(model, "noise"), InUnits)
    if is_standardised and changed(model, "noise") and "noise" in record.posterior.hyperparameters:
        is_whole = record.likelihood.is_conjugate and not record.schema.target.extras.se
        found += _on_noise(record, census if is_whole else None)
    straying = [name for name, spec in specs_of(model).items() if spec.strays_by]
    for field in changed(model, *straying):
        found += _on_a_scale(model, field, record)
    return found


def _on_noise(record: Record, census: Census | None) -> list[str]:
    noise = float(record.posterior.hyperparameters["noise"])
    unit = record.scaling.target_unit
    evidence = "that is more than the target varies at all" if noise > _LARGEST_NOISE else None
    if census is not None:
        weights = record.mean_weights
        rows = census.rows.sum()
        squares = census.residual_sums(weights)[1].sum()
        spare = rows - np.minimum(census.rows, weights.shape[1]).sum()
        assumed = census.rows @ np.atleast_2d(record.posterior.noise**2).mean(0)[:-1] / rows
        too_small = squares / rows > _NOISE_RATIO**2 * assumed
        too_large = spare >= _LEAST_SPARE_ROWS and _NOISE_RATIO**2 * squares / spare < assumed
        if too_small or too_large:
            evidence = f"the residuals' is about {unit * np.sqrt(squares / rows):.3g}"
    if evidence is None:
        return []
    return [
        f"The prior holds the noise at {noise:.3g}, and priors are in standardised units: this "
        f"means an sd of {noise * unit:.3g} in {quoted(record.schema.target.name)}, but "
        f"{evidence}. For a prior in the table's units, wrap it in taskgrove.in_units, or divide "
        f"it by the target's sd, {unit:.4g}."
    ]


def _on_a_scale(model: Model, field: str, record: Record) -> list[str]:
    spec = specs_of(model)[field]
    meaning = spec.meaning
    spread = str(spec.strays_by)
    standardised = in_standard_units(model, record.scaling.target_unit)
    least, most = quantiles(field_of(standardised, field), np.array([0.01, 0.99]))
    if least > _LARGEST_SCALE and not isinstance(field_of(model, field), InUnits):
        return [
            f"The prior holds {meaning} ({field}) at {least:.3g} or more. Priors are in "
            "standardised units, where that is seldom above 1. If it was meant in the table's "
            "units, wrap it in taskgrove.in_units, or divide it by the target's sd, "
            f"{record.scaling.target_unit:.4g}."
        ]
    if not field_of(model, spread):
        return []
    own = record.posterior.hyperparameters[f"{field}s"]
    overruled = own > _SCALE_RATIO * most
    # A few weights that hardly vary are what the spread is for.
    if np.median(own) < least / _SCALE_RATIO:
        overruled |= own < least / _SCALE_RATIO
    if not overruled.any():
        return []
    names = listing(np.array(record.schema.varying_names)[overruled].tolist(), 3)
    values = listing([float(f"{value:.2g}") for value in own[overruled]], 3)
    allowed = f"at {least:.2g}" if least == most else f"between {least:.2g} and {most:.2g}"
    return [
        f"The data overruled the prior on {meaning} ({field}), which put it {allowed}: for {names} "
        f"it came to {values}, in standardised units. Each weight may stray from {field} by "
        f"{spread}. To hold them all to it, set {spread}=0."
    ]


def idle_prior_warnings(model: Model, record: Record) -> list[str]:
    """Priors that were set, and that this table gives nothing to do."""
    specs = specs_of(model)
    active = active_specs(model, record.likelihood, record.parts)
    used = {*active, *replaced_fields(model)}
    idle = [name for name in specs if name not in used]
    if record.schema.correlated_size == 1:
        idle += [name for name, spec in specs.items() if spec.kind is CORRELATION_PRIOR]
    if len(record.schema.tasks) < 3 and given_tree(model) is None:
        idle += ["inputs"] * ("inputs" in specs)
    # To turn off what is not there is no mistake.
    return [
        f"The prior on {in_words(model, name)} does nothing here: {_why_idle(specs[name], record)}."
        for name in changed(model, *idle)
        if not is_zero(field_of(model, name))
    ]


def _why_idle(spec: Spec, record: Record) -> str:
    if spec.kind is CORRELATION_PRIOR:
        return "no two weights that vary by task are in one bar"
    if spec.kind.control == "inputs":
        return "there is no tree to learn among so few tasks"
    if spec.part == PART:
        return "the formula has no ar()"
    lacking = _PARTS.get(spec.part or "")
    if lacking is not None:
        return f"the table has no {lacking}"
    return f"the likelihood {record.likelihood.name!r} has no such parameter"
