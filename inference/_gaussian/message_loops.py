"""The messages of `messages`, as numba loops, in coordinates whitened by Λ.

A tree is a long sequence of small steps. Here a step takes a microsecond, other threads may run
meanwhile, and one compilation serves every size. A node's `lower` is the Cholesky factor of
M = I + t J, with its diagonal inverted. The root's belongs to z, where the root is root_factor · z.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64  # an index that cannot be negative lets a loop be vectorised

from taskgrove._core import Float, Int, for_kernels, numba_kernel
from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.models._trees import Edges

_LARGE = 16  # weights


class Passed(NamedTuple):
    """What the upward pass leaves behind."""

    log_evidence: float
    lower: Float[np.ndarray, "E+1 D D"]
    shifts: Float[np.ndarray, "E+1 D"]  # each node's shift h, times its edge's length t
    at_root: Float[np.ndarray, "D D+1"]  # the sum of the messages there, as [J h]
    parents: Int[np.ndarray, " E"]
    lengths: Float[np.ndarray, " E"]
    root_factor: Float[np.ndarray, "D D"]


@numba_kernel
def _factor(site: np.ndarray, length: float, lower: np.ndarray) -> None:
    size = len(lower)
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


_substitute = numba_kernel(_substitute, inline="always")


@numba_kernel
def _solve(lower: np.ndarray, block: np.ndarray) -> None:
    """Multiply by M⁻¹, in place. Through M⁻¹ whole, a noiseless site would lose its digits."""
    size, width = block.shape
    if size >= _LARGE:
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


@numba_kernel
def to_standard_root(site: np.ndarray, factor: np.ndarray) -> None:
    """A site [J h] on factor · z becomes one on z, in place."""
    size = len(factor)
    if size >= _LARGE:
        whole = factor.T @ site
        turned = whole[:, :size].copy() @ factor
        for i in range(size):
            for j in range(size):
                site[i, j] = turned[i, j]
            site[i, size] = whole[i, size]
        return
    half = np.zeros(site.shape)
    for i in range(size):
        for k in range(size):
            multiple = factor[k, i]
            for j in range(size + 1):
                half[i, j] += multiple * site[k, j]
    for i in range(size):
        for j in range(size):
            site[i, j] = 0
        for k in range(size):
            multiple = half[i, k]
            for j in range(size):
                site[i, j] += multiple * factor[k, j]
        site[i, size] = half[i, size]


@numba_kernel
def lift(site: np.ndarray, length: float, lower: np.ndarray, shift: np.ndarray) -> float:
    """Send a site [J h] up an edge, in place, and return the edge's term of the log evidence."""
    size = len(lower)
    evidence = 0.0
    for i in range(size):
        shift[i] = length * site[i, size]
    if length != 0:
        _factor(site, length, lower)
        _solve(lower, site)
        for i in range(size):
            evidence += shift[i] * site[i, size] / 2 + np.log(lower[i, i])
    return evidence


@numba_kernel
def _pass_up(
    precision: np.ndarray,
    own_shifts: np.ndarray,
    parents: np.ndarray,
    lengths: np.ndarray,
    root_factor: np.ndarray,
    lower: np.ndarray,
    shifts: np.ndarray,
    totals: np.ndarray,
) -> float:
    leaves, size = own_shifts.shape
    root = len(parents)
    site = np.zeros((size, totals.shape[2]))
    evidence = 0.0
    for node in range(root + 1):
        if node < leaves:
            for i in range(size):
                for j in range(size):
                    site[i, j] = precision[node, i, j]
                site[i, size] = own_shifts[node, i]
        else:
            for i in range(size):
                for j in range(size + 1):
                    site[i, j] = totals[node - leaves, i, j]
        if node == root:
            to_standard_root(site, root_factor)
        length = lengths[node] if node < root else 1.0
        evidence += lift(site, length, lower[node], shifts[node])
        if node < root:
            parent = parents[node] - leaves
            for i in range(size):
                for j in range(site.shape[1]):
                    totals[parent, i, j] += site[i, j]
    return evidence


def padded_width(size: int) -> int:
    """Return a width for a matrix with a vector beside it, in whole vector registers."""
    return size // 4 * 4 + 4


def upward(sites: Site, edges: Edges, root_factor: Float[np.ndarray, "D D"]) -> Passed:
    """Pass the leaves' sites up to a root whose prior is N(0, root_factor · root_factor')."""
    parents = np.array(edges.parents, np.int64)
    lengths = np.array(edges.lengths, float)
    leaves, size = sites.shift.shape
    nodes = len(parents) + 1
    # The loops check no index.
    fitting = sites.precision.shape, lengths.shape, root_factor.shape
    if fitting != ((leaves, size, size), (nodes - 1,), (size, size)) or not _is_tree(
        parents, leaves
    ):
        raise ValueError("The sites do not fit the tree.")
    lower = np.empty((nodes, size, size))
    shifts = np.empty((nodes, size))
    totals = np.zeros((nodes - leaves, size, padded_width(size)))
    factor = for_kernels(root_factor)
    evidence = _pass_up(*map(for_kernels, sites), parents, lengths, factor, lower, shifts, totals)
    return Passed(evidence, lower, shifts, totals[-1, :, : size + 1], parents, lengths, factor)


@numba_kernel
def _is_tree(parents: np.ndarray, leaves: int) -> bool:
    misplaced = 0
    for node in range(len(parents)):
        misplaced += not max(node + 1, leaves) <= parents[node] <= len(parents)
    return not misplaced and len(parents) >= leaves


