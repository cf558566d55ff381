"""The messages of `messages`, as numba loops, in coordinates whitened by Λ.

A tree is a long sequence of small steps. Here a step takes a microsecond, other threads may run
meanwhile, and one compilation serves every size. A node's `lower` is the Cholesky factor of
M = I + t J, with its diagonal inverted. The root's belongs to z, where the root is root_factor · z.

One call serves a stack of C trees of the same leaves. A site may have Q shifts, side by side as
the columns of H. The first is its own, and the rest find how the posterior responds to others.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64  # an index that cannot be negative lets a loop be vectorised

from taskgrove._core import Float, Int, bare_kernel, for_kernels, inlined
from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.models._trees import Edges

_LARGE = 16  # weights
_LEAST_PRODUCT = 1e-100  # whose log is then taken, before it underflows


class Passes(NamedTuple):
    """The upward passes over a stack of trees: what they read, and then what they leave behind."""

    precision: Float[np.ndarray, "C K D D"]
    columns: Float[np.ndarray, "C K D Q"]  # H
    parents: Int[np.ndarray, "C E"]
    lengths: Float[np.ndarray, "C E"]
    root_factor: Float[np.ndarray, "C D D"]
    lower: Float[np.ndarray, "C E+1 D D"]
    shifts: Float[np.ndarray, "C E+1 D Q"]  # each node's H, times its edge's length t
    gram: Float[np.ndarray, "C Q Q"]  # H' Cov(w) H, over all the tasks' weights w
    log_determinant: Float[np.ndarray, " C"]  # Σ log det M
    totals: Float[np.ndarray, "I D W"]  # the sums [J H] at the last tree's inner nodes, padded
    work: Float[np.ndarray, "2 D W"]
    is_wide: bool | None  # as `solve` takes it

    @classmethod
    def empty(
        cls, precision: np.ndarray, columns: np.ndarray, trees: Edges, root_factor: np.ndarray
    ) -> "Passes":
        """Make room for them. The loops check no index, so the shapes are checked here."""
        parents = for_kernels(np.asarray(trees.parents), np.int64)
        lengths = for_kernels(np.asarray(trees.lengths))
        count, leaves, size, sides = columns.shape
        edges = parents.shape[1]
        given = precision.shape, parents.shape, lengths.shape, root_factor.shape
        square = size, size
        if given != ((count, leaves, *square), (count, edges), (count, edges), (count, *square)):
            raise ValueError("The sites do not fit the tree.")
        is_in_order = (parents > np.maximum(np.arange(edges), leaves - 1)) & (parents <= edges)
        if edges < leaves or not is_in_order.all():
            raise ValueError("The sites do not fit the tree.")
        width = padded_width(size + sides - 1)
        return cls(
            for_kernels(precision),
            for_kernels(columns),
            parents,
            lengths,
            for_kernels(root_factor),
            lower=np.empty((count, edges + 1, size, size)),
            shifts=np.empty((count, edges + 1, size, sides)),
            gram=np.empty((count, sides, sides)),
            log_determinant=np.empty(count),
            totals=np.empty((edges + 1 - leaves, size, width)),
            work=np.zeros((2, size, width)),
            is_wide=wide_or_none(size),
        )

    @property
    def log_evidence(self) -> Float[np.ndarray, " C"]:
        """That of the first column of shifts."""
        return (self.gram[:, 0, 0] - self.log_determinant) / 2


class Passed(NamedTuple):
    """What the upward pass over one tree leaves behind."""

    log_evidence: float
    lower: Float[np.ndarray, "E+1 D D"]
    shifts: Float[np.ndarray, "E+1 D"]
    at_root: Float[np.ndarray, "D D+1"]  # the sum of the messages there, as [J h]
    parents: Int[np.ndarray, " E"]
    lengths: Float[np.ndarray, " E"]
    root_factor: Float[np.ndarray, "D D"]
    stack: Passes  # of this tree alone


@bare_kernel
def factorise(site: np.ndarray, length: float, lower: np.ndarray) -> float:
    """Write the factor of M = I + t J into `lower`, and return log det M."""
    size = len(lower)
    logs = 0.0
    product = 1.0
    for j in range(size):
        rest = 1 + length * site[j, j]
        for k in range(j):
            rest -= lower[j, k] * lower[j, k]
        lower[j, j] = inverse = 1 / np.sqrt(rest)
        for i in range(uint64(j + 1), uint64(size)):
            rest = length * site[j, i]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = rest * inverse
        product *= inverse
        if product < _LEAST_PRODUCT or j == size - 1:
            logs += np.log(product)
            product = 1.0
    return -2 * logs


@inlined
def _substitute(block: np.ndarray, row: Any, by: np.ndarray, start: int, stop: int) -> None:
    """Find one row of a triangular solve from these others. Four at a time, it is written less."""
    width = block.shape[1]
    rest = stop - (stop - start) % 4
    for first in range(start, rest, 4):
        p, q, r, s = uint64(first), uint64(first + 1), uint64(first + 2), uint64(first + 3)
        a, b, c, d = by[p], by[q], by[r], by[s]
        for j in range(width):
            block[row, j] -= a * block[p, j] + b * block[q, j] + c * block[r, j] + d * block[s, j]
    for other in range(uint64(rest), uint64(stop)):
        multiple = by[other]
        for j in range(width):
            block[row, j] -= multiple * block[other, j]
    multiple = by[row]
    for j in range(width):
        block[row, j] *= multiple


def wide_or_none(size: int) -> bool | None:
    """Return True for many weights, and else None, for which numba skips their loops' code."""
    return size >= _LARGE or None


