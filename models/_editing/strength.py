"""The same priors, made weaker or stronger."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array
from numpyro.distributions import constraints

from taskgrove.models._priors.matrices import LKJ, InverseWishart
from taskgrove.models._priors.values import PositivePrior, is_zero
from taskgrove.models._zoo.base import MATRIX_FIELDS, POSITIVE_FIELDS, SPREAD_FIELDS, Model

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


class Stretched(dist.Distribution):
    """NumPyro's own transformed distribution would unwrap a folded one, and lose its density."""

    arg_constraints = {"by": constraints.positive}  # noqa: RUF012
    pytree_data_fields = ("base_dist", "by")

    def __init__(self, base_dist: dist.Distribution, by: float) -> None:
        self.base_dist, self.by = base_dist, by
        super().__init__(validate_args=False)

    @property
    def support(self) -> Any:
        base = self.base_dist.support
        if hasattr(base, "upper_bound"):
            return constraints.interval(self.by * base.lower_bound, self.by * base.upper_bound)
        return constraints.greater_than(self.by * base.lower_bound)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.by * self.base_dist.sample(key, sample_shape)

    def log_prob(self, value: Array) -> Array:
        return self.base_dist.log_prob(value / self.by) - jnp.log(self.by)


def stretched(prior: PositivePrior, by: float) -> PositivePrior:
    """The prior of a value `by` times as large."""
    if not isinstance(prior, dist.Distribution):
        return prior * by
    if type(prior) in _STRETCHES:
        return type(prior)(*map(float, _STRETCHES[type(prior)](prior, by)))
    return Stretched(prior, by)


def adjustable(model: Model, likelihood: str) -> list[str]:
    """The fields that bear on a fit, and that have a strength."""
    unused = model._idle_fields(likelihood)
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