@numba_kernel
def _pass_down(
    lower: np.ndarray,
    shifts: np.ndarray,
    parents: np.ndarray,
    lengths: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Find each node's [covariance mean] from its parent's: M⁻¹ (P M⁻¹ + t I) and M⁻¹ (m + t h)."""
    size, width = nodes.shape[1:]
    half = np.zeros((size, width))
    for node in range(len(parents) - 1, -1, -1):
        parent = parents[node]
        length = lengths[node]
        for i in range(size):
            for j in range(width):
                half[i, j] = nodes[node, i, j] = nodes[parent, i, j]
        if length == 0:
            continue
        _solve(lower[node], half)
        for i in range(size):
            for j in range(size):
                nodes[node, i, j] = half[j, i]
            nodes[node, i, i] += length
            nodes[node, i, size] += shifts[node, i]
        _solve(lower[node], nodes[node])


def standard_root(passed: Passed) -> Gaussian:
    """Return the posterior of z."""
    size = len(passed.root_factor)
    block = np.eye(size, size + 1)
    block[:, size] = passed.shifts[-1]
    _solve(passed.lower[-1], block)
    return Gaussian(block[:, size], block[:, :size])


def marginals(passed: Passed) -> Gaussian:
    """Return the posterior of every node."""
    factor = passed.root_factor
    count, size = passed.shifts.shape
    nodes = np.empty((count, size, padded_width(size)))
    mean, covariance = standard_root(passed)
    nodes[-1] = 0
    nodes[-1, :, :size] = factor @ covariance @ factor.T
    nodes[-1, :, size] = factor @ mean
    _pass_down(passed.lower, passed.shifts, passed.parents, passed.lengths, nodes)
    return Gaussian(nodes[:, :, size], nodes[:, :, :size])


@numba_kernel
def _draw(
    lower: np.ndarray,
    shifts: np.ndarray,
    parents: np.ndarray,
    lengths: np.ndarray,
    root_factor: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Write node = L'⁻¹ (L⁻¹ (parent + t h) + √t noise), in place of the noise."""
    root = len(parents)
    size = len(root_factor)
    value = np.zeros(size)
    for draw in range(len(nodes)):
        for node in range(root, -1, -1):
            length = lengths[node] if node < root else 1.0
            for i in range(size):
                value[i] = shifts[node, i] + (nodes[draw, parents[node], i] if node < root else 0.0)
            if length != 0:
                for i in range(size):
                    rest = value[i]
                    for k in range(i):
                        rest -= lower[node, i, k] * value[k]
                    value[i] = rest * lower[node, i, i]
                for i in range(size):
                    value[i] += np.sqrt(length) * nodes[draw, node, i]
                for i in range(size - 1, -1, -1):
                    value[i] = known = value[i] * lower[node, i, i]
                    for k in range(i):
                        value[k] -= lower[node, i, k] * known
            for i in range(size):
                nodes[draw, node, i] = value[i] if node < root else 0.0
                for k in range(size if node == root else 0):
                    nodes[draw, node, i] += root_factor[i, k] * value[k]


def draws(passed: Passed, noise: Float[np.ndarray, "S E+1 D"]) -> Float[np.ndarray, "S E+1 D"]:
    """Draw all the nodes jointly, from one standard normal vector for each."""
    nodes = np.array(noise, float, order="C")
    if nodes.shape[1:] != passed.shifts.shape:
        raise ValueError("The noise does not fit the tree.")
    _draw(passed.lower, passed.shifts, passed.parents, passed.lengths, passed.root_factor, nodes)
    return nodes


@numba_kernel
def _invert(lower: np.ndarray, lengths: np.ndarray, gains: np.ndarray) -> None:
    for node in range(len(gains)):
        for i in range(gains.shape[1]):
            gains[node, i, i] = 1
        if node == len(lengths) or lengths[node] != 0:
            _solve(lower[node], gains[node])


def node_gains(passed: Passed) -> Float[np.ndarray, "E+1 D D"]:
    """Return each node's M⁻¹: how its mean follows its parent's, and how its message shrinks."""
    gains = np.zeros_like(passed.lower)
    _invert(passed.lower, passed.lengths, gains)
    return gains


def node_spreads(passed: Passed, gains: np.ndarray) -> Float[np.ndarray, "E+1 D D"]:
    """Return each node's covariance, given its parent."""
    spreads = gains * np.append(passed.lengths, 1)[:, None, None]
    spreads[-1] = passed.root_factor @ gains[-1] @ passed.root_factor.T
    return spreads


@numba_kernel
def _add_product(gain: np.ndarray, source: np.ndarray, total: np.ndarray) -> None:
    for i in range(len(gain)):
        for k in range(len(gain)):
            multiple = gain[i, k]
            for j in range(source.shape[1]):
                total[i, j] += multiple * source[k, j]


@numba_kernel
def send_columns_up(gains: np.ndarray, parents: np.ndarray, columns: np.ndarray) -> None:
    """Among the inner nodes, add each one's further right-hand sides to its parent's."""
    for node in range(len(parents)):
        _add_product(gains[node], columns[node], columns[parents[node]])


@numba_kernel
def send_columns_down(gains: np.ndarray, parents: np.ndarray, columns: np.ndarray) -> None:
    """Among the inner nodes, add to each one's means what it takes from its parent's."""
    for node in range(len(parents) - 1, -1, -1):
        _add_product(gains[node], columns[parents[node]], columns[node])
