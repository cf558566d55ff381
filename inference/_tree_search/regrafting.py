"""Metropolis moves on a coalescent tree, with the weights integrated out, as loops on the host.

Each node keeps the message that it sends to its parent, so a move recomputes only the paths from
the places that it changes to the root. All is whitened by Λ, as in `message_loops`.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Bool, Float, Int, numba_kernel
from taskgrove.inference._gaussian import Site, lift, padded_width, to_standard_root

UNIFORMS = 5  # for one move
_SLIDES = 0.25  # the share of the moves that keep the topology


class TreeState(NamedTuple):
    """A binary tree of K leaves and N nodes, and its messages. The inner nodes are in no order."""

    parent: Int[np.ndarray, " N"]  # -1 for the root
    children: Int[np.ndarray, "N 2"]
    height: Float[np.ndarray, " N"]
    ranked: Float[np.ndarray, " K-1"]  # the inner nodes' heights, in order
    # An edge's variance is the first times its length, and a leaf's has the second on top.
    variances: Float[np.ndarray, " 2"]
    sites: Float[np.ndarray, "K D W"]  # each as [J h], padded
    root_factor: Float[np.ndarray, "D D"]
    # Each node has two places for its message and its term of the evidence, so that a rejected
    # move is undone by changing sides.
    messages: Float[np.ndarray, "2 N D W"]
    terms: Float[np.ndarray, "2 N"]
    side: Int[np.ndarray, " N"]
    # Room to work in.
    lower: Float[np.ndarray, "D D"]
    shift: Float[np.ndarray, " D"]
    changed: Int[np.ndarray, " N"]
    marked: Bool[np.ndarray, " N"]


def padded_sites(sites: Site) -> Float[np.ndarray, "K D W"]:
    leaves, size = sites.shift.shape
    padded = np.zeros((leaves, size, padded_width(size)))
    padded[:, :, :size] = sites.precision
    padded[:, :, size] = sites.shift
    return padded


def tree_state(
    sites: Site, root_factor: np.ndarray, parents: np.ndarray, ranked: np.ndarray
) -> TreeState:
    """`parents` are those of `Edges`, whose inner nodes are to stand at these rising heights."""
    leaves, size = sites.shift.shape
    nodes = 2 * leaves - 1
    padded = padded_sites(sites)
    children = np.zeros((nodes, 2), np.int64)
    children[leaves:] = np.argsort(parents, kind="stable").reshape(-1, 2)
    return TreeState(
        parent=np.append(parents, -1).astype(np.int64),
        children=children,
        height=np.append(np.zeros(leaves), ranked),
        ranked=np.array(ranked, float),
        variances=np.ones(2),
        sites=padded,
        root_factor=np.array(root_factor, float, order="C"),
        messages=np.zeros((2, nodes, *padded.shape[1:])),
        terms=np.zeros((2, nodes)),
        side=np.zeros(nodes, np.int64),
        lower=np.zeros((size, size)),
        shift=np.zeros(size),
        changed=np.zeros(nodes, np.int64),
        marked=np.zeros(nodes, bool),
    )


@numba_kernel
def _send(tree: TreeState, count: int) -> float:
    """Make anew the messages of the first `count` changed nodes, which are listed children first.
    Returns the gain in log evidence."""
    leaves, size, width = tree.sites.shape
    messages, side, terms = tree.messages, tree.side, tree.terms
    gain = 0.0
    for node in tree.changed[:count]:
        old = side[node]
        side[node] = new = 1 - old
        site = messages[new, node]
        if node < leaves:
            for i in range(size):
                for j in range(width):
                    site[i, j] = tree.sites[node, i, j]
        else:
            # Afresh, since subtracting an old message would lose definiteness.
            left, right = tree.children[node, 0], tree.children[node, 1]
            first, second = side[left], side[right]
            for i in range(size):
                for j in range(width):
                    site[i, j] = messages[first, left, i, j] + messages[second, right, i, j]
        parent = tree.parent[node]
        if parent < 0:
            to_standard_root(site, tree.root_factor)
            variance = 1.0
        else:
            variance = tree.variances[0] * (tree.height[parent] - tree.height[node])
            variance += tree.variances[1] if node < leaves else 0.0
        terms[new, node] = lift(site, variance, tree.lower, tree.shift)
        gain += terms[new, node] - terms[old, node]
    return gain


@numba_kernel
def _take_back(tree: TreeState, count: int) -> None:
    for node in tree.changed[:count]:
        tree.side[node] = 1 - tree.side[node]


@numba_kernel
def _list_paths(tree: TreeState, starts: np.ndarray) -> int:
    """List these nodes and their ancestors as changed, children first. Returns how many."""
    changed, count = tree.changed, 0
    for start in starts:
        # Each stretch ends below an earlier one, and is put in front of it by the last reversal.
        node, first = start, count
        while node >= 0 and not tree.marked[node]:
            tree.marked[node] = True
            changed[count] = node
            count += 1
            node = tree.parent[node]
        _reverse(changed, first, count)
    _reverse(changed, 0, count)
    for node in changed[:count]:
        tree.marked[node] = False
    return count


@numba_kernel
def _reverse(values: np.ndarray, start: int, stop: int) -> None:
    for i in range((stop - start) // 2):
        values[start + i], values[stop - 1 - i] = values[stop - 1 - i], values[start + i]


@numba_kernel
def send_all(tree: TreeState) -> float:
    """Make every message anew, and return the gain in log evidence."""
    return _send(tree, _list_paths(tree, np.arange(len(tree.sites))))


@numba_kernel
def take_all_back(tree: TreeState) -> None:
    _take_back(tree, len(tree.parent))


@numba_kernel
def _wait(
    ranked: np.ndarray, skipped: float, start: float, stop: float, hazard: float
) -> tuple[float, float]:
    """Follow a loose lineage up from `start`, at a rate of the number of other lineages, until it
    has spent this hazard or reached `stop`. Returns its height, and the hazard spent.

    The merge at height `skipped` was its own, and no longer counts.
    """
    place = np.searchsorted(ranked, start, side="right")
    others = len(ranked) - place + (skipped <= start)
    height, spent = start, 0.0
    while True:
        end = min(ranked[place] if place < len(ranked) else np.inf, stop)
        if spent + others * (end - height) >= hazard:
            return height + (hazard - spent) / others, hazard
        spent += others * (end - height)
        if end == stop:
            return stop, spent
        others -= end != skipped
        height = end
        place += 1


@numba_kernel
def _lineage_at(tree: TreeState, height: float, rank: int, pruned: int, joint: int) -> int:
    """The node, of this rank, whose edge crosses a height in the tree without the pruned part."""
    parents, heights = tree.parent, tree.height
    for node in range(len(parents)):
        parent = parents[node]
        crosses = heights[node] <= height and (parent < 0 or height < heights[parent])
        if crosses and node != pruned and node != joint:
            if rank == 0:
                return node
            rank -= 1
    return -1


@numba_kernel
def _hand_over(tree: TreeState, parent: int, old: int, new: int) -> None:
    """Put `new` in the place of a parent's child. A parent of -1 makes it the root."""
    tree.parent[new] = parent
    if parent >= 0:
        tree.children[parent, int(tree.children[parent, 1] == old)] = new