@bare_kernel
def solve(lower: np.ndarray, block: np.ndarray, is_wide: bool | None) -> None:
    """Multiply by M⁻¹, in place. Through M⁻¹ whole, a noiseless site would lose its digits."""
    size, width = block.shape
    if is_wide is not None:
        for i in range(size):
            _substitute(block, uint64(i), lower[i], 0, i)
        for i in range(size - 1, -1, -1):
            _substitute(block, uint64(i), lower[:, i], i + 1, size)
        return
    for i in range(size):
        for k in range(i):
            multiple = lower[i, k]
            for j in range(width):
                block[i, j] -= multiple * block[k, j]
        multiple = lower[i, i]
        for j in range(width):
            block[i, j] *= multiple
    for back in range(size):
        row = uint64(size - 1 - back)
        multiple = lower[row, row]
        for j in range(width):
            block[row, j] *= multiple
        for above in range(row):
            multiple = lower[row, above]
            for j in range(width):
                block[above, j] -= multiple * block[row, j]


@inlined
def _transposed_times(factor: np.ndarray, source: np.ndarray, found: np.ndarray) -> None:
    """Write factor' · source. The factor is often diagonal or triangular."""
    size, width = source.shape
    for i in range(size):
        for j in range(width):
            found[i, j] = 0
        for k in range(size):
            multiple = factor[k, i]
            if multiple != 0:
                for j in range(width):
                    found[i, j] += multiple * source[k, j]


@bare_kernel
def _transform(site: np.ndarray, factor: np.ndarray, half: np.ndarray) -> None:
    """Turn [J H] into [F'J F, F'H] in place, as a site on F z becomes one on z."""
    size, width = site.shape
    _transposed_times(factor, site, half)
    for i in range(size):
        for j in range(i):
            half[i, j], half[j, i] = half[j, i], half[i, j]
    _transposed_times(factor, half, site)
    for i in range(size):
        for j in range(size, width):
            site[i, j] = half[i, j]


@inlined
def _gather(passes: Passes, tree: int, node: int, site: np.ndarray) -> None:
    """Write a node's [J H]: a leaf's own, or the sum of what its children sent."""
    _, leaves, size, sides = passes.columns.shape
    for i in range(size):
        if node < leaves:
            for j in range(size):
                site[i, j] = passes.precision[tree, node, i, j]
            for j in range(sides):
                site[i, size + j] = passes.columns[tree, node, i, j]
        else:
            for j in range(size + sides):
                site[i, j] = passes.totals[node - leaves, i, j]


