"""The same priors, made weaker or stronger."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform

from taskgrove.models._base import MATRIX_FIELDS, POSITIVE_FIELDS, SPREAD_FIELDS, Model
from taskgrove.models._fields import PositivePrior, is_zero
from taskgrove.models._matrix_priors import LKJ, InverseWishart

# Within its family, a prior needs no new compilation, and can be saved.
_STRETCHES: dict[type, Callable[[Any, float], tuple]] = {
    dist.HalfNormal: lambda p, by: (p.scale * by,),
    dist.HalfCauchy: lambda p, by: (p.scale * by,),
    dist.Exponential: lambda p, by: (p.rate / by,),
    dist.Gamma: lambda p, by: (p.concentration, p.rate / by),
    dist.InverseGamma: lambda p, by: (p.concentration, p.rate * by),
    dist.LogNormal: lambda p, by: (p.loc + math.log(by), p.scale),
    dist.LogUniform: lambda p, by: (p.low * by, p.high * by),
    dist.Uniform: lambda p, by: (p.low * by, p.high * by),
    dist.Weibull: lambda p, by: (p.scale * by, p.concentration),
}


def stretched(prior: PositivePrior, by: float) -> PositivePrior:
    """The prior of a value `by` times as large."""
    if not isinstance(prior, dist.Distribution):
        return prior * by
    if type(prior) in _STRETCHES:
        return type(prior)(*map(float, _STRETCHES[type(prior)](prior, by)))
    return dist.TransformedDistribution(prior, AffineTransform(0.0, by, domain=prior.support))


def adjustable(model: Model, likelihood: str) -> list[str]:
    """The fields that bear on a fit, and that have a strength."""
    unused = ["noise", "noise_spread"] if likelihood == "logistic" else []
    if getattr(model, "covariance", None) is not None:
        unused += ["scale", "spread", "correlation"]
    return [
        name
        for name, value in ((each.name, getattr(model, each.name)) for each in fields(model))
        if name not in unused and not is_zero(value)
        if name in POSITIVE_FIELDS + SPREAD_FIELDS
        or (name in MATRIX_FIELDS and isinstance(value, LKJ | InverseWishart))
    ]


def loosened(model: Model, names: list[str], by: float, size: int) -> Model:
    """Weaker priors for `by` above 1, and stronger ones below. There are `size` weights."""

    def loosen(name: str, value: Any) -> Any:
        if isinstance(value, LKJ):
            eta = value._sized(size).eta or 1.0
            return LKJ(max(eta / by, min(eta, 1.0)))  # below 1, it would favour strong correlations
        if isinstance(value, InverseWishart):
            return replace(value, scale=stretched(value.scale, by))
        # A spread is an sd in logs already.
        return stretched(value, math.sqrt(by) if name.endswith("spread") else by)

    return replace(model, **{name: loosen(name, getattr(model, name)) for name in names})
