"""What a fit's priors mean in the table's own units."""

import numpy as np

from taskgrove._core import quoted, written_out
from taskgrove._state import Record
from taskgrove.inference._base import PaperEM
from taskgrove.inference._mstep import quantiles
from taskgrove.inference._runtime import numerics
from taskgrove.models._editing import in_standard_units
from taskgrove.models._priors import prior_of, text_priors
from taskgrove.models._zoo import Model, active_specs, zoo_name


def priors_in_units(record: Record) -> dict[str, str]:
    """By field, for those that have units."""
    model = record.model
    if not isinstance(model, Model) or not zoo_name(model) or isinstance(record.method, PaperEM):
        return {}
    unit = record.scaling.target_unit
    likelihood = record.likelihood
    target = record.unit or quoted(record.schema.target.name)
    standardised = in_standard_units(model, unit)
    found = {}
    for name, spec in active_specs(model, likelihood, record.schema.parts).items():
        if spec.units is None or name in text_priors(model):
            continue
        with numerics():
            lower, upper = unit * quantiles(prior_of(standardised, name), np.array([0.05, 0.95]))
        size = f"fixed at {written_out(upper)}"
        if lower < upper:
            size = f"likely from {written_out(lower, 2)} to {written_out(upper, 2)}"
        found[name] = f"{size} in {target}{spec.units}"
    return found
