"""Gaussian integrals of a likelihood, by nodes about each integrand's own mode.

Nodes about the Gaussian would miss a large count's narrow peak. And a wide integrand may end in a
cliff, which Gauss-Hermite nodes miss, so each of its sides gets Gauss-Legendre nodes of its own.

If the likelihood is not log-concave, the integrand may have a shoulder, or a second mode near the
Gaussian's mean. It is then cut into pieces about both modes, each with Gauss-Legendre nodes.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, legendre

from taskgrove._core import EitherArray, bare_kernel, for_kernels
from taskgrove.datasets._glm.quadrature import Expansion

# Each Gauss-Hermite rule's nodes; the widest sd that it serves; and the greatest skewness, as a
# curvature that grows as e^f would give it.
_HERMITE_NODES = 5, 8, 20
_WIDEST = 0.4, 0.4, 0.6
_MOST_SKEWED = 0.06, 0.2, 0.6
_LEGENDRE = legendre.leggauss(24)
_PIECE = legendre.leggauss(6)
_CUTS = np.array([-15, -7, -3.5, -1.5, 0, 1.5, 3.5, 7, 15])  # in sds, about each place of note
_CONFLICT = 2.5  # sds of the Gaussian, past which one mode may hide another
_SHOULDERED = 0.4  # an sd, past which a tail that falls only as a line begins to count
_DROP = 18.0  # in the log integrand, from its mode to each end
_MOST_REACHES, _REACHED = 7, 0.05  # the second is an error in that drop, as a share
_NEAR = 0.02  # sds from the mode
_MOST_STEPS = 200
_BLOCK = 12_000  # rows times nodes


@cache
def _hermite_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a column of nodes, and one of the widths that they stand for, in sds."""
    nodes, weights = hermite_e.hermegauss(count)
    return nodes[:, None], (weights * np.exp(nodes**2 / 2))[:, None]