@bare_kernel
def pass_up(passes: Passes) -> None:
    """Send [J H] up each edge as M⁻¹ [J H], which adds t H' M⁻¹ H to the `gram`."""
    count, leaves, size, sides = passes.columns.shape
    root = passes.parents.shape[1]
    totals, site = passes.totals, passes.work[0]
    for tree in range(count):
        gram = passes.gram[tree]
        _clear(gram)
        for inner in range(len(totals)):
            _clear(totals[inner])
        log_determinant = 0.0
        for node in range(root + 1):
            _gather(passes, tree, node, site)
            if node == root:
                _transform(site, passes.root_factor[tree], passes.work[1])
            length = passes.lengths[tree, node] if node < root else 1.0
            shifts = passes.shifts[tree, node]
            for i in range(size):
                for j in range(sides):
                    shifts[i, j] = length * site[i, size + j]
            if length != 0:
                log_determinant += factorise(site, length, passes.lower[tree, node])
                solve(passes.lower[tree, node], site, passes.is_wide)
                for i in range(size):
                    for k in range(sides):
                        multiple = shifts[i, k]
                        for j in range(sides):
                            gram[k, j] += multiple * site[i, size + j]
            if node < root:
                total = totals[passes.parents[tree, node] - leaves]
                for i in range(size):
                    for j in range(site.shape[1]):
                        total[i, j] += site[i, j]
        passes.log_determinant[tree] = log_determinant


@inlined
def _clear(matrix: np.ndarray) -> None:
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0


def padded_width(size: int) -> int:
    """Return a width for a matrix with a vector beside it, in whole vector registers."""
    return size // 4 * 4 + 4


def upward(sites: Site, edges: Edges, root_factor: Float[np.ndarray, "D D"]) -> Passed:
    """Pass the leaves' sites up to a root whose prior is N(0, root_factor · root_factor')."""
    tree = Edges(np.asarray(edges.parents)[None], np.asarray(edges.lengths)[None])
    stack = Passes.empty(
        sites.precision[None], sites.shift[None, ..., None], tree, root_factor[None]
    )
    pass_up(stack)
    return Passed(
        float(stack.log_evidence[0]),
        stack.lower[0],
        stack.shifts[0, ..., 0],
        stack.totals[-1, :, : len(root_factor) + 1],
        stack.parents[0],
        stack.lengths[0],
        stack.root_factor[0],
        stack,
    )


@bare_kernel
def _pass_down(passes: Passes, transposed_root: np.ndarray, found: np.ndarray) -> None:
    """Find each node's [covariance mean] from its parent's: M⁻¹ (P M⁻¹ + t I) and M⁻¹ (m + t H)."""
    count, nodes, size, sides = passes.shifts.shape
    root = nodes - 1
    half = passes.work[0]
    for tree in range(count):
        for node in range(root, -1, -1):
            own, lower = found[tree, node], passes.lower[tree, node]
            length = passes.lengths[tree, node] if node < root else 1.0
            if node == root:
                _clear(own)
            else:
                parent = found[tree, passes.parents[tree, node]]
                for i in range(size):
                    for j in range(own.shape[1]):
                        half[i, j] = own[i, j] = parent[i, j]
                if length == 0:
                    continue
                solve(lower, half, passes.is_wide)
                for i in range(size):
                    for j in range(size):
                        own[i, j] = half[j, i]
            for i in range(size):
                own[i, i] += length
                for j in range(sides):
                    own[i, size + j] += passes.shifts[tree, node, i, j]
            solve(lower, own, passes.is_wide)
            if node == root:
                _transform(own, transposed_root[tree], half)


def downward(passes: Passes) -> Gaussian:
    """Return the posterior of every node of every tree, with a column of means for each shift."""
    count, nodes, size, sides = passes.shifts.shape
    found = np.empty((count, nodes, *passes.work.shape[1:]))
    _pass_down(passes, passes.root_factor.mT.copy(), found)
    return Gaussian(found[..., size : size + sides], found[..., :size])


def marginals(passed: Passed) -> Gaussian:
    """Return the posterior of every node."""
    means, covariances = downward(passed.stack)
    return Gaussian(means[0, ..., 0], covariances[0])


def standard_root(passed: Passed) -> Gaussian:
    """Return the posterior of z."""
    size = len(passed.root_factor)
    block = np.eye(size, size + 1)
    block[:, size] = passed.shifts[-1]
    solve(passed.lower[-1], block, passed.stack.is_wide)
    return Gaussian(block[:, size], block[:, :size])


