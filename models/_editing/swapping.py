"""The same model under other priors: swapped, or made weaker or stronger."""

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any, TypeVar

from taskgrove._core import InputError, suggestion
from taskgrove.datasets._families import Family
from taskgrove.models._priors import InUnits, TextPrior, prior_of, specs_of, stretched
from taskgrove.models._zoo import (
    AnyModel,
    Model,
    TextModel,
    active_specs,
    name_of,
    usual_priors,
    with_fields,
)

_S = TypeVar("_S")


def with_priors(model: Any, priors: dict[str, Any]) -> AnyModel:
    """Copy a model that is a dataclass, with new values for these fields, which are checked."""
    if isinstance(model, TextModel):
        model()
    if not priors:
        return model
    title = name_of(model)
    names = [each.name for each in fields(model)]
    for name in priors.keys() - names:
        raise InputError(f"{title!r} has no field {name!r}. {suggestion(name, names)}")
    if isinstance(model, Model):  # `replace` would otherwise read each default as an attribute
        priors = {each.name: vars(model)[each.name] for each in fields(model) if each.init} | priors
    return replace(model, **priors)


def adjustable(
    model: Model, likelihood: Family, size: int, parts: Collection[str] = ()
) -> list[str]:
    """List the fields that bear on a fit, and that have a strength."""
    return [
        name
        for name, spec in active_specs(model, likelihood, parts).items()
        if spec.kind.loosen(prior_of(model, name), 1.0, size) is not None
    ]


def loosened(model: Model, names: list[str], by: float, size: int, num_tasks: float) -> Model:
    """Make these priors weaker for `by` above 1, and stronger below. There are `size` weights."""
    specs = specs_of(model)
    priors = {name: prior_of(model, name) for name in names} | usual_priors(model, size, num_tasks)
    changes = {name: specs[name].kind.loosen(priors[name], by, size) for name in names}
    return replace(model, **changes)


def in_standard_units(model: _S, target_unit: float) -> _S:
    """Divide any priors that are `in_units` by the target's sd."""
    if not isinstance(model, Model):
        return model
    changes = {
        name: stretched(value.prior, 1 / target_unit)
        for name, value in vars(model).items()
        if isinstance(value, InUnits) and not isinstance(value.prior, TextPrior)
    }
    return with_fields(model, **changes)
