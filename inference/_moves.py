"""Metropolis proposals for the discrete sites. Each returns the log of its Hastings factor too."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from taskgrove.models._edges import from_merges

Merges = Float[Array, "K-1 3"]


def _random_step(key: Array) -> Array:
    """A symmetric step in logs, of a random size, so that none needs tuning."""
    size, sign = jax.random.uniform(key, (2,))
    return jnp.where(sign < 0.5, -1, 1) * 3 * size**2


def regraft(key: Array, merges: Merges) -> tuple[Merges, Int[Array, " 2K-1"], Array]:
    """Prune a subtree, and hang it back at a new height: on the same lineage, which slides a node,
    or on any lineage that is there. Also returns the old number of each new node."""
    leaves, keys = len(merges) + 1, jax.random.split(key, 4)
    nodes, above_all = jnp.arange(2 * leaves - 1), 2 * leaves - 1
    parents = jnp.append(from_merges(merges).parents, above_all)
    heights = jnp.concatenate([jnp.zeros(leaves), merges[:, 2], jnp.array([jnp.inf])])

    pruned = jax.random.randint(keys[0], (), 0, 2 * leaves - 2)
    joint = parents[pruned]
    sibling = jnp.argmax((parents == joint) & (nodes != pruned))
    parents = parents.at[sibling].set(parents[joint])

    def lineages(height: Array) -> Array:
        crossing = (heights[:-1] <= height) & (height < heights[parents])
        return crossing & (nodes != pruned) & (nodes != joint)

    step = _random_step(keys[1])
    height = heights[pruned] + (heights[joint] - heights[pruned]) * jnp.exp(step)
    there, slides = lineages(height), jax.random.uniform(keys[2]) < 0.3
    target = jnp.where(slides, sibling, jax.random.categorical(keys[3], jnp.log(there)))
    choices = jnp.log(there.sum() / lineages(heights[joint]).sum())
    log_factor = step + jnp.where(slides, 0, choices)

    parents = parents.at[joint].set(parents[target]).at[target].set(joint)
    heights = heights[:-1].at[joint].set(height)
    order = jnp.concatenate([nodes[:leaves], leaves + jnp.argsort(heights[leaves:])])
    parents = jnp.append(jnp.argsort(order), above_all)[parents[order]]
    children = jnp.argsort(parents[:-1], stable=True).reshape(-1, 2)
    proposal = jnp.column_stack([children, heights[order[leaves:]]]).astype(merges.dtype)

    # Rounding can tie two heights, and then a child might not come before its parent.
    valid = there[target] & (jnp.diff(proposal[:, 2], prepend=0) > 0).all()
    return jnp.where(valid, proposal, merges), order, jnp.where(valid, log_factor, -jnp.inf)


def stretch(key: Array, merges: Merges) -> tuple[Merges, Array, Array]:
    """Multiply all the heights by one number. Also returns the log of that number."""
    step = _random_step(key) / 2
    return merges.at[:, 2].multiply(jnp.exp(step)), step, len(merges) * step


def reassign(key: Array, assignments: Int[Array, "K ..."], count: int) -> Int[Array, "K ..."]:
    """Give one assignment another atom, or now and then swap two atoms' labels in one column.
    Both are symmetric."""
    table, keys = assignments.reshape(len(assignments), -1), jax.random.split(key)
    limits = jnp.array([*table.shape, count - 1, count - 1])
    task, column, shift, label = jax.random.randint(keys[0], (4,), 0, limits)
    labels = table[:, column]
    moved = labels.at[task].set((labels[task] + 1 + shift) % count)
    swapped = labels + (labels == label) - (labels == label + 1)
    chosen = jnp.where(jax.random.uniform(keys[1]) < 0.1, swapped, moved)
    return table.at[:, column].set(chosen).reshape(assignments.shape)
