"""A model's fields as the page's controls, and a control's values as a field."""

import math
from collections.abc import Callable, Collection
from numbers import Real
from typing import Any, NamedTuple

from taskgrove._core import InputError, dist, is_distribution, whole_number
from taskgrove.datasets._families import Family
from taskgrove.models._editing import parts_of, spelled, with_priors
from taskgrove.models._priors import (
    AUTOCORRELATION,
    CORRELATION_PRIOR,
    LKJ,
    OPTIONAL_SPREAD,
    POSITIVE_OR_USUAL,
    SHARE,
    Barnard,
    InverseWishart,
    checked_number,
    field_of,
    is_zero,
    prior_of,
    sized,
    specs_of,
)
from taskgrove.models._zoo import Model, active_specs

# With many more, one fit holds the page for minutes, or uses up the memory.
_MOST_COMPONENTS = 100
_MARGIN = 0.01  # between a slider's end and a bound that may not be reached


class Parameter(NamedTuple):
    name: str
    default: float
    low: float = 0.01  # the ends of its slider, which is in logs if they are positive
    high: float = 10.0
    whole: bool = False


class Choice(NamedTuple):
    make: Callable[..., Any]
    parameters: tuple[Parameter, ...] = ()


def _constant(value: object) -> Choice:
    return Choice(lambda: value)


_SHAPE = Parameter("concentration", 2.0, 0.2, 50)
_DISTRIBUTIONS = {
    "HalfNormal": Choice(dist.HalfNormal, (Parameter("scale", 1.0),)),
    "HalfCauchy": Choice(dist.HalfCauchy, (Parameter("scale", 1.0),)),
    "Exponential": Choice(dist.Exponential, (Parameter("rate", 1.0, 0.1, 100),)),
    "Gamma": Choice(dist.Gamma, (_SHAPE, Parameter("rate", 2.0, 0.1, 100))),
    "InverseGamma": Choice(dist.InverseGamma, (_SHAPE, Parameter("rate", 1.0))),
    "Pareto": Choice(dist.Pareto, (Parameter("scale", 2.5), Parameter("alpha", 1.0, 0.2, 10))),
    "LogNormal": Choice(dist.LogNormal, (Parameter("loc", -1.0, -5, 3), Parameter("scale", 1.0))),
}


def _components(count: int) -> int:
    if count > _MOST_COMPONENTS:
        raise InputError(f"The value must be at most {_MOST_COMPONENTS}, not {count:,}.")
    return count


def _is_under_covariance(model: Model, field: str) -> bool:
    """Whether it is a correlation whose prior another field gives."""
    spec = specs_of(model)[field]
    return spec.kind is CORRELATION_PRIOR and bool(field_of(model, spec.replaced_by or ""))


def _depends_on_the_table(model: Model, field: str) -> bool:
    """Whether None leaves the field's prior to be chosen by the fit."""
    return specs_of(model)[field].kind in (
        SHARE,
        OPTIONAL_SPREAD,
        POSITIVE_OR_USUAL,
        AUTOCORRELATION,
    )


def _within(low: float, high: float) -> dict[str, Choice]:
    """Offer the priors on a number that lies strictly between these bounds."""
    inside = low + _MARGIN, high - _MARGIN
    ends = Parameter("low", inside[0], *inside), Parameter("high", inside[1], *inside)
    middle = Parameter("value", (low + high) / 2, *inside)
    return {"Uniform": Choice(dist.Uniform, ends), "fixed": Choice(float, (middle,))}


