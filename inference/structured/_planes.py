"""Dual coordinate descent on a cache of cutting planes, in compiled code.

Example i pays C ℓ(ξ), where ξ is the largest `margin - w·a` among its planes. Each plane has a dual
variable α ≥ 0, and w = Σ α a. With A the sum of an example's α, the dual objective is

    Σ α margin - |w|² / 2 - Σ C ℓ*(A / C)

and the loss enters only through its conjugate ℓ*.
"""

import math
from typing import NamedTuple

import numpy as np

from taskgrove._core import numba_kernel
from taskgrove.models.structured import Rows

SQUARED_HINGE, HINGE, LOGISTIC = range(3)
_PATIENCE = 12  # visits at α = 0, after which a plane is dropped
_TINY = 1e-12


class Cache(NamedTuple):
    """Planes in one pool. Those of an example form a list, from `heads` along `links` to -1."""

    used: np.ndarray  # one number: the planes in the pool, dropped ones included
    heads: np.ndarray
    planes: Rows
    margins: np.ndarray
    squares: np.ndarray  # |a|²
    alphas: np.ndarray
    earlier: np.ndarray  # each α a sweep ago
    links: np.ndarray
    idle: np.ndarray


@numba_kernel
def _dot(planes: Rows, p: int, vector: np.ndarray) -> float:
    total = 0.0
    for f in range(np.uint64(planes.starts[p]), np.uint64(planes.starts[p + 1])):
        total += planes.values[f] * vector[np.uint32(planes.places[f])]
    return total


@numba_kernel
def _add(planes: Rows, p: int, amount: float, vector: np.ndarray) -> None:
    for f in range(np.uint64(planes.starts[p]), np.uint64(planes.starts[p + 1])):
        vector[np.uint32(planes.places[f])] += amount * planes.values[f]


@numba_kernel
def _collect(source: Rows, p: int, scratch: np.ndarray, planes: Rows, end: int) -> int:
    """Move what `scratch` holds at a row's places to the end of the pool."""
    for f in range(source.starts[p], source.starts[p + 1]):
        place = source.places[f]
        if abs(scratch[place]) > _TINY:
            planes.places[end] = place
            planes.values[end] = scratch[place]
            end += 1
        scratch[place] = 0.0
    return end


@numba_kernel
def add_planes(
    cache: Cache,
    rows: np.ndarray,
    found: Rows,
    losses: np.ndarray,
    golds: Rows,
    signs: np.ndarray,
    lengths: np.ndarray,
    floor: float,
    weights: np.ndarray,
    scratch: np.ndarray,
    slacks: np.ndarray,
    spent: np.ndarray,
) -> None:
    """Make a plane of each structure found, and keep it if it beats `floor` and those cached.

    `signs` is 0 for a labelled example, and otherwise y. A positive's plane replaces its last, and
    takes over its α. Each example's ξ goes to `slacks`, and its Σ α (margin - w·a) to `spent`.
    """
    planes = cache.planes
    for n, row in enumerate(rows):
        p = cache.used[0]
        sign = signs[row]
        end = planes.starts[p]
        if sign == 0:
            _add(golds, row, 1.0, scratch)
            _add(found, n, -1.0, scratch)
            end = _collect(golds, row, scratch, planes, end)
        else:
            _add(found, n, sign / lengths[row], scratch)
            planes.places[end] = len(weights) - 1
            planes.values[end] = sign
            end += 1
        planes.starts[p + 1] = end = _collect(found, n, scratch, planes, end)
        cache.margins[p] = 1.0 if sign else losses[n]
        slacks[row] = cache.margins[p] - _dot(planes, p, weights)

        top = floor
        spent[row] = 0.0
        q = cache.heads[row]
        while q >= 0:
            slack = cache.margins[q] - _dot(planes, q, weights)
            top = max(top, slack)
            spent[row] += cache.alphas[q] * slack
            q = cache.links[q]
        if sign > 0 or slacks[row] > top + _TINY:
            cache.squares[p] = 0.0
            for f in range(planes.starts[p], end):
                cache.squares[p] += planes.values[f] ** 2
            cache.alphas[p] = 0.0
            cache.idle[p] = 0
            cache.links[p] = cache.heads[row]
            if sign > 0 and cache.links[p] >= 0:
                old = cache.links[p]
                cache.links[p] = -1
                cache.alphas[p] = cache.alphas[old]
                cache.alphas[old] = 0.0
            cache.heads[row] = p
            cache.earlier[p] = cache.alphas[p]
            cache.used[0] += 1


