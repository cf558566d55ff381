"""A distribution that NumPyro lacks. To import this is to import JAX, so others do it late."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints


class ByFunctions(Distribution):
    """Rows of this mean, whose log density and sampler are `log_density(y)` and `draw(key, shape)`.

    Those hold traced values, so it cannot be passed into compiled code.
    """

    support = constraints.real

    def __init__(
        self, log_density: Callable[[Array], Any], draw: Callable[..., Array], mean: Array
    ) -> None:
        self._log_density = log_density
        self._draw = draw
        self._mean = mean
        super().__init__(jnp.shape(mean), validate_args=False)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._draw(key, sample_shape)

    def log_prob(self, value: Array) -> Array:
        return self._log_density(jnp.asarray(value))

    @property
    def mean(self) -> Array:
        return self._mean
