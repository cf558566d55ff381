"""Coordinates for the finest of the groupings that are nested in the tasks.

Given its task's weights w and the rest b of the block, each level's standard normal site u has the
precision M = I + F'P F, and the mean M⁻¹ F'(h - A w - B b). So the levels are integrated out first,
and drawn last, at a cost in proportion to their number.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from taskgrove._core import Array, Float, Int


class LevelSurrogate(NamedTuple):
    """The rows' sites, as far as they concern those levels, at a noise of 1."""

    precision: Float[Array, "L Q Q"]  # P
    ties: Float[Array, "L Q D+P+1"]  # A, B and h
    task: Int[Array, " L"]

    @classmethod
    def of(
        cls,
        level: Int[Array, " N"],
        count: int,
        columns: Float[Array, "N Q"],
        others: Float[Array, "N D+P+1"],
        precision: Float[Array, " N"],
        task: Int[Array, " N"],
    ) -> "LevelSurrogate":
        """Sum the rows by level. `others` are their other columns times p, and then their s."""

        def sums(values: Array) -> Array:
            return jax.ops.segment_sum(columns[:, :, None] * values[:, None], level, count)

        owners = jnp.zeros(count, task.dtype).at[level].set(task)
        return cls(sums(precision[:, None] * columns), sums(others), owners)


class Levels(NamedTuple):
    """The Gaussian of each level's u, given the rest."""

    lower: Float[Array, "L Q Q"]  # M's factor
    solved: Float[Array, "L Q D+P+1"]  # its inverse, times F'[A B h]
    task: Int[Array, " L"]

    @classmethod
    def of(
        cls, surrogate: LevelSurrogate, factor: Float[Array, "Q Q"], variance: Float[Array, " K"]
    ) -> "Levels":
        """Take the prior's factor F, and each task's noise variance."""
        own = variance[surrogate.task, None, None]
        precision = jnp.eye(len(factor)) + factor.T @ surrogate.precision @ factor / own
        lower = jnp.linalg.cholesky(precision)
        solved = solve_triangular(lower, factor.T @ surrogate.ties / own, lower=True)
        return cls(lower, solved, surrogate.task)

    @property
    def log_jacobian(self) -> Array:
        return -jnp.log(jnp.diagonal(self.lower, axis1=1, axis2=2)).sum()

    def explained(self, tasks: int, size: int) -> tuple[Array, Array]:
        """Return what the levels take from each task's [J C h], and from the block's [G b]."""
        of_weights, of_block = self.solved[..., :size], self.solved[..., size:]
        by_task = jax.ops.segment_sum(of_weights.mT @ self.solved, self.task, tasks)
        return by_task, jnp.einsum("lqi,lqj->ij", of_block[..., :-1], of_block)

    def draw(self, weights: Float[Array, "K D"], block: Array, noise: Array) -> Array:
        """Turn the sampler's noise into every level's u, one after another."""
        rest = jnp.broadcast_to(block, (len(self.task), len(block)))
        given = jnp.hstack([weights[self.task], rest])
        half = self.solved[..., -1:] - self.solved[..., :-1] @ given[..., None]
        return solve_triangular(
            self.lower, half + noise.reshape(half.shape), lower=True, trans=1
        ).ravel()
