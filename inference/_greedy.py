"""Greedy-Rate1 (Teh, Daumé and Roy 2007): a coalescent tree over points, built bottom up."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

# Identical points merge at height 0, where a variance of 0 would be divided by.
_SMALLEST_VARIANCE = 1e-12


class _Forest(NamedTuple):
    """One slot a leaf. A parent takes one child's slot, and the other's `node` becomes -1."""

    node: Array
    mean: Array
    variance: Array
    height: Array
    size: Array
    partner: Array  # the slot that it would soonest merge with,
    partner_node: Array  # the node that was in that slot,
    soonest: Array  # and the height of that merge


def _find_partner(forest: _Forest, slot: Array) -> tuple[Array, Array, Array]:
    """At squared distance d the best total variance is s = (sqrt(D² + 4d) - D) / 2, which a pair
    reaches at height (s - v_l - v_r + t_l + t_r) / 2."""
    dimension = forest.mean.shape[1]
    distance = jnp.square(forest.mean - forest.mean[slot]).sum(1)
    total = 2 * distance / (jnp.sqrt(dimension**2 + 4 * distance) + dimension)
    slack = forest.height - forest.variance
    others = (forest.node >= 0) & (jnp.arange(len(slack)) != slot)
    heights = jnp.where(others, (total + slack + slack[slot]) / 2, jnp.inf)
    partner = jnp.argmin(heights)
    return partner, forest.node[partner], heights[partner]


def _is_stale(forest: _Forest) -> Array:
    slot = jnp.argmin(forest.soonest)
    return forest.node[forest.partner[slot]] != forest.partner_node[slot]


def _refresh(forest: _Forest) -> _Forest:
    slot = jnp.argmin(forest.soonest)
    partner, node, height = _find_partner(forest, slot)
    return forest._replace(
        partner=forest.partner.at[slot].set(partner),
        partner_node=forest.partner_node.at[slot].set(node),
        soonest=forest.soonest.at[slot].set(height),
    )


def _merge(forest: _Forest, node: Array) -> tuple[_Forest, Any]:
    # A stale height is still a lower bound, so only the lowest entry ever needs refreshing.
    forest = jax.lax.while_loop(_is_stale, _refresh, forest)
    left = jnp.argmin(forest.soonest)
    right = forest.partner[left]
    height = jnp.maximum(forest.soonest[left], forest.height.max())
    spans = jnp.maximum(forest.variance + height - forest.height, _SMALLEST_VARIANCE)
    a, b = spans[left], spans[right]
    merged = _Forest(
        node=forest.node.at[left].set(node).at[right].set(-1),
        mean=forest.mean.at[left].set((b * forest.mean[left] + a * forest.mean[right]) / (a + b)),
        variance=forest.variance.at[left].set(a * b / (a + b)),
        height=forest.height.at[left].set(height),
        size=forest.size.at[left].add(forest.size[right]),
        # The new node's entry is now stale and lowest, so it is the first to be refreshed.
        partner=forest.partner,
        partner_node=forest.partner_node,
        soonest=forest.soonest.at[left].set(-jnp.inf).at[right].set(jnp.inf),
    )
    row = jnp.stack([forest.node[left], forest.node[right], height])
    return merged, (row, forest.size[left] * forest.size[right])


def greedy_rate1(points: Float[Array, "K D"]) -> tuple[Float[Array, "K-1 3"], Float[Array, ""]]:
    """The merges (left, right, height) of whitened points, and their mean height over pairs.

    Each node keeps its best partner, so the whole costs about O(K² D) time and O(K D) memory.
    """
    count = len(points)
    slots, zeros = jnp.arange(count), jnp.zeros(count)
    forest = _Forest(slots, points, zeros, zeros, zeros + 1, slots, slots, zeros)
    partner, node, soonest = jax.lax.map(lambda slot: _find_partner(forest, slot), slots)
    forest = forest._replace(partner=partner, partner_node=node, soonest=soonest)
    merges, pairs = jax.lax.scan(_merge, forest, count + slots[:-1])[1]
    return merges, pairs @ merges[:, 2] / pairs.sum()
