"""A formula with no bar has one task, so every mixed model comes to the same regression."""

from dataclasses import fields
from typing import Any

from taskgrove._core import InputError, listing
from taskgrove.models._priors import WIDE, closed_form, field_of, is_zero
from taskgrove.models._zoo import AnyModel, Pooled, changed, is_built_in, traits_of

# Nearly flat in the log, so that the noise and the t intervals are those of least squares.
REGRESSION_NOISE = closed_form("LogNormal", -1.0, 3.0)


def as_regression(model: AnyModel) -> AnyModel:
    """Return the pooled model with the same priors, and with a wide one on the intercept.

    A model that is not a mixed model of ours is left as it is, for the pairing's check to refuse.
    """
    if not (is_built_in(model) and traits_of(model).takes_block):
        return model
    kept = {each.name for each in fields(Pooled)} - {"noise_spread"}
    given: dict[str, Any] = {
        name: field_of(model, name) for name in changed(model, *(x.name for x in fields(model)))
    }
    idle = [name for name, value in given.items() if name not in kept and not is_zero(value)]
    if idle:
        raise InputError(
            f"This formula has no bar, so there are no tasks for {listing(idle)} to be about. "
            "Leave that out, or add a term such as (1 | group)."
        )
    return Pooled(**{"root_scale": WIDE} | {name: given[name] for name in kept & given.keys()})
