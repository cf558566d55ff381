"""A model's fields as the page's controls, and a control's values as a field."""

import math
from collections.abc import Callable
from dataclasses import fields
from numbers import Real
from typing import Any, NamedTuple

import numpyro.distributions as dist

from taskgrove._refitting import with_priors
from taskgrove.datasets._errors import InputError
from taskgrove.models import LKJ, Barnard, InverseWishart
from taskgrove.models._base import POSITIVE_FIELDS, SPREAD_FIELDS, Model
from taskgrove.models._fields import checked_number, is_zero
from taskgrove.models._spelling import ARGUMENTS, spelled

_MEANINGS = {
    "scale": "How far tasks differ",
    "root_scale": "The size of what they share",
    "noise": "The residual sd",
    "noise_spread": "How far each task's noise strays, in logs",
    "spread": "How far each weight's scale strays, in logs",
    "level": "The typical size of a weight",
    "level_spread": "How far each weight's level strays, in logs",
    "concentration": "Larger makes more clusters",
    "feature_concentration": "Larger gives a weight more values",
    "correlation": "Whether the weights vary together",
    "weight_correlation": "Whether a task's weights go together",
    "covariance": "One prior, in place of the scales'",
    "inputs": "Whether the features guide the tree",
    "components": "The most clusters",
}


class Parameter(NamedTuple):
    name: str
    default: float
    low: float = 0.01  # the ends of its slider, which is in logs if they are positive
    high: float = 10.0


class Family(NamedTuple):
    make: Callable[..., Any]
    parameters: tuple[Parameter, ...] = ()


def _constant(value: object) -> Family:
    return Family(lambda: value)


_SHAPE = Parameter("concentration", 2.0, 0.2, 50)
_DISTRIBUTIONS = {
    "HalfNormal": Family(dist.HalfNormal, (Parameter("scale", 1.0),)),
    "HalfCauchy": Family(dist.HalfCauchy, (Parameter("scale", 1.0),)),
    "Exponential": Family(dist.Exponential, (Parameter("rate", 1.0, 0.1, 100),)),
    "Gamma": Family(dist.Gamma, (_SHAPE, Parameter("rate", 2.0, 0.1, 100))),
    "InverseGamma": Family(dist.InverseGamma, (_SHAPE, Parameter("rate", 1.0))),
    "LogNormal": Family(dist.LogNormal, (Parameter("loc", -1.0, -5, 3), Parameter("scale", 1.0))),
}


def _families(field: str, size: int) -> dict[str, Family]:
    if field == "noise_spread":
        fixed = Family(float, (Parameter("value", 0.3, 0, 1.5),))
        return {"none": _constant(0.0), "fixed": fixed, **_DISTRIBUTIONS}
    if field in POSITIVE_FIELDS:
        return {**_DISTRIBUTIONS, "fixed": Family(float, (Parameter("value", 0.5),))}
    if field in SPREAD_FIELDS:
        return {"fixed": Family(float, (Parameter("value", 0.7, 0, 2),))}
    if field == "inputs":
        return {"none": _constant(None), "joint": _constant("joint"), "tree": _constant("tree")}
    if field == "components":
        count = Family(round, (Parameter("value", 5, 2, 40),))
        return {"none": _constant(None), "fixed": count}
    if field == "covariance":
        parameters = Parameter("df", size + 1, size, 50 * size), Parameter("scale", 1.0)
        return {"none": _constant(None), "InverseWishart": Family(InverseWishart, parameters)}
    usual = LKJ()._sized(size).eta or 1.0
    lkj = Family(lambda eta: LKJ(None if eta == usual else eta), (Parameter("eta", usual, 1, 1e4),))
    return {"LKJ": lkj, "Barnard": Family(Barnard), "none": _constant(None)}


def _reading(field: str, value: Any, size: int) -> tuple[str, list[Any]]:
    """The family of a field's value, and its parameters."""
    if value is None or (field == "noise_spread" and is_zero(value)):
        return "none", []
    if isinstance(value, str):
        return value, []
    if isinstance(value, Real):
        return "fixed", [value]
    sized = value._sized(size) if isinstance(value, LKJ | InverseWishart) else value
    return type(value).__name__, [getattr(sized, name) for name in ARGUMENTS.get(type(value), ())]


def controls(model: Model, size: int, likelihood: str) -> list[dict[str, Any]]:
    """For each field that bears on the fit: its families, and the sliders of the present one."""
    idle = ["tree"] + ["noise", "noise_spread"] * (likelihood == "logistic")
    idle += ["scale", "spread"] * (getattr(model, "covariance", None) is not None)
    idle += ["inputs"] * (getattr(model, "tree", None) is not None)
    found = []
    for name in (each.name for each in fields(model) if each.name not in idle):
        families, (family, values) = (
            _families(name, size),
            _reading(name, getattr(model, name), size),
        )
        if family not in families or any(isinstance(v, dist.Distribution) for v in values):
            family, values = spelled(getattr(model, name)), []  # it was given in Python
        parameters = families[family].parameters if values else ()
        found.append(
            {
                "field": name,
                "meaning": _MEANINGS[name],
                "family": family,
                "families": list(dict.fromkeys([*families, family])),
                "parameters": [
                    each._asdict() | {"value": float(value)}
                    for each, value in zip(parameters, values, strict=True)
                ],
            }
        )
    return found


def edited(model: Model, size: int, field: str, family: str, values: list[Any] | None) -> Model:
    """Without values, the family's defaults."""
    if field not in _MEANINGS or family not in (families := _families(field, size)):
        raise InputError(f"There is no prior {family!r} for {field!r}.")
    make, parameters = families[family]
    values = [each.default for each in parameters] if values is None else values
    for each, value in zip(parameters, values, strict=True):
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise InputError(f"The {each.name} of {field} must be a number.")
        if each.low >= 0:
            checked_number(f"The {each.name} of {field}", value, zero=each.low == 0)
    changes = {field: make(*map(float, values))}
    if field == "covariance" and changes[field] is not None:
        usual: Any = type(model)()
        changes |= {"scale": usual.scale, "spread": usual.spread}
        changes["correlation"] = vars(model)["correlation"] and usual.correlation
    return with_priors(model, changes)  # type: ignore[return-value]
