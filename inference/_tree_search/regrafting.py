"""Metropolis moves on a coalescent tree, with the weights integrated out, as loops on the host.

The inner nodes cut the heights into K *stretches*. Stretch s has s merges below it, and K - s
lineages, of which one is a pruned subtree's own until the merge that held it, its *joint*.
"""

import numpy as np
from numba import int64, uint64  # an index that cannot be negative needs no check

from taskgrove._core import Float, bare_kernel, inlined
from taskgrove.inference._tree_search.tree_state import TreeState, send, take_back

UNIFORMS = 5  # for one move
_SLIDES = 0.25  # the share of the moves that keep the topology


@inlined
def _others(tree: TreeState, stretch: int, joint: int) -> int:
    """Count the lineages in a stretch, without the pruned one."""
    return len(tree.ranked) - stretch - (stretch < tree.merges[joint])


@inlined
def _hazard_between(tree: TreeState, low: int, high: int, joint: int) -> float:
    """Integrate the number of other lineages, from the height of one node to that of another."""
    start, hazard, stretch = tree.height[low], 0.0, int64(tree.merges[low])
    while start < tree.height[high]:
        end = tree.height[tree.ranked[uint64(stretch)]]
        hazard += _others(tree, stretch, joint) * (end - start)
        start = end
        stretch += 1
    return hazard


@inlined
def _wait(tree: TreeState, low: int, hazard: float, joint: int) -> tuple[float, int]:
    """Follow a loose lineage up from a node's height, until it has spent this hazard.

    Returns its height and its stretch. A height that would tie by rounding, and so lose its order,
    is returned as NaN.
    """
    start, end, others, stretch = tree.height[low], np.inf, 1, 0
    for stretch in range(tree.merges[low], len(tree.ranked)):
        end = tree.height[tree.ranked[uint64(stretch)]]
        others = _others(tree, stretch, joint)
        cost = others * (end - start)
        if cost >= hazard:
            break
        hazard -= cost
        start = end
    height = start + hazard / others
    return height if start < height < end else np.nan, stretch


@inlined
def _lineage_at(tree: TreeState, height: float, rank: int, joint: int) -> int:
    """Return the node whose edge crosses a height, and belongs to the higher node of this rank.

    Each higher node has just one such edge, down its second child and then down first children.
    So has the top, which stands in for the joint.
    """
    above = tree.ranked[rank]
    node = tree.children[len(tree.changed) if above == joint else above, 1]
    while tree.height[node] > height:
        node = tree.children[node, 0]
    return node


@inlined
def _hand_over(tree: TreeState, parent: int, old: int, new: int) -> None:
    """Put `new` in the place of a parent's child."""
    tree.parent[new] = parent
    tree.children[parent, int64(tree.children[parent, 1] == old)] = new


@inlined
def _attach(tree: TreeState, pruned: int, joint: int, target: int, height: float) -> None:
    """Put the joint on the target's edge, at this height."""
    _hand_over(tree, tree.parent[target], target, joint)
    tree.children[joint, 0], tree.children[joint, 1] = pruned, target
    tree.parent[target] = joint
    tree.height[joint] = height


@inlined
def _list_paths(tree: TreeState, pruned: int, first: int, second: int) -> int:
    """List the pruned node, and two others with their ancestors, lowest first. Returns how many."""
    tree.changed[0] = pruned
    count = 1
    while first != second:
        is_lower = tree.height[first] <= tree.height[second]
        tree.changed[uint64(count)] = first if is_lower else second
        above_first, above_second = tree.parent[first], tree.parent[second]
        first, second = (above_first, second) if is_lower else (first, above_second)
        count += 1
    while first != len(tree.changed):
        tree.changed[uint64(count)] = first
        first = tree.parent[first]
        count += 1
    return count


@inlined
def _rerank(tree: TreeState, joint: int, stretch: int) -> None:
    """Move the joint to its place among the inner nodes, now that it stands in this stretch."""
    ranked, merges = tree.ranked, tree.merges
    old = merges[joint] - 1
    for rank in range(old, stretch - 1):
        ranked[uint64(rank)] = node = ranked[uint64(rank + 1)]
        merges[node] = rank + 1
    for rank in range(old, stretch, -1):
        ranked[uint64(rank)] = node = ranked[uint64(rank - 1)]
        merges[node] = rank + 1
    new = stretch - (stretch > old)
    ranked[new] = joint
    merges[joint] = new + 1


@bare_kernel
def regraft(tree: TreeState, uniforms: Float[np.ndarray, "moves 5"]) -> None:
    """Prune a subtree, and hang it back where the coalescent prior would, given the rest.

    That may be on any lineage, or in a *slide* on its own. The prior cancels, so the evidence alone
    decides.
    """
    parents, heights = tree.parent, tree.height
    top = len(tree.changed)
    for move in range(len(uniforms)):
        pruned = int64(uniforms[move, 0] * top)
        is_slide, when = uniforms[move, 1] < _SLIDES, uniforms[move, 2]
        where, luck = uniforms[move, 3], uniforms[move, 4]
        joint = int64(parents[pruned])
        if joint == top:
            continue
        sibling = int64(tree.children[joint, int64(tree.children[joint, 0] == pruned)])
        above, before = int64(parents[joint]), heights[joint]

        low = pruned
        if is_slide:
            low = sibling if heights[sibling] > heights[pruned] else pruned
            when *= -np.expm1(-_hazard_between(tree, low, above, joint))
        height, stretch = _wait(tree, low, -np.log(1 - when), joint)
        if not height < (heights[above] if is_slide else np.inf):
            continue

        _hand_over(tree, above, joint, sibling)
        rank = stretch + int64(where * _others(tree, stretch, joint))
        target = sibling if is_slide else int64(_lineage_at(tree, height, rank, joint))
        _attach(tree, pruned, joint, target, height)
        count = _list_paths(tree, pruned, sibling, target)
        if np.log(1 - luck) < send(tree, count):
            _rerank(tree, joint, stretch)
        else:
            take_back(tree, count)
            _hand_over(tree, int64(parents[joint]), joint, target)
            _attach(tree, pruned, joint, sibling, before)
