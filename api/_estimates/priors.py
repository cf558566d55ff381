"""What a fit's priors mean in the table's own units."""

import numpy as np
from scipy.special import betaincinv

from taskgrove._core import quoted, written_out
from taskgrove._state import Record
from taskgrove.inference._base import PaperEM
from taskgrove.models._editing import in_standard_units
from taskgrove.models._priors import LKJ, field_of, prior_of, quantiles, specs_of, text_priors
from taskgrove.models._zoo import Model, active_specs, is_built_in

_WITHOUT_TASKS = {
    "root_scale": "the size of the intercept",
    "shared_scale": "the size of an effect",
}


def meaning_of(record: Record, field: str) -> str:
    """Say in a reader's words what one of the model's fields is about, in this fit."""
    meaning = specs_of(record.model)[field].meaning
    return meaning if record.schema.has_tasks else _WITHOUT_TASKS.get(field, meaning)


def _on_correlations(model: Model, record: Record) -> str | None:
    """Under LKJ(η) for D weights, each (r + 1) / 2 is Beta(a, a), for a = η - 1 + D/2."""
    prior = field_of(model, "correlation")
    size = record.schema.correlated_size
    if not isinstance(prior, LKJ) or prior.eta is None or size < 2:
        return None
    shape = prior.eta - 1 + size / 2
    reach = 2 * betaincinv(shape, shape, 0.95) - 1
    return f"likely from {-reach:.2f} to {reach:.2f} for each correlation"


def priors_in_units(record: Record) -> dict[str, str]:
    """By field, for those that have units, and for the correlations."""
    model = record.fitted_priors
    if not is_built_in(model) or isinstance(record.method, PaperEM):
        return {}
    unit = record.scaling.target_unit
    likelihood = record.likelihood
    target = record.unit or quoted(record.schema.target.name)
    standardised = in_standard_units(model, unit)
    found = {}
    for name, spec in active_specs(model, likelihood, record.parts).items():
        if name == "correlation" and (words := _on_correlations(model, record)):
            found[name] = words
        if spec.units is None or name in text_priors(model):
            continue
        lower, upper = unit * quantiles(prior_of(standardised, name), np.array([0.05, 0.95]))
        size = f"fixed at {written_out(upper)}"
        if lower < upper:
            size = f"likely from {written_out(lower, 2)} to {written_out(upper, 2)}"
        found[name] = f"{size} in {target}{spec.units}"
    return found
