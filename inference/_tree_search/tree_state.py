"""A coalescent tree that keeps its messages, as loops on the host.

Each node keeps the message that it sends to its parent, so a change recomputes only the paths from
the changed places to the root. All is whitened by Λ, as in `message_loops`, and then rotated so
that the root's prior is diagonal too.
"""

from typing import NamedTuple

import numpy as np
from numba import int64  # which compiles sooner than `int`

from taskgrove._core import Float, Int, bare_kernel, inlined
from taskgrove.inference._gaussian import factorise, padded_width, solve, wide_or_none

_MOST_PRODUCT = 1e100  # of determinants, whose log is then taken, before it overflows


class TreeState(NamedTuple):
    """A binary tree of K leaves and N nodes, and its messages. The inner nodes are in no order.

    Node N is the *top*. It stands infinitely high, and its second child is the root. Nodes are
    unsigned numbers, since an index that cannot be negative needs no check.
    """

    parent: Int[np.ndarray, " N+1"]
    children: Int[np.ndarray, "N+1 2"]
    height: Float[np.ndarray, " N+1"]
    ranked: Int[np.ndarray, " K"]  # the inner nodes from the lowest up, and then the top
    merges: Int[np.ndarray, " N+1"]  # how many inner nodes are no higher than each node
    # An edge's variance is the first times its length, and a leaf's has the second on top.
    variances: Float[np.ndarray, " 2"]
    sds: Float[np.ndarray, "2 D"]  # of a step's coordinates, which are 1, and of the root's
    # Each is [J h], padded. A node has two slots, so that a change is undone by changing slots.
    # After those come the leaves' sites and one of zeros, which stand as the leaves' children.
    messages: Float[np.ndarray, "2N+K+1 D W"]
    terms: Float[np.ndarray, "2N 2"]  # (a, d) for each slot, where the log evidence is Σ a - log √d
    slot: Int[np.ndarray, " N+K+1"]
    # Room to work in.
    changed: Int[np.ndarray, " N"]
    lower: Float[np.ndarray, "D D"] | None  # for more than two weights
    is_wide: bool | None  # as `solve` takes it

    @classmethod
    def of(cls, parents: np.ndarray, heights: np.ndarray, size: int) -> "TreeState":
        """Take the `parents` of `Edges`, whose inner nodes are to stand at these rising heights."""
        leaves = len(heights) + 1
        nodes = 2 * leaves - 1
        numbers = np.arange(nodes + leaves + 1, dtype=np.uint32)
        children = np.full((nodes + 1, 2), nodes - 1, np.uint32)
        children[:leaves, 0], children[:leaves, 1] = numbers[nodes:-1], numbers[-1]
        children[leaves:nodes] = np.argsort(parents, kind="stable").reshape(-1, 2)
        return cls(
            parent=np.append(parents, [nodes, nodes]).astype(np.uint32),
            children=children,
            height=np.concatenate([np.zeros(leaves), heights, [np.inf]]),
            ranked=numbers[leaves : nodes + 1].copy(),
            merges=np.maximum(numbers[: nodes + 1], leaves - 1) - (leaves - 1),
            variances=np.ones(2),
            sds=np.ones((2, size)),
            messages=np.zeros((2 * nodes + leaves + 1, size, padded_width(size))),
            terms=np.ones((2 * nodes, 2)),
            slot=numbers + np.minimum(numbers, nodes),
            changed=numbers[:nodes].copy(),
            lower=np.zeros((size, size)) if size > 2 else None,
            is_wide=wide_or_none(size),
        )

    @property
    def sites(self) -> Float[np.ndarray, "K D W"]:
        """The leaves' own, which may be written to."""
        return self.messages[len(self.terms) : -1]


@bare_kernel
def _lift_many(
    first: np.ndarray,
    second: np.ndarray,
    sds: np.ndarray,
    variance: float,
    lifted: np.ndarray,
    lower: np.ndarray,
    is_wide: bool | None,
) -> float:
    """Do as `lift_sum` does, for any number of weights, and return the whole term."""
    size = len(sds)
    for i in range(size):
        for j in range(size):
            lifted[i, j] = (first[i, j] + second[i, j]) * (sds[i] * sds[j])
        lifted[i, size] = (first[i, size] + second[i, size]) * sds[i]
    evidence = -factorise(lifted, variance, lower) / 2
    solve(lower, lifted, is_wide)
    for i in range(size):
        evidence += variance * (first[i, size] + second[i, size]) * sds[i] * lifted[i, size] / 2
    return evidence