class _Integrand(NamedTuple):
    """`log_likelihood(f, *facts)` times a Gaussian, for each row. Distances are from its mean."""

    log_likelihood: Callable[..., Expansion]
    mean: np.ndarray
    variance: np.ndarray
    facts: Sequence[Any]  # each is a number, or has one for each row

    def of_rows(self, rows: np.ndarray) -> "_Integrand":
        """Keep these rows, which are in order."""
        if len(rows) == len(self.mean):
            return self
        facts = [each[rows] if each.ndim else each for each in self.facts]
        return _Integrand(self.log_likelihood, self.mean[rows], self.variance[rows], facts)

    def likelihood_at(self, distance: np.ndarray) -> Expansion:
        found = self.log_likelihood(self.mean + distance, *self.facts)
        return Expansion._make(_shaped(each, distance.shape) for each in found)

    def at(self, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log of the integrand, and its slope."""
        value, slope, _ = self.likelihood_at(distance)
        score = distance / self.variance
        return value - score * distance / 2, slope - score


def _shaped(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    is_ready = isinstance(values, np.ndarray) and values.shape == shape
    return for_kernels(values if is_ready else np.broadcast_to(values, shape))


@bare_kernel
def _step_to_modes(
    done: int,
    rows: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    variance: np.ndarray,
    search: np.ndarray,
) -> int:
    """Take a Newton step in these rows, given their likelihood's slopes and curvatures.

    The `search` holds each row's distance, its sd, and the ends of its bracket. The rows that are
    still far from their modes are moved to the front, and their number is returned.
    """
    reach = 2 * 1.3 ** (done - 1.0)
    left = 0
    for i in range(len(rows)):
        row = rows[i]
        distance = search[0, row]
        slope = slopes[i] - distance / variance[row]
        curvature = max(curvatures[i], 0.0) + 1 / variance[row]  # so that the steps go uphill
        ahead = distance + slope / curvature
        # Where the curvature changes within an sd, a short step in sds may still be a long one.
        is_far = done == 0 or slope * slope > _NEAR**2 * curvature * min(curvature, 1.0)
        if done:
            search[2 if slope > 0 else 3, row] = distance
            ahead = min(max(ahead, distance - reach), distance + reach)
            if is_far and not search[2, row] < ahead < search[3, row]:
                ahead = (search[2, row] + search[3, row]) / 2
        search[0, row] = ahead
        search[1, row] = 1 / np.sqrt(curvature)
        rows[left] = row
        left += is_far
    return left


def _modes(integrand: _Integrand, guess: Any) -> tuple[np.ndarray, np.ndarray]:
    """Find each one's distance and sd by Newton's method, which after one step has a bracket."""
    rows = np.arange(len(integrand.mean))
    search = np.empty((4, len(rows)))
    modes, sds, low, high = search
    modes[:], low[:], high[:] = guess - integrand.mean, -np.inf, np.inf
    for done in range(_MOST_STEPS):
        _, slope, curvature = integrand.of_rows(rows).likelihood_at(modes[rows])
        rows = rows[: _step_to_modes(done, rows, slope, curvature, integrand.variance, search)]
        if not len(rows):
            break
    return modes, sds


def _sides(integrand: _Integrand, modes: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, ...]:
    """Nodes and weights from each mode out to where the integrand has fallen by `_DROP`."""
    top, _ = integrand.at(modes)
    reach = np.outer([-1, 1], np.minimum(np.sqrt(2 * _DROP) * sds, 20))
    for _ in range(_MOST_REACHES):  # Newton's method, in the logs of the reach and of the drop
        value, slope = integrand.at(modes + reach)
        drop = np.maximum(top - value, 1e-9)
        elasticity = np.maximum(-slope * reach / drop, 1)
        reach = reach * np.minimum((_DROP / drop) ** (1 / elasticity), 2)
        if np.abs(drop - _DROP).max() < _REACHED * _DROP:
            break
    nodes, weights = _LEGENDRE
    distances = modes + np.multiply.outer((nodes + 1) / 2, reach)
    widths = np.multiply.outer(weights / 2, np.abs(reach))
    return distances.reshape(-1, len(modes)), widths.reshape(-1, len(modes))


def _pieces(
    integrand: _Integrand, guess: np.ndarray, modes: np.ndarray, sds: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Nodes and weights between cuts about four places: these modes, those that are nearest to the
    Gaussian's mean, that mean itself, and the likelihood's own peak or cliff."""
    of_gaussian = np.sqrt(integrand.variance)
    places = [
        (modes, sds),
        _modes(integrand, integrand.mean),
        (0, of_gaussian),
        (guess - integrand.mean, np.minimum(of_gaussian, 1)),
    ]
    cuts = np.sort(np.vstack([centre + np.outer(_CUTS, sd) for centre, sd in places]), axis=0)
    lengths = np.diff(cuts, axis=0)
    nodes, weights = _PIECE
    distances = cuts[:-1] + np.multiply.outer((nodes + 1) / 2, lengths)
    widths = np.multiply.outer(weights / 2, lengths)
    return distances.reshape(-1, len(modes)), widths.reshape(-1, len(modes))


@bare_kernel
def _sum_nodes(
    rows: np.ndarray,
    variance: np.ndarray,
    modes: np.ndarray,
    distances: np.ndarray,
    widths: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    found: np.ndarray,
) -> None:
    """Expand these rows' log integrals, from the likelihood's expansion at each of their nodes."""
    for i in range(len(rows)):
        v, mode = variance[rows[i]], modes[rows[i]]
        half_precision = 0.5 / v
        top = -np.inf
        for q in range(len(distances)):
            top = max(top, values[q, i] - half_precision * distances[q, i] ** 2)
        mass = gap = square = slope = curvature = 0.0
        for q in range(len(distances)):
            share = np.exp(values[q, i] - half_precision * distances[q, i] ** 2 - top)
            share *= widths[q, i]
            mass += share
            gap += share * (distances[q, i] - mode)
            square += share * (distances[q, i] - mode) ** 2
            slope += share * slopes[q, i]
            curvature += share * (curvatures[q, i] - slopes[q, i] ** 2)
        gap, slope = gap / mass, slope / mass
        kept = (square / mass - gap * gap) / v
        # Both forms are exact. One cancels where the row says little, and one where it says much.
        is_weak = kept > 0.9 and v < 1
        found[0, rows[i]] = top + np.log(mass / np.sqrt(2 * np.pi * v))
        found[1, rows[i]] = slope if is_weak else (mode + gap) / v
        found[2, rows[i]] = curvature / mass + slope * slope if is_weak else (1 - kept) / v


@bare_kernel
def _choose_rules(
    modes: np.ndarray, sds: np.ndarray, variance: np.ndarray, is_concave: bool, rules: np.ndarray
) -> None:
    """Give each row the number of the first Gauss-Hermite rule that serves it, if any does."""
    for i in range(len(modes)):
        skewness = sds[i] * (1 - sds[i] ** 2 / variance[i])
        is_single = modes[i] ** 2 < _CONFLICT**2 * variance[i] and sds[i] <= _SHOULDERED
        rules[i] = len(_WIDEST)
        for rule in range(len(_WIDEST) if is_concave or is_single else 0):
            if sds[i] <= _WIDEST[rule] and skewness <= _MOST_SKEWED[rule]:
                rules[i] = rule
                break


def _blocks(rules: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """List each rule's rows, in blocks so small that their nodes stay in a core's cache."""
    for rule in np.bincount(rules).nonzero()[0].tolist():
        (rows,) = (rules == rule).nonzero()
        size = _BLOCK // (*_HERMITE_NODES, 2 * len(_LEGENDRE[0]))[rule]
        for start in range(0, len(rows), size):
            yield rule, rows[start : start + size]


@np.errstate(all="ignore")
def tilted_by_quadrature(
    log_likelihood: Callable[..., Expansion],
    facts: Sequence[EitherArray],
    guess: EitherArray,
    mean: EitherArray,
    variance: EitherArray,
    *,
    is_concave: bool = True,
) -> Expansion:
    """Expand log ∫ exp(log_likelihood(f, *facts)) N(f; mean, variance) df in the mean.

    The arguments broadcast. `guess` is an f near the likelihood's peak.
    """
    shape = np.broadcast(guess, mean, variance, *facts).shape
    guess, mean, variance = (_shaped(each, shape).ravel() for each in (guess, mean, variance))
    variance = np.maximum(variance, 1e-30)
    by_row = [_shaped(x, shape).ravel() if np.ndim(x) else np.float64(x) for x in facts]
    integrand = _Integrand(log_likelihood, mean, variance, by_row)
    modes, sds = _modes(integrand, guess)
    rules = np.empty(len(modes), int)
    _choose_rules(modes, sds, variance, bool(is_concave), rules)
    found = np.empty((3, len(modes)))
    for rule, rows in _blocks(rules):
        own, centres, spreads = integrand.of_rows(rows), modes[rows], sds[rows]
        if rule < len(_HERMITE_NODES):
            nodes, widths = _hermite_rule(_HERMITE_NODES[rule])
            distances, widths = centres + nodes * spreads, widths * spreads
        elif is_concave:
            distances, widths = _sides(own, centres, spreads)
        else:
            distances, widths = _pieces(own, guess[rows], centres, spreads)
        _sum_nodes(rows, variance, modes, distances, widths, *own.likelihood_at(distances), found)
    return Expansion(*found.reshape(3, *shape))
