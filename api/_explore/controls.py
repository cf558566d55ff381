"""A model's fields as the page's controls, and a control's values as a field."""

import math
from collections.abc import Callable
from dataclasses import fields
from numbers import Real
from typing import Any, NamedTuple

import numpyro.distributions as dist

from taskgrove._core.errors import InputError, whole_number
from taskgrove._fit.refitting import with_priors
from taskgrove.models import LKJ, Barnard, InverseWishart
from taskgrove.models._editing.spelling import ARGUMENTS, MEANINGS, spelled
from taskgrove.models._priors.values import checked_number, is_zero
from taskgrove.models._zoo.base import POSITIVE_FIELDS, SPREAD_FIELDS, Model

# With many more, one fit holds the page for minutes, or uses up the memory.
_MOST_COMPONENTS = 100


class Parameter(NamedTuple):
    name: str
    default: float
    low: float = 0.01  # the ends of its slider, which is in logs if they are positive
    high: float = 10.0
    whole: bool = False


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


def _components(count: int) -> int:
    if count > _MOST_COMPONENTS:
        raise InputError(f"The value must be at most {_MOST_COMPONENTS}, not {count:,}.")
    return count


def _has_covariance(model: Model) -> bool:
    return getattr(model, "covariance", None) is not None


def _families(model: Model, field: str, size: int) -> dict[str, Family]:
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
        count = Family(_components, (Parameter("value", 5, 2, 40, whole=True),))
        return {"none": _constant(None), "fixed": count}
    if field == "covariance":
        parameters = Parameter("df", size + 1, size, 50 * size), Parameter("scale", 1.0)
        return {"none": _constant(None), "InverseWishart": Family(InverseWishart, parameters)}
    if field == "correlation" and _has_covariance(model):
        # The inverse-Wishart is the prior on the correlations too. They can only be turned off.
        return {"as covariance": _constant(LKJ()), "none": _constant(None)}
    usual = LKJ()._sized(size).eta or 1.0
    lkj = Family(lambda eta: LKJ(None if eta == usual else eta), (Parameter("eta", usual, 1, 1e4),))
    return {"LKJ": lkj, "Barnard": Family(Barnard), "none": _constant(None)}


def _reading(model: Model, field: str, size: int) -> tuple[str, list[Any]]:
    """The family of a field's value, and its parameters."""
    value = getattr(model, field)
    if value is None or (field == "noise_spread" and is_zero(value)):
        return "none", []
    if field == "correlation" and _has_covariance(model):
        return "as covariance", []
    if isinstance(value, str):
        return value, []
    if isinstance(value, Real):
        return "fixed", [value]
    sized = value._sized(size) if isinstance(value, LKJ | InverseWishart) else value
    return type(value).__name__, [getattr(sized, name) for name in ARGUMENTS.get(type(value), ())]


def _fits_a_box(value: Any) -> bool:
    """JSON has no infinity, and a page that is sent one can read nothing."""
    return not isinstance(value, dist.Distribution) and math.isfinite(value)


def _control(model: Model, field: str, size: int) -> dict[str, Any]:
    families = _families(model, field, size)
    family, values = _reading(model, field, size)
    if family not in families or not all(map(_fits_a_box, values)):
        family = spelled(getattr(model, field))  # it was given in Python
        values = []
    parameters = families[family].parameters if values else ()
    return {
        "field": field,
        "meaning": MEANINGS[field].capitalize(),
        "family": family,
        "families": list(dict.fromkeys([*families, family])),
        "parameters": [
            each._asdict() | {"value": float(value)}
            for each, value in zip(parameters, values, strict=True)
        ],
    }


def controls(model: Model, size: int, likelihood: str) -> list[dict[str, Any]]:
    """For each field that bears on the fit: its families, and the sliders of the present one."""
    idle = {"tree"}
    if likelihood == "logistic":
        idle |= {"noise", "noise_spread"}
    if _has_covariance(model):
        idle |= {"scale", "spread"}
    if getattr(model, "tree", None) is not None:
        idle.add("inputs")
    return [_control(model, each.name, size) for each in fields(model) if each.name not in idle]


def _number(value: Any, name: str) -> float:
    """What a box holds. A browser sends null for one that is empty, or is not a number."""
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError(f"{name} must be a number.")
    return int(value) if value == int(value) and abs(value) < 2**53 else value


def _checked(parameter: Parameter, value: Any) -> float:
    name = f"The {parameter.name}"
    value = _number(value, name)
    if parameter.whole:
        return whole_number(value, name, int(parameter.low))
    if parameter.low < 0:
        return float(value)
    return checked_number(name, value, zero=parameter.low == 0)


def training_rows(value: Any) -> float:
    """A count or a share, as `Tasks.split` takes it."""
    value = _number(value, "The value")
    if not (0 < value < 1 or (isinstance(value, int) and value >= 1)):
        raise InputError(f"The value must be a count of rows, or a share below 1, not {value}.")
    return value


def edited(model: Model, size: int, field: str, family: str, values: list[Any] | None) -> Model:
    """Without values, the family's defaults."""
    families = _families(model, field, size)
    if field not in MEANINGS or family not in families:
        raise InputError(f"There is no prior {family!r} for {field!r}.")
    make, parameters = families[family]
    values = [each.default for each in parameters] if values is None else values
    prior = make(*(_checked(each, value) for each, value in zip(parameters, values, strict=True)))
    changes = {field: prior}
    if isinstance(prior, InverseWishart):
        prior._sized(size)  # refuses too few degrees of freedom
        usual: Any = type(model)()
        changes |= {"scale": usual.scale, "spread": usual.spread}
        changes["correlation"] = vars(model)["correlation"] and usual.correlation
    return with_priors(model, changes)  # type: ignore[return-value]
