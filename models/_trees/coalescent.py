"""Kingman's coalescent, as a NumPyro distribution over binary trees."""

from typing import Any

import numpy as np
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from taskgrove._core import Array, Float, jax, jnp, whole_number


class _Merges(constraints.ParameterFreeConstraint):
    """Every node but the root is merged once, after it is made, and heights never fall."""

    event_dim = 2
    is_discrete = True  # so that no sampler tries to move a tree by its gradient

    def __call__(self, merges: Array) -> Array:
        steps = merges.shape[-2]
        children = merges[..., :2]
        used = jnp.sort(children.reshape(*merges.shape[:-2], 2 * steps))
        return (
            (used == jnp.arange(2 * steps)).all(-1)
            & (children.max(-1) <= steps + jnp.arange(steps)).all(-1)
            & (jnp.diff(merges[..., 2], prepend=0) >= 0).all(-1)
        )

    def feasible_like(self, prototype: Array) -> Array:
        steps = prototype.shape[-2]
        merges = ladder(np.arange(1, steps + 1) / steps)
        return jnp.broadcast_to(merges, prototype.shape)


def ladder(heights: Float[np.ndarray, " K-1"]) -> Float[np.ndarray, "K-1 3"]:
    """The tree that takes in the leaves one by one, at these heights."""
    steps = np.arange(len(heights))
    return np.column_stack([np.where(steps, len(heights) + steps, 0), steps + 1, heights])


class Coalescent(Distribution):
    """Kingman's coalescent, as a NumPyro distribution over binary trees.

    With n lineages left, a uniform pair merges after an Exponential(n (n - 1) / 2) wait.

    A value has shape (leaves - 1, 3). Its row i is (left, right, height), and makes node `leaves +
    i`, as in SciPy's linkage matrices. `Tree.from_merges` gives it labels.

    Args:
        leaves: How many leaves a tree has, which is at least 2.
        validate_args: Whether `log_prob` checks that a value is a tree. The default is NumPyro's.
    """

    support = _Merges()
    pytree_aux_fields = ("leaves",)

    def __init__(self, leaves: int, *, validate_args: bool | None = None) -> None:
        self.leaves = whole_number(leaves, "leaves", 2)
        super().__init__(event_shape=(self.leaves - 1, 3), validate_args=validate_args)

    @property
    def _rates(self) -> np.ndarray:
        lineages = np.arange(self.leaves, 1, -1)
        return lineages * (lineages - 1) / 2

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw trees.

        Args:
            key: A JAX random key.
            sample_shape: The shape of the batch of trees. The default is one tree.

        Returns:
            Their merges, of shape `(*sample_shape, leaves - 1, 3)`.
        """
        keys = jax.random.split(key, int(np.prod(sample_shape)))
        return jax.vmap(self._sample_one)(keys).reshape(*sample_shape, *self.event_shape)

    def _sample_one(self, key: Array) -> Array:
        keys = jax.random.split(key, 3)
        lineages = jnp.arange(self.leaves, 1, -1)
        first = jax.random.randint(keys[0], lineages.shape, 0, lineages)
        second = (first + jax.random.randint(keys[1], lineages.shape, 1, lineages)) % lineages

        def merge(nodes: Array, row: Any) -> tuple[Array, Array]:
            # The n live lineages fill the first n slots.
            n, i, j = row
            pair = jnp.sort(jnp.stack([nodes[i], nodes[j]]))
            nodes = nodes.at[i].set(2 * self.leaves - n)
            return nodes.at[j].set(nodes[n - 1]), pair

        _, pairs = jax.lax.scan(merge, jnp.arange(self.leaves), (lineages, first, second))
        heights = jnp.cumsum(jax.random.exponential(keys[2], lineages.shape) / self._rates)
        return jnp.column_stack([pairs, heights])

    @validate_sample
    def log_prob(self, value: Array) -> Array:
        """The log density of trees' pairings and heights.

        Args:
            value: Their merges, of shape `(..., leaves - 1, 3)`.

        Returns:
            One number for each tree.
        """
        # Each wait's rate cancels against the uniform choice among as many pairs.
        return -(jnp.diff(value[..., 2], prepend=0) * self._rates).sum(-1)