@inlined
def _lift_few(
    first: np.ndarray, second: np.ndarray, sds: np.ndarray, variance: float, lifted: np.ndarray
) -> tuple[float, float]:
    """Do as `lift_sum` does, for one weight or two, where J is [a b; b c] and h is (x, y)."""
    size = len(sds)
    a = (first[0, 0] + second[0, 0]) * (sds[0] * sds[0])
    x = (first[0, size] + second[0, size]) * sds[0]
    pivot = 1 + variance * a
    upper = 1 / pivot
    if size == 1:
        lifted[0, 0] = a * upper
        lifted[0, 1] = x * upper
        return variance * x * x * upper / 2, pivot
    b = (first[0, 1] + second[0, 1]) * (sds[0] * sds[1])
    c = (first[1, 1] + second[1, 1]) * (sds[1] * sds[1])
    y = (first[1, 2] + second[1, 2]) * sds[1]
    # By elimination, since through M⁻¹ whole a noiseless site would lose its digits.
    multiple = variance * b * upper
    determinant = pivot * (1 + variance * c) - (variance * b) * (variance * b)
    lower = pivot / determinant
    rest = y - multiple * x
    lifted[0, 1] = lifted[1, 0] = between = b / determinant
    lifted[0, 0] = a * upper - multiple * between
    lifted[1, 1] = (c - multiple * b) * lower
    lifted[1, 2] = rest * lower
    lifted[0, 2] = x * upper - multiple * rest * lower
    return variance * (x * x * upper + rest * rest * lower) / 2, determinant


@inlined
def lift_sum(
    first: np.ndarray,
    second: np.ndarray,
    sds: np.ndarray,
    variance: float,
    lifted: np.ndarray,
    lower: np.ndarray | None,
    is_wide: bool | None,
) -> tuple[float, float]:
    """Send the sum [J h] of two sites, in units of these sds, up an edge of variance t.

    With M = I + t J, it arrives as M⁻¹ [J h], and the edge's term of the log evidence is
    t h·M⁻¹h / 2 - log √det M. That is returned as (a, d), for a - log √d, since for one weight or
    two a logarithm would cost more than all the rest. numba compiles only the case that is met.
    """
    if lower is None:
        return _lift_few(first, second, sds, variance, lifted)
    return _lift_many(first, second, sds, variance, lifted, lower, is_wide), 1.0


@inlined
def times_or_log(logs: float, product: float, ratio: float) -> tuple[float, float]:
    """Add log ratio to a sum that is held as logs + log product. A ratio below 0 makes it NaN."""
    product *= ratio
    if 1 / _MOST_PRODUCT < product < _MOST_PRODUCT:
        return logs, product
    return logs + np.log(product), 1.0


@inlined
def send(tree: TreeState, count: int) -> float:
    """Make anew the messages of the first `count` changed nodes, which are listed children first.

    Returns the gain in log evidence.
    """
    messages, slot, terms = tree.messages, tree.slot, tree.terms
    leaves, top = len(tree.ranked), len(tree.changed)
    gain, logs, product = 0.0, 0.0, 1.0
    for place in range(count):
        node = tree.changed[place]
        old = slot[node]
        slot[node] = new = old ^ 1
        # Afresh from both children, since subtracting an old message would lose definiteness.
        first, second = slot[tree.children[node, 0]], slot[tree.children[node, 1]]
        parent = tree.parent[node]
        variance = tree.variances[0] * (tree.height[parent] - tree.height[node])
        variance += tree.variances[1] if node < leaves else 0.0
        term, determinant = lift_sum(
            messages[first],
            messages[second],
            tree.sds[int64(parent == top)],
            1.0 if parent == top else variance,
            messages[new],
            tree.lower,
            tree.is_wide,
        )
        terms[new, 0], terms[new, 1] = term, determinant
        gain += term - terms[old, 0]
        logs, product = times_or_log(logs, product, determinant / terms[old, 1])
    return gain - (logs + np.log(product)) / 2


@inlined
def take_back(tree: TreeState, count: int) -> None:
    """Undo the last `send`."""
    for place in range(count):
        tree.slot[tree.changed[place]] ^= 1


@bare_kernel
def send_all(tree: TreeState) -> float:
    """Make every message anew, and return the gain in log evidence."""
    leaves = len(tree.ranked)
    for node in range(len(tree.changed)):
        tree.changed[node] = node if node < leaves else tree.ranked[node - leaves]
    return send(tree, len(tree.changed))


@bare_kernel
def take_all_back(tree: TreeState) -> None:
    """Undo the last `send_all`."""
    take_back(tree, len(tree.changed))


@bare_kernel
def write_edges(tree: TreeState, parents: np.ndarray, lengths: np.ndarray) -> None:
    """Write the tree as `Edges`, with its inner nodes numbered from the lowest up."""
    leaves = len(tree.ranked)
    for number in range(len(parents)):
        node = number if number < leaves else tree.ranked[number - leaves]
        parent = tree.parent[node]
        parents[number] = leaves - 1 + tree.merges[parent]
        lengths[number] = tree.height[parent] - tree.height[node]
