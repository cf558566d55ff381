"""The prior of a value that is some times as large."""

import math
from collections.abc import Callable
from typing import Any

from numpyro.distributions import constraints

from taskgrove._core import Array, Distribution, dist, is_distribution, jnp
from taskgrove.models._priors.values import InUnits, PositivePrior

# Within its family, a prior needs no new compilation, and can be saved.
_STRETCHES: dict[type, Callable[[Any, float], tuple]] = {
    dist.HalfNormal: lambda p, by: (p.scale * by,),
    dist.HalfCauchy: lambda p, by: (p.scale * by,),
    dist.Exponential: lambda p, by: (p.rate / by,),
    dist.Gamma: lambda p, by: (p.concentration, p.rate / by),
    dist.InverseGamma: lambda p, by: (p.concentration, p.rate * by),
    dist.LogNormal: lambda p, by: (p.loc + math.log(by), p.scale),
    dist.LogUniform: lambda p, by: (p.low * by, p.high * by),
    dist.Pareto: lambda p, by: (p.scale * by, p.alpha),
    dist.Uniform: lambda p, by: (p.low * by, p.high * by),
    dist.Weibull: lambda p, by: (p.scale * by, p.concentration),
}


class Stretched(dist.Distribution):
    """NumPyro's own transformed distribution would unwrap a folded one, and lose its density."""

    arg_constraints = {"by": constraints.positive}  # noqa: RUF012
    pytree_data_fields = ("base_dist", "by")

    def __init__(self, base_dist: Distribution, by: float) -> None:
        self.base_dist = base_dist
        self.by = by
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


def stretched(prior: PositivePrior | InUnits, by: float) -> Any:
    """The prior of a value `by` times as large."""
    if isinstance(prior, InUnits):
        return InUnits(stretched(prior.prior, by))
    if not is_distribution(prior):
        return prior * by
    if type(prior) in _STRETCHES:
        return type(prior)(*map(float, _STRETCHES[type(prior)](prior, by)))
    return Stretched(prior, by)
