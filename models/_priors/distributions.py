"""The distributions that NumPyro lacks. To import this is to import JAX, so others do it late."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample
from scipy.special import gammaln, multigammaln


class Stretched(Distribution):
    """The distribution of `by` times a positive number.

    NumPyro's own transformed distribution would unwrap a folded one, and lose its density.
    """

    arg_constraints = {"by": constraints.positive}  # noqa: RUF012
    pytree_data_fields = ("base_dist", "by")

    def __init__(self, base_dist: Distribution, by: float) -> None:
        self.base_dist = base_dist
        self.by = by
        super().__init__(base_dist.batch_shape, validate_args=False)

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


def _determinant_and_precisions(matrix: Array) -> tuple[Array, Array]:
    """Return the log determinant, and the diagonal of the inverse."""
    lower = jnp.linalg.cholesky(matrix)
    identity = jnp.broadcast_to(jnp.eye(matrix.shape[-1]), matrix.shape)
    inverse = solve_triangular(lower, identity, lower=True)
    return 2 * jnp.log(lower.diagonal(axis1=-2, axis2=-1)).sum(-1), jnp.square(inverse).sum(-2)


class MarginallyUniform(Distribution):
    """p(R) ∝ det(R)^(D (D - 1) / 2 - 1) Π det(R without row and column i)^(-(D + 1) / 2)."""

    support = constraints.corr_matrix
    pytree_aux_fields = ("size",)

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(event_shape=(size, size), validate_args=False)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        normals = jax.random.normal(key, (*sample_shape, self.size + 1, self.size))
        inverse = jnp.linalg.inv(jnp.linalg.qr(normals, mode="r"))
        rows = inverse / jnp.linalg.norm(inverse, axis=-1, keepdims=True)
        return rows @ rows.mT

    @validate_sample
    def log_prob(self, value: Array) -> Array:
        # A minor's determinant is det(R) times an entry of the inverse's diagonal.
        log_determinant, precisions = _determinant_and_precisions(value)
        half = (self.size + 1) / 2
        constant = self.size * gammaln(half) - multigammaln(half, self.size)
        return constant - half * (2 * log_determinant + jnp.log(precisions).sum(-1))
