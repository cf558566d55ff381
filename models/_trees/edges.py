"""A tree as arrays, which is how compiled code sees it."""

from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Array, EitherArray, Float, Int, jnp, namespace


class Edges(NamedTuple):
    """Node i hangs from node `parents[i]` by an edge of `lengths[i]`.

    The K leaves come first, and every child comes before its parent. The root is the last node,
    and has no entry. A node may have any number of children, and a length may be zero.
    """

    parents: Int[Array | np.ndarray, "... E"]
    lengths: Float[Array | np.ndarray, "... E"]


def stacked(trees: list[Edges]) -> Edges:
    return Edges(*map(np.stack, zip(*trees, strict=True)))


def unstacked(trees: Edges) -> list[Edges]:
    return [Edges(*tree) for tree in zip(*trees, strict=True)]


def star(leaves: int, length: float = 1.0) -> Edges:
    """The tree in which every leaf hangs from the root."""
    return Edges(np.full(leaves, leaves), np.full(leaves, length))


def from_merges(merges: Float[Array | np.ndarray, "K-1 3"]) -> Edges:
    """The edges of a binary tree whose row i is (left, right, height) for node K + i."""
    leaves = len(merges) + 1
    children = merges[:, :2].astype(int).ravel()
    above = jnp.repeat(leaves + jnp.arange(leaves - 1), 2)
    parents = jnp.zeros_like(above).at[children].set(above)
    heights = jnp.concatenate([jnp.zeros(leaves), merges[:, 2]])
    return Edges(parents, heights[parents] - heights[:-1])


def descend(edges: Edges, root: Float[Array, " D"], steps: Float[Array, "E D"]) -> Array:
    """Every node's value, when each edge adds its step to its parent's value."""
    parents = jnp.asarray(edges.parents)
    values = jnp.concatenate([steps, jnp.zeros_like(root)[None]])
    above = jnp.append(parents, len(parents))
    # Pointer doubling: log2(E) vector operations in place of a loop over the edges.
    for _ in range(max(len(parents) - 1, 0).bit_length()):
        values = values + values[above]
        above = above[above]
    return values + root


def step_sds(lengths: Array | np.ndarray) -> Array:
    """The square roots of edges' lengths, with a gradient of 0, and not NaN, at a length of 0."""
    return jnp.where(lengths > 0, jnp.sqrt(jnp.where(lengths > 0, lengths, 1)), 0)


def with_variances(edges: Edges, on_tree: Any, own: Any, leaf_units: EitherArray) -> Edges:
    """Every edge `on_tree` times as long, and each leaf's longer by `own` times its unit.

    With λ and 1 - λ, the tree carries a share λ of how the leaves vary. That is Pagel's λ where
    each leaf's unit is its depth.
    """
    xp = namespace(leaf_units)
    inner = xp.zeros(edges.lengths.shape[-1] - len(leaf_units))
    return Edges(edges.parents, on_tree * edges.lengths + own * xp.concatenate([leaf_units, inner]))