@numba_kernel
def _attach(tree: TreeState, pruned: int, joint: int, target: int, height: float) -> None:
    _hand_over(tree, tree.parent[target], target, joint)
    tree.children[joint, 0], tree.children[joint, 1] = pruned, target
    tree.parent[target] = joint
    tree.height[joint] = height


@numba_kernel
def _rerank(ranked: np.ndarray, old: float, new: float) -> None:
    place = np.searchsorted(ranked, old)
    while place + 1 < len(ranked) and ranked[place + 1] < new:
        ranked[place] = ranked[place + 1]
        place += 1
    while place > 0 and ranked[place - 1] > new:
        ranked[place] = ranked[place - 1]
        place -= 1
    ranked[place] = new


@numba_kernel
def regraft(tree: TreeState, uniforms: Float[np.ndarray, "moves 5"]) -> int:
    """Prune a subtree, and hang it back where the coalescent prior would, given the rest: on any
    lineage, or on its own. The prior cancels, so the evidence alone decides. Returns how many
    moves were accepted."""
    parents, heights, ranked = tree.parent, tree.height, tree.ranked
    starts, accepted = np.zeros(3, np.int64), 0
    for move in range(len(uniforms)):
        which, kind, when, where, luck = uniforms[move]
        pruned = int(which * len(parents))
        joint = parents[pruned]
        if joint < 0:
            continue
        sibling = tree.children[joint, 0] + tree.children[joint, 1] - pruned
        above, before = parents[joint], heights[joint]
        _hand_over(tree, above, joint, sibling)

        if kind < _SLIDES:
            low = max(heights[pruned], heights[sibling])
            high = heights[above] if above >= 0 else np.inf
            _, room = _wait(ranked, before, low, high, 40.0)
            height, _ = _wait(ranked, before, low, high, -np.log1p(when * np.expm1(-room)))
            target = sibling if low < height < high else -1
        else:
            height, _ = _wait(ranked, before, heights[pruned], np.inf, -np.log1p(-when))
            others = (
                len(ranked) - np.searchsorted(ranked, height, side="right") + (before <= height)
            )
            target = _lineage_at(tree, height, int(where * others), pruned, joint)
        # Heights that tie by rounding would lose their order.
        place = np.searchsorted(ranked, height)
        if target < 0 or height == 0 or (place < len(ranked) and ranked[place] == height):
            _attach(tree, pruned, joint, sibling, before)
            continue

        _attach(tree, pruned, joint, target, height)
        starts[0], starts[1], starts[2] = pruned, sibling, target
        count = _list_paths(tree, starts)
        if np.log1p(-luck) < _send(tree, count):
            _rerank(ranked, before, height)
            accepted += 1
        else:
            _take_back(tree, count)
            _hand_over(tree, parents[joint], joint, target)
            _attach(tree, pruned, joint, sibling, before)
    return accepted
