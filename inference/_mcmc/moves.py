"""Metropolis proposals for the discrete sites, each with the log of its Hastings factor.

They take uniform numbers in place of keys, because drawing inside the loop is most of its cost.
"""

from typing import NamedTuple

import jax.numpy as jnp

from taskgrove._core import Array, Float, Int
from taskgrove.models._trees import from_merges

UNIFORMS = 6  # for one proposal
_TREE_MOVES = 4  # for each task, between two steps of NUTS
_MOST_MOVES = 400

Merges = Float[Array, "K-1 3"]


class Position(NamedTuple):
    free: dict[str, Array]  # the continuous sites, unbounded
    discrete: dict[str, Array]


def _pick(uniform: Array, count: Array | int) -> Array:
    return jnp.minimum(uniform * count, count - 1).astype(int)


def _step(uniform: Array) -> Array:
    """A symmetric step, whose sizes range so widely that none needs tuning."""
    return 3 * (2 * uniform - 1) * jnp.abs(2 * uniform - 1)


def _regraft(merges: Merges, uniforms: Array) -> tuple[Merges, Int[Array, " N"], Array]:
    """Prune a subtree, and hang it back at a new height: on the same lineage, which slides a node,
    or on any lineage that is there. Also returns the old number of each new node."""
    leaves = len(merges) + 1
    nodes = jnp.arange(2 * leaves - 1)
    above_all = 2 * leaves - 1
    parents = jnp.append(from_merges(merges).parents, above_all)
    heights = jnp.concatenate([jnp.zeros(leaves), merges[:, 2], jnp.array([jnp.inf])])

    pruned = _pick(uniforms[0], 2 * leaves - 2)
    joint = parents[pruned]
    sibling = jnp.argmax((parents == joint) & (nodes != pruned))
    parents = jnp.where(nodes == sibling, parents[joint], parents)

    def lineages(height: Array) -> Array:
        crossing = (heights[:-1] <= height) & (height < heights[parents])
        return crossing & (nodes != pruned) & (nodes != joint)

    step = _step(uniforms[1])
    height = heights[pruned] + (heights[joint] - heights[pruned]) * jnp.exp(step)
    there = lineages(height)
    slides = uniforms[2] < 0.3
    anywhere = jnp.argmax(there.cumsum() > _pick(uniforms[3], there.sum()))
    density = jnp.where(slides, sibling, anywhere)
    log_factor = step + jnp.where(slides, 0, jnp.log(there.sum() / lineages(heights[joint]).sum()))

    parents = jnp.where(
        nodes == joint, parents[density], jnp.where(nodes == density, joint, parents)
    )
    heights = jnp.where(nodes == joint, height, heights[:-1])
    order = jnp.concatenate([nodes[:leaves], leaves + jnp.argsort(heights[leaves:])])
    # Sorting by their parents' heights puts the children in pairs, merge by merge.
    children = jnp.argsort(heights[parents[order[:-1]]], stable=True).reshape(-1, 2)
    proposal = jnp.column_stack([children, heights[order[leaves:]]]).astype(merges.dtype)

    # Rounding can tie two heights, and then a child might not come before its parent.
    valid = there[density] & (jnp.diff(proposal[:, 2], prepend=0) > 0).all()
    return jnp.where(valid, proposal, merges), order, jnp.where(valid, log_factor, -jnp.inf)


def _move_tree(
    free: dict[str, Array], merges: Merges, uniforms: Array, reparameterised: bool
) -> tuple[Merges, Array]:
    """Regraft, or now and then stretch all the heights by one number. Edits `free`."""
    grafted, order, log_factor = _regraft(merges, uniforms)
    stretches = uniforms[4] < 0.15
    step = _step(uniforms[1]) / 2
    if reparameterised:
        # Each node keeps its noise. The rows fix scale² × height, so a stretch moves both.
        noise = jnp.vstack([free["steps"], free["root"]])
        noise = jnp.where(stretches, noise, noise[order])
        free.update(steps=noise[:-1], root=noise[-1])
        if "scale" in free:
            free["scale"] -= stretches * step / 2
    stretched = merges * jnp.exp(step * jnp.array([0, 0, 1]))
    return jnp.where(stretches, stretched, grafted), jnp.where(
        stretches, len(merges) * step, log_factor
    )


def _move_assignments(free: dict[str, Array], assignments: Array, uniforms: Array) -> Array:
    """Give one assignment another atom, or now and then swap two neighbouring atoms in one column,
    with their sticks. Both are symmetric. Edits `free`."""
    table = assignments.reshape(len(assignments), -1)
    count = len(free["steps"])
    task = _pick(uniforms[0], len(table))
    column = _pick(uniforms[1], table.shape[1])
    label = _pick(uniforms[2], count - 1)
    swaps = uniforms[3] < 0.25
    in_column = jnp.arange(table.shape[1]) == column
    moved = jnp.where(jnp.arange(len(table))[:, None] == task, (table + 1 + label) % count, table)
    swapped = table + (table == label) - (table == label + 1)

    sticks = free["sticks"].reshape(-1, count - 1)
    places = jnp.arange(count - 1)
    traded = sticks[:, places + (places == label) - (places == label + 1)]
    # The last atom has no stick to trade, so its neighbour's takes a long step instead.
    stepped = sticks + (places == label) * 2 * _step(uniforms[4])
    changed = jnp.where(label == count - 2, stepped, traded)
    sticks = jnp.where(swaps & in_column[:, None], changed, sticks)
    free["sticks"] = sticks.reshape(free["sticks"].shape)
    table = jnp.where(in_column, jnp.where(swaps, swapped, moved), table)
    return table.reshape(assignments.shape).astype(assignments.dtype)


def _is_tree(value: Array) -> bool:
    return not jnp.issubdtype(value.dtype, jnp.integer)


def move_count(position: Position, name: str) -> int:
    value = position.discrete[name]
    if _is_tree(value):
        return min(_TREE_MOVES * (len(value) + 1), _MOST_MOVES)
    return min(value.size * len(position.free["steps"]), _MOST_MOVES)


def propose(
    position: Position, name: str, uniforms: Array, reparameterised: bool
) -> tuple[Position, Array]:
    """A move of one site. If `reparameterised`, the coordinates are those of `geometry`."""
    free = dict(position.free)
    value = position.discrete[name]
    log_factor = jnp.zeros(())
    if _is_tree(value):
        value, log_factor = _move_tree(free, value, uniforms, reparameterised)
    else:
        value = _move_assignments(free, value, uniforms)
    return Position(free, {**position.discrete, name: value}), log_factor