@numba_kernel
def _step(loss: int, cost: float, total: float, slack: float, square: float) -> float:
    """The best change in one α, were it free to go below 0."""
    if loss == SQUARED_HINGE:
        return (slack - total / (2 * cost)) / (square + 1 / (2 * cost))
    if loss == HINGE:
        return min(slack / max(square, _TINY), cost - total)
    # The new slack t solves t = slack - square (C sigmoid(t) - A): Newton's method, in a bracket.
    low = slack - square * (cost - total)
    high = slack + square * total
    t = slack
    share = 0.5
    for _ in range(100):
        share = 0.5 + 0.5 * math.tanh(t / 2)
        excess = t - slack + square * (cost * share - total)
        if abs(excess) < 1e-10:
            break
        low, high = (low, t) if excess > 0 else (t, high)
        t -= excess / (1 + square * cost * share * (1 - share))
        if not low + 0.01 * (high - low) < t < high - 0.01 * (high - low):
            t = (low + high) / 2
    return cost * share - total


@numba_kernel
def descend(
    cache: Cache,
    rows: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    loss: int,
    weights: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Visit each example: a step on each α, then one that moves α between two of its planes.

    The second leaves A as it is. The hinge needs that once A is at its bound, and the other losses
    gain by it, because an example's planes are much alike.
    """
    planes = cache.planes
    alphas = cache.alphas
    for row in rows:
        total = 0.0
        p = cache.heads[row]
        while p >= 0:
            total += alphas[p]
            p = cache.links[p]

        up = -1
        down = -1
        most = -np.inf
        least = np.inf
        p = cache.heads[row]
        previous = -1
        while p >= 0:
            slack = cache.margins[p] - _dot(planes, p, weights)
            change = max(_step(loss, costs[row], total, slack, cache.squares[p]), -alphas[p])
            if change != 0:
                _add(planes, p, change, weights)
                alphas[p] += change
                total += change
                slack -= change * cache.squares[p]
            cache.idle[p] = 0 if alphas[p] > 0 or signs[row] > 0 else cache.idle[p] + 1
            if cache.idle[p] <= _PATIENCE:
                previous = p
                if slack > most:
                    up = p
                    most = slack
                if slack < least and alphas[p] > 0:
                    down = p
                    least = slack
            elif previous < 0:
                cache.heads[row] = cache.links[p]
            else:
                cache.links[previous] = cache.links[p]
            p = cache.links[p]

        if down >= 0 and up != down:
            gain = cache.margins[up] - cache.margins[down]
            gain -= _dot(planes, up, weights) - _dot(planes, down, weights)
            _add(planes, up, 1.0, scratch)
            distance = cache.squares[up] + cache.squares[down] - 2 * _dot(planes, down, scratch)
            _add(planes, up, -1.0, scratch)
            change = max(min(gain / max(distance, _TINY), alphas[down]), -alphas[up])
            _add(planes, up, change, weights)
            _add(planes, down, -change, weights)
            alphas[up] += change
            alphas[down] -= change


@numba_kernel
def live_planes(cache: Cache) -> tuple[np.ndarray, np.ndarray]:
    """The planes that have not been dropped, and their examples, in order of example."""
    found = np.empty(cache.used[0], np.int64)
    owners = np.empty(cache.used[0], np.int64)
    count = 0
    for row, p in enumerate(cache.heads):
        while p >= 0:
            found[count] = p
            owners[count] = row
            count += 1
            p = cache.links[p]
    return found[:count], owners[:count]
