"""Greedy-Rate1 (Teh, Daumé and Roy 2007): a coalescent tree, built bottom up.

The leaves are points or Gaussians, whitened by Λ, and may carry a belief about their inputs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from taskgrove._core import Array, Float, jax, jnp
from taskgrove.models._inputs import Belief, Inputs, join, pair_log_likelihood

# Identical points merge at height 0, where a variance of 0 would be divided by.
_SMALLEST_VARIANCE = 1e-12
_GRID = 24


class _Node(NamedTuple):
    mean: Array
    variance: Array  # a multiple of the identity, or a matrix
    height: Array
    belief: Belief | None


class _Forest(NamedTuple):
    """One slot a leaf. A parent takes one child's slot, and the other's `node` becomes -1."""

    node: Array
    state: _Node
    shares: Array | None
    size: Array
    partner: Array  # the slot that it would soonest merge with,
    partner_node: Array  # the node that was in that slot,
    soonest: Array  # and the height of that merge

    def at(self, slot: Array) -> _Node:
        return jax.tree.map(lambda part: part[slot], self.state)


def _best_positive(score: Callable[[Array], Array]) -> Array:
    """The top of a function of one positive number: two grids in logs, and then a parabola."""
    centre = jnp.asarray(-3.0)
    reach = 11.0
    for _ in range(2):
        grid = centre + reach * jnp.linspace(-1, 1, _GRID)
        scores = score(jnp.exp(grid))
        best = jnp.clip(jnp.argmax(scores), 1, _GRID - 2)
        centre = grid[best]
        reach = 2 * reach / (_GRID - 1)
    below = scores[best - 1]
    top = scores[best]
    above = scores[best + 1]
    turn = (above - below) / 2 / jnp.maximum(2 * top - above - below, 1e-30)
    return jnp.exp(centre + reach * jnp.clip(turn, -1, 1))


def _merge_height(left: _Node, right: _Node, shares: Array | None) -> Array:
    """The t that maximises -t + log N(m_l - m_r; 0, V_l + V_r + u I), with u = 2t - t_l - t_r."""
    gap = left.mean - right.mean
    variances = left.variance + right.variance
    size = len(gap)
    if variances.ndim:
        variances, axes = jnp.linalg.eigh(variances)
        squares = jnp.square(gap @ axes)
        each = 1
    else:
        variances = variances[None]
        squares = jnp.square(gap).sum(keepdims=True)
        each = size
        if shares is None:
            total = 2 * squares[0] / (jnp.sqrt(size**2 + 4 * squares[0]) + size)
            return (total - variances[0] + left.height + right.height) / 2
    # A path below zero is never used, but it ranks the pairs that would all merge at once.
    least = variances.min() if shares is None else 0.0

    def score(excess: Array) -> Array:
        totals = variances - least + excess[:, None]
        result = -(excess + (each * jnp.log(totals) + squares / totals).sum(1)) / 2
        if shares is None or left.belief is None or right.belief is None:
            return result
        return result + pair_log_likelihood(left.belief, right.belief, shares, excess)

    return (_best_positive(score) - least + left.height + right.height) / 2


def _parent(left: _Node, right: _Node, height: Array, shares: Array | None) -> _Node:
    lengths = height - left.height, height - right.height
    belief = None
    if shares is not None and left.belief is not None and right.belief is not None:
        belief = join(left.belief, right.belief, shares, lengths)
    if left.variance.ndim:
        identity = jnp.eye(len(left.mean))
        a = left.variance + lengths[0] * identity
        b = right.variance + lengths[1] * identity
        gain = jnp.linalg.solve(a + b, a).T
        return _Node(left.mean + gain @ (right.mean - left.mean), gain @ b, height, belief)
    a = jnp.maximum(left.variance + lengths[0], _SMALLEST_VARIANCE)
    b = jnp.maximum(right.variance + lengths[1], _SMALLEST_VARIANCE)
    return _Node((b * left.mean + a * right.mean) / (a + b), a * b / (a + b), height, belief)


def _find_partner(forest: _Forest, slot: Array) -> tuple[Array, Array, Array]:
    heights = jax.vmap(_merge_height, (0, None, None))(forest.state, forest.at(slot), forest.shares)
    others = (forest.node >= 0) & (jnp.arange(len(heights)) != slot)
    # A NaN would never stop being stale.
    heights = jnp.where(others, jnp.nan_to_num(heights, nan=0.0), jnp.inf)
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
    height = jnp.maximum(forest.soonest[left], forest.state.height.max())
    parent = _parent(forest.at(left), forest.at(right), height, forest.shares)
    merged = forest._replace(
        node=forest.node.at[left].set(node).at[right].set(-1),
        state=jax.tree.map(lambda stack, part: stack.at[left].set(part), forest.state, parent),
        size=forest.size.at[left].add(forest.size[right]),
        # The new node's entry is now stale and lowest, so it is the first to be refreshed.
        soonest=forest.soonest.at[left].set(-jnp.inf).at[right].set(jnp.inf),
    )
    row = jnp.stack([forest.node[left], forest.node[right], height])
    return merged, (row, forest.size[left] * forest.size[right])


def greedy_rate1(
    points: Float[Array, "K D"],
    covariances: Float[Array, "K D D"] | None = None,
    inputs: Inputs | None = None,
) -> tuple[Float[Array, "K-1 3"], Float[Array, ""]]:
    """The merges (left, right, height), and their mean height over pairs of leaves.

    Each node keeps its best partner, so for points the whole costs about O(K² D) time and O(K D)
    memory.
    """
    count = len(points)
    slots = jnp.arange(count)
    zeros = jnp.zeros(count)
    beliefs, shares = jax.tree.map(jnp.asarray, inputs) or (None, None)
    leaves = _Node(points, zeros if covariances is None else covariances, zeros, beliefs)
    # Every entry starts stale and lowest.
    forest = _Forest(slots, leaves, shares, zeros + 1, slots, slots - count, zeros - jnp.inf)
    merges, pairs = jax.lax.scan(_merge, forest, count + slots[:-1])[1]
    return merges, pairs @ merges[:, 2] / pairs.sum()
