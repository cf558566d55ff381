"""How a task's inputs change along an edge: the Gaussian kernel, and the mutation kernel.

A continuous column has a mean at each node, which moves by N(0, t) along an edge of length t, in
that column's own unit. A discrete column has a favoured level, which is kept with probability
e^-t, and otherwise drawn anew from the column's shares q. Both are summed out, from the leaves up.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Array, Float, jax, jnp


class Belief(NamedTuple):
    """The likelihood of the inputs under a node, as a function of that node's state."""

    mean: Float[Array | np.ndarray, "... C"]
    variance: Float[Array | np.ndarray, "... C"]
    levels: Float[Array | np.ndarray, "... G L"]  # scaled so that their mean under q is 1


class Inputs(NamedTuple):
    leaves: Belief
    shares: Float[Array | np.ndarray, "G L"]  # q, padded with zeros


def pair_log_likelihood(left: Belief, right: Belief, shares: Array, path: Array) -> Array:
    """What two subtrees gain by being joined through paths of these lengths."""
    path = path[..., None]
    variance = left.variance + right.variance + path
    gaussian = -(jnp.log(variance) + jnp.square(left.mean - right.mean) / variance) / 2
    overlap = (shares * left.levels * right.levels).sum(-1)
    mutation = jnp.log(-jnp.expm1(-path) + jnp.exp(-path) * overlap + 1e-30)
    return gaussian.sum(-1) + mutation.sum(-1)


def join(left: Belief, right: Belief, shares: Array, lengths: tuple[Array, Array]) -> Belief:
    """The belief at the parent of two nodes."""
    a = left.variance + lengths[0]
    b = right.variance + lengths[1]
    first, second = (
        -jnp.expm1(-length) + jnp.exp(-length) * node.levels + 1e-15
        for node, length in zip((left, right), lengths, strict=True)
    )
    levels = first * second / (shares * first * second).sum(-1, keepdims=True)
    return Belief((b * left.mean + a * right.mean) / (a + b), a * b / (a + b), levels)


def log_likelihood(inputs: Inputs, merges: Float[Array, "K-1 3"]) -> Float[Array, ""]:
    """log p(X | tree), up to a constant. The means at the root have a flat prior."""
    count = len(merges) + 1
    shares = jnp.asarray(inputs.shares)
    heights = jnp.concatenate([jnp.zeros(count), merges[:, 2]])

    def merge(nodes: Belief, node: Array) -> tuple[Belief, Array]:
        children = merges[node - count, :2].astype(int)
        left, right = (jax.tree.map(lambda part, c=c: part[c], nodes) for c in children)
        a, b = heights[node] - heights[children]
        parent = join(left, right, shares, (a, b))
        nodes = jax.tree.map(lambda stack, part: stack.at[node].set(part), nodes, parent)
        return nodes, pair_log_likelihood(left, right, shares, a + b)

    nodes = jax.tree.map(lambda part: jnp.concatenate([part, part[1:]]), inputs.leaves)
    return jax.lax.scan(merge, nodes, count + jnp.arange(count - 1))[1].sum()