@inlined
def perturbed_solve(lower: np.ndarray, value: np.ndarray, noise: np.ndarray, sd: float) -> None:
    """Turn v into L'⁻¹ (L⁻¹ v + sd · noise) in place, which is a draw from N(M⁻¹ v, sd² M⁻¹)."""
    size = len(value)
    for i in range(size):
        rest = value[i]
        for k in range(i):
            rest -= lower[i, k] * value[k]
        value[i] = rest * lower[i, i]
    for i in range(size):
        value[i] += sd * noise[i]
    for i in range(size - 1, -1, -1):
        value[i] = known = value[i] * lower[i, i]
        for k in range(i):
            value[k] -= lower[i, k] * known


@bare_kernel
def _draw(passes: Passes, nodes: np.ndarray, value: np.ndarray) -> None:
    """Write node ~ N(M⁻¹ (parent + t h), t M⁻¹) on the first tree, in place of the noise."""
    root = passes.parents.shape[1]
    size = len(value)
    for draw in range(len(nodes)):
        for node in range(root, -1, -1):
            length = passes.lengths[0, node] if node < root else 1.0
            for i in range(size):
                value[i] = passes.shifts[0, node, i, 0]
                value[i] += nodes[draw, passes.parents[0, node], i] if node < root else 0.0
            if length != 0:
                perturbed_solve(passes.lower[0, node], value, nodes[draw, node], np.sqrt(length))
            for i in range(size):
                nodes[draw, node, i] = value[i] if node < root else 0.0
                for k in range(size if node == root else 0):
                    nodes[draw, node, i] += passes.root_factor[0, i, k] * value[k]


def draws(passed: Passed, noise: Float[np.ndarray, "S E+1 D"]) -> Float[np.ndarray, "S E+1 D"]:
    """Draw all the nodes jointly, from one standard normal vector for each."""
    nodes = np.array(noise, float, order="C")
    if nodes.shape[1:] != passed.shifts.shape:
        raise ValueError("The noise does not fit the tree.")
    _draw(passed.stack, nodes, np.empty(nodes.shape[2]))
    return nodes


@bare_kernel
def _invert(
    lower: np.ndarray, lengths: np.ndarray, gains: np.ndarray, is_wide: bool | None
) -> None:
    for node in range(len(gains)):
        for i in range(gains.shape[1]):
            gains[node, i, i] = 1
        if node == len(lengths) or lengths[node] != 0:
            solve(lower[node], gains[node], is_wide)


def node_gains(passed: Passed) -> Float[np.ndarray, "E+1 D D"]:
    """Return each node's M⁻¹: how its mean follows its parent's, and how its message shrinks."""
    gains = np.zeros_like(passed.lower)
    _invert(passed.lower, passed.lengths, gains, passed.stack.is_wide)
    return gains


def node_spreads(passed: Passed, gains: np.ndarray) -> Float[np.ndarray, "E+1 D D"]:
    """Return each node's covariance, given its parent."""
    spreads = gains * np.append(passed.lengths, 1)[:, None, None]
    spreads[-1] = passed.root_factor @ gains[-1] @ passed.root_factor.T
    return spreads


@inlined
def _add_product(gain: np.ndarray, source: np.ndarray, total: np.ndarray) -> None:
    for i in range(len(gain)):
        for k in range(len(gain)):
            multiple = gain[i, k]
            for j in range(source.shape[1]):
                total[i, j] += multiple * source[k, j]


@bare_kernel
def send_columns_up(gains: np.ndarray, parents: np.ndarray, columns: np.ndarray) -> None:
    """Among the inner nodes, add each one's further right-hand sides to its parent's."""
    for node in range(len(parents)):
        _add_product(gains[node], columns[node], columns[parents[node]])


@bare_kernel
def send_columns_down(gains: np.ndarray, parents: np.ndarray, columns: np.ndarray) -> None:
    """Among the inner nodes, add to each one's means what it takes from its parent's."""
    for node in range(len(parents) - 1, -1, -1):
        _add_product(gains[node], columns[parents[node]], columns[node])
