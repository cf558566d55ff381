"""The distribution of rows under ar(). To import this is to import JAX, so others do it late."""

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, Normal, constraints

from taskgrove.datasets._series import Links


class Autoregressive(Distribution):
    """y = loc + r, where each r has the sd `scale`, and Corr(r_i, r_j) = ρ^lag within a series.

    A row's log density is given the row before it, so that they add up to that of all.
    """

    support = constraints.real
    pytree_data_fields = ("loc", "scale", "rho", "links")

    def __init__(self, loc: Array, scale: Array, rho: Array, links: Links) -> None:
        self.loc = loc
        self.scale = scale
        self.rho = rho
        self.links = Links(*map(jnp.asarray, links))
        super().__init__(jnp.shape(loc), validate_args=False)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        white = jax.random.normal(key, (*sample_shape, *self.batch_shape))
        return self.loc + self.scale * self.links.coloured(white, self.rho)

    def log_prob(self, value: Array) -> Array:
        residuals = value - self.loc
        own, earlier = self.links.multiples(self.rho)
        white = own * residuals + earlier * residuals[..., self.links.before]
        return Normal(0.0, self.scale).log_prob(white) + jnp.log(own)

    @property
    def mean(self) -> Array:
        return self.loc

    @property
    def variance(self) -> Array:
        return jnp.broadcast_to(self.scale**2, self.batch_shape)
