"""Greedy-Rate1 on points, as loops on the host, in time close to linear in the points.

Up to `MOST_EXACT` nodes, each one seeks its partner among all the others, as in `greedy`. More are
cut into cells by random planes, in several ways, and a node looks only into its own cells. The cuts
are made anew whenever half the nodes have merged, so the top of the tree is always exact.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, Int, numba_kernel
from taskgrove.models._trees import Edges

MOST_EXACT = 1024
_WAYS, _CELL = 4, 256  # and the most nodes in a cell
_FEW = 128  # nodes, among which it no longer pays to close the gaps
_SMALLEST_VARIANCE = 1e-12  # identical points merge at height 0


class _Nodes(NamedTuple):
    """The tree so far. The root has no parent yet, and nor has any node still to be merged."""

    mean: Float[np.ndarray, "E+1 D"]
    variance: Float[np.ndarray, " E+1"]  # a multiple of the identity
    height: Float[np.ndarray, " E+1"]
    leaves: Float[np.ndarray, " E+1"]  # how many are below
    parent: Int[np.ndarray, " E+1"]
    pairs: Float[np.ndarray, " E+1"]  # of leaves that merge there


def _cells(points: Float[np.ndarray, "N D"]) -> Int[np.ndarray, "ways cells size"]:
    """The points' numbers, with N for padding. Each cut halves every cell, at its median."""
    count = len(points)
    if count <= MOST_EXACT:
        return np.arange(count)[None, None]
    cuts = (-(-count // _CELL) - 1).bit_length()
    ends = np.random.default_rng(count).integers(count, size=(2, cuts, _WAYS))
    sides = np.full((cuts, _WAYS, count + 1), np.inf)
    sides[..., :count] = (points[ends[0]] - points[ends[1]]) @ points.T
    members = np.minimum(np.arange(-(-count >> cuts) << cuts), count)
    members = np.tile(members, (_WAYS, 1, 1))
    for side in sides:
        half = members.shape[2] // 2
        order = np.argpartition(side[np.arange(_WAYS)[:, None, None], members], half)
        members = np.take_along_axis(members, order, 2).reshape(_WAYS, -1, half)
    return members


@numba_kernel
def _find_partner(
    slot: int, cells: np.ndarray, homes: np.ndarray, members: np.ndarray, squares: np.ndarray
) -> tuple[int, float]:
    """The slot that this one would soonest merge with, and the height of that merge.

    A cell's rows are its members' coordinates, and then their leads t - v. At squared distance d,
    a pair merges at (s + both leads) / 2, where s² + D s = d.
    """
    size = cells.shape[2] - 1
    width = cells.shape[3]
    partner = slot
    least = np.inf
    lead = 0.0
    for way in range(len(cells)):
        cell = homes[way, slot, 0]
        place = homes[way, slot, 1]
        own = cells[way, cell]
        lead = cells[way, cell, size, place]
        for j in range(width):
            squares[j] = 0
        for i in range(0, size - 1, 2):
            x = own[i, place]
            y = own[i + 1, place]
            for j in range(width):
                squares[j] += (own[i, j] - x) ** 2 + (own[i + 1, j] - y) ** 2
        if size % 2:
            x = own[size - 1, place]
            for j in range(width):
                squares[j] += (own[size - 1, j] - x) ** 2
        squares[place] = np.inf
        for j in range(width):
            room = max(least - own[size, j], 0.0)
            if squares[j] < room * (room + size):
                step = 2 * squares[j] / (np.sqrt(size * size + 4 * squares[j]) + size)
                partner = members[way, cell, j]
                least = step + own[size, j]
    return partner, (least + lead) / 2


@numba_kernel
def _rank(winners: np.ndarray, soonest: np.ndarray, slot: int, height: float) -> None:
    """Set a slot's height in a tournament, whose entry 1 is the lowest slot."""
    soonest[slot], game = height, (len(soonest) + slot) // 2
    while game:
        left = winners[2 * game]
        right = winners[2 * game + 1]
        winners[game] = left if soonest[left] <= soonest[right] else right
        game //= 2


@numba_kernel
def _place(nodes: _Nodes, node: int, slot: int, cells: np.ndarray, homes: np.ndarray) -> None:
    """Put a node in a slot's cells. Node -1 empties the slot: nothing is infinitely far away."""
    size = nodes.mean.shape[1]
    for way in range(len(cells)):
        cell = homes[way, slot, 0]
        place = homes[way, slot, 1]
        for i in range(size):
            cells[way, cell, i, place] = nodes.mean[node, i] if node >= 0 else np.inf
        cells[way, cell, size, place] = nodes.height[node] - nodes.variance[node]


@numba_kernel
def _join(nodes: _Nodes, left: int, right: int, node: int, height: float) -> None:
    a = max(nodes.variance[left] + height - nodes.height[left], _SMALLEST_VARIANCE)
    b = max(nodes.variance[right] + height - nodes.height[right], _SMALLEST_VARIANCE)
    for i in range(nodes.mean.shape[1]):
        nodes.mean[node, i] = (b * nodes.mean[left, i] + a * nodes.mean[right, i]) / (a + b)
    nodes.variance[node] = a * b / (a + b)
    nodes.height[node] = height
    nodes.leaves[node] = nodes.leaves[left] + nodes.leaves[right]
    nodes.pairs[node] = nodes.leaves[left] * nodes.leaves[right]
    nodes.parent[left] = nodes.parent[right] = node


@numba_kernel
def _merge(nodes: _Nodes, held: np.ndarray, members: np.ndarray, first: int, end: int) -> None:
    """Make the nodes from `first` up to `end`. `held` is each slot's node, and a parent takes the
    slot of one child."""
    count = len(held)
    ways, many, width = members.shape
    cells = np.zeros((ways, many, nodes.mean.shape[1] + 1, width))
    homes = np.zeros((ways, count + 1, 2), np.int64)
    squares = np.zeros(width)
    for way in range(ways):
        for cell in range(many):
            for place in range(width):
                slot = members[way, cell, place]
                homes[way, slot, 0] = cell
                homes[way, slot, 1] = place
                if slot == count:
                    cells[way, cell, 0, place] = np.inf

    # Each slot's partner, and the node that was there. Every entry starts stale and lowest.
    partners = np.zeros(count, np.int64)
    expected = np.zeros(count, np.int64)
    soonest = np.zeros(count)
    winners = np.zeros(2 * count, np.int64)
    for slot in range(count):
        winners[count + slot] = slot
        expected[slot] = -2
        _place(nodes, held[slot], slot, cells, homes)
    for slot in range(count):
        _rank(winners, soonest, slot, -np.inf)

    for node in range(first, end):
        # A stale height is still a lower bound, so only the lowest entry ever needs refreshing.
        while held[partners[winners[1]]] != expected[winners[1]]:
            slot = winners[1]
            partners[slot], height = _find_partner(slot, cells, homes, members, squares)
            expected[slot] = held[partners[slot]]
            _rank(winners, soonest, slot, height)
        left = winners[1]
        right = partners[winners[1]]
        _join(nodes, held[left], held[right], node, max(soonest[left], nodes.height[node - 1]))
        held[left] = node
        held[right] = -1
        expected[left] = -2
        _place(nodes, node, left, cells, homes)
        _place(nodes, held[right], right, cells, homes)
        _rank(winners, soonest, left, -np.inf)
        _rank(winners, soonest, right, np.inf)


def greedy_tree(points: Float[np.ndarray, "K D"]) -> tuple[Edges, float]:
    """The tree, and its mean merge height over pairs of leaves. Points that are too large to
    square, or NaN, give a height of NaN."""
    count, size = points.shape
    total = 2 * len(points) - 1
    if not np.abs(points).max() < 1e100:
        return greedy_tree(np.zeros(points.shape))[0], np.nan
    variance, height, leaves, pairs = np.zeros((4, total))
    nodes = _Nodes(
        np.empty((total, size)), variance, height, leaves, np.zeros(total, np.int64), pairs
    )
    nodes.mean[:count] = points
    leaves[:count] = 1
    held = np.arange(count)
    made = count
    while (count := len(held)) > 1:
        end = total if count <= _FEW else made + count // 2
        members = _cells(nodes.mean[held])
        _merge(nodes, held, members, made, end)
        held = held[held >= 0]
        made = end
    parents = nodes.parent[:-1]
    return Edges(parents, height[parents] - height[:-1]), float(pairs @ height / pairs.sum())