def _families(model: Model, field: str, size: int) -> dict[str, Choice]:
    control = specs_of(model)[field].kind.control
    if control == "optional spread":
        fixed = Choice(float, (Parameter("value", 0.3, 0, 1.5),))
        return {
            "default": _constant(None),
            "none": _constant(0.0),
            "fixed": fixed,
            **_DISTRIBUTIONS,
        }
    if control == "positive":
        default = {"default": _constant(None)} if _depends_on_the_table(model, field) else {}
        return {**default, **_DISTRIBUTIONS, "fixed": Choice(float, (Parameter("value", 0.5),))}
    if control == "fixed spread":
        return {"fixed": Choice(float, (Parameter("value", 0.7, 0, 2),))}
    if control == "share":
        beta = Parameter("concentration1", 1.0, 0.1, 50), Parameter("concentration0", 1.0, 0.1, 50)
        fixed = Choice(float, (Parameter("value", 0.5, 0, 1),))
        return {"default": _constant(None), "Beta": Choice(dist.Beta, beta), "fixed": fixed}
    if control == "autocorrelation":
        ends = Parameter("low", 0.0, -1, 0.99), Parameter("high", 1.0, -0.99, 1)
        beta = Parameter("concentration1", 2.0, 0.1, 50), Parameter("concentration0", 2.0, 0.1, 50)
        return {
            "default": _constant(None),
            "Uniform": Choice(dist.Uniform, ends),
            "Beta": Choice(dist.Beta, beta),
            "fixed": Choice(float, (Parameter("value", 0.5, -0.99, 0.99),)),
        }
    if control == "bounded":
        return _within(*specs_of(model)[field].kind.bounds)
    if control == "inputs":
        return {"none": _constant(None), "joint": _constant("joint"), "tree": _constant("tree")}
    if control == "count":
        count = Choice(_components, (Parameter("value", 5, 2, 40, whole=True),))
        return {"none": _constant(None), "fixed": count}
    if control == "covariance":
        parameters = Parameter("df", size + 1, size, 50 * size), Parameter("scale", 1.0)
        return {"none": _constant(None), "InverseWishart": Choice(InverseWishart, parameters)}
    if _is_under_covariance(model, field):
        # The inverse-Wishart is the prior on the correlations too. They can only be turned off.
        return {"as covariance": _constant(LKJ()), "none": _constant(None)}
    lkj = Choice(LKJ, (Parameter("eta", 1.0 + size, 1, 1e4),))
    return {
        "default": _constant(LKJ()),
        "LKJ": lkj,
        "Barnard": Choice(Barnard),
        "none": _constant(None),
    }


def _reading(model: Model, field: str, size: int) -> tuple[str, list[Any]]:
    """The family of a field's value, and its parameters."""
    value = prior_of(model, field)
    if field_of(model, field) is None and _depends_on_the_table(model, field):
        return "default", []
    if value is None or (specs_of(model)[field].kind.off_at_zero and is_zero(value)):
        return "none", []
    if _is_under_covariance(model, field):
        return "as covariance", []
    if value == LKJ():
        return "default", []
    if isinstance(value, str):
        return value, []
    if isinstance(value, Real):
        return "fixed", [value]
    prior = sized(value, size) if isinstance(value, InverseWishart) else value
    family, arguments = parts_of(prior) or (type(value).__name__, {})
    return family, list(arguments.values())


def _fits_a_box(value: Any) -> bool:
    """JSON has no infinity, and a page that is sent one can read nothing."""
    return not is_distribution(value) and math.isfinite(value)


def _control(model: Model, field: str, size: int) -> dict[str, Any]:
    families = _families(model, field, size)
    family, values = _reading(model, field, size)
    if family not in families or not all(map(_fits_a_box, values)):
        family = spelled(field_of(model, field))  # it was given in Python
        values = []
    parameters = families[family].parameters if values else ()
    return {
        "field": field,
        "meaning": specs_of(model)[field].meaning.capitalize(),
        "family": family,
        "families": list(dict.fromkeys([*families, family])),
        "parameters": [
            each._asdict() | {"value": float(value)}
            for each, value in zip(parameters, values, strict=True)
        ],
    }


def controls(
    model: Model, size: int, likelihood: Family, parts: Collection[str] = ()
) -> list[dict[str, Any]]:
    """For each field that bears on the fit: its families, and the sliders of the present one."""
    active = active_specs(model, likelihood, parts)
    return [
        _control(model, name, size)
        for name, spec in specs_of(model).items()
        if spec.kind.control and (name in active or _is_under_covariance(model, name))
    ]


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
    spec = specs_of(model).get(field)
    families = _families(model, field, size) if spec and spec.kind.control else {}
    if family not in families:
        raise InputError(f"There is no prior {family!r} for {field!r}.")
    make, parameters = families[family]
    values = [each.default for each in parameters] if values is None else values
    prior = make(*(_checked(each, value) for each, value in zip(parameters, values, strict=True)))
    changes = {field: prior}
    if isinstance(prior, InverseWishart):
        sized(prior, size)  # refuses too few degrees of freedom
        usual: Any = type(model)()
        changes |= {"scale": usual.scale, "spread": usual.spread}
        changes["correlation"] = field_of(model, "correlation") and usual.correlation
    return with_priors(model, changes)  # type: ignore[return-value]
