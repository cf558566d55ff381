"""Expectation propagation: one scalar site a row, all updated at once.

A row's site is the factor exp(shift f − precision f² / 2), on its f = x·w. Its cavity N(m, v) is
the posterior of f without that site. Let Z(m) be the mass of the cavity times the row's likelihood,
with g = d log Z / dm and c = −d² log Z / dm². The site that gives f the mean and the variance of
that product has

    precision = c / (1 − v c),    shift = (g + m c) / (1 − v c).
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, bare_kernel, cores, for_kernels, inlined, threaded_map
from taskgrove.datasets._families import Family
from taskgrove.inference._sites.columns import PIECE
from taskgrove.inference._sites.observations import Observations

_LEAST_DAMPING, _WARY_DAMPING = 0.05, 0.7
_UPHEAVAL = 0.5  # a relative change in a task's precision, at which its steps are wary
_SLIGHT_LEVERAGE = 0.25  # of all a task's rows, beside which a change in it is measured
_FEW_COPIES = 16  # up to which a row settles just when repeated rows would. More add up their steps
LEAST_SHARE = 1e-12  # of a precision, that is left when another is taken out of it

Factors = Float[np.ndarray, "2 N"]  # each row's precision, and its shift
Moments = tuple[Float[np.ndarray, " N"], Float[np.ndarray, " N"]]  # of f, but for its offset


class RowSites(NamedTuple):
    """The rows' sites, and what sets the length of each task's next step."""

    factors: Factors
    last_step: Float[np.ndarray, " N"]
    damping: Float[np.ndarray, " K"]

    @classmethod
    def first(cls, rows: Observations, likelihood: Family, count: int) -> "RowSites":
        """Start each site at the second-order expansion of the log likelihood at a first guess."""
        own = rows.known_to(likelihood)
        f = own.first_site_at(rows.y)
        _, slope, curvature = own.working(rows.y, f)
        share = (rows.copies > 0) * (1.0 if rows.power is None else rows.power)
        factors = np.array([share * curvature, share * (slope + curvature * (f - rows.offset))])
        return cls(factors, np.zeros(len(share)), np.ones(count))


class Cavities(NamedTuple):
    """What all the other rows say of each row's f, with its offset."""

    rows: Observations
    mean: Float[np.ndarray, " N"]
    variance: Float[np.ndarray, " N"]

    @classmethod
    def of(cls, rows: Observations, factors: Factors, moments: Moments) -> "Cavities":
        """Take each row's own site out of the posterior of its f."""
        mean, variance = np.empty((2, len(rows.y)))
        _find_cavities(rows.copies, rows.offset, factors, *moments, mean, variance)
        return cls(rows, mean, variance)

    def take(self, rows: np.ndarray | slice) -> "Cavities":
        return Cavities(self.rows.take(rows), self.mean[rows], self.variance[rows])

    def tilted(self, likelihood: Family) -> tuple[np.ndarray, ...]:
        """Return each row's log Z, g and c. Many rows go in pieces, one for a thread."""
        count = len(self.mean)
        if count <= PIECE:
            return self._tilted_at_once(likelihood)
        found = np.empty((3, count))

        def fill(start: int) -> None:
            piece = slice(start, start + PIECE)
            found[:, piece] = self.take(piece)._tilted_at_once(likelihood)  # noqa: SLF001

        list(threaded_map(fill, range(0, count, PIECE), cores()))
        return tuple(found)

    @np.errstate(all="ignore")  # the caller looks for what is not finite
    def _tilted_at_once(self, likelihood: Family) -> tuple[np.ndarray, ...]:
        rows = self.rows
        if likelihood.differs_by_task:
            found = np.empty((3, len(rows.y)))
            for task in np.unique(rows.task):
                is_own = rows.task == task
                found[:, is_own] = self.take(is_own).tilted(likelihood.of_task(task))
            return tuple(found)
        own = rows.known_to(likelihood)
        if rows.power is None:
            return own.tilted(rows.y, self.mean, self.variance)
        return own.powered(rows.y, self.mean, self.variance, rows.power)

    def log_masses(self, likelihood: Family) -> Float[np.ndarray, " N"]:
        """Return each row's log Z."""
        return self.tilted(likelihood)[0]

    def counts(self) -> tuple[Float[np.ndarray, " N"], np.ndarray | float]:
        """Return each row's copies, and its power."""
        return self.rows.copies, 1.0 if self.rows.power is None else self.rows.power

    def proposal(self, likelihood: Family) -> tuple[Float[np.ndarray, " N"], Factors]:
        """Return each row's log Z, and the site that it asks for."""
        rows = self.rows
        log_masses, slope, curvature = map(for_kernels, self.tilted(likelihood))
        if not likelihood.is_log_concave:
            own = rows.known_to(likelihood)
            curvature = floored(own, rows.y - self.mean, self.variance, slope, curvature)
        wanted = np.zeros((2, len(slope)))
        _find_sites(rows.copies, rows.offset, self.mean, self.variance, slope, curvature, wanted)
        return log_masses, wanted

    def constant(self, log_masses: Float[np.ndarray, " N"], factors: Factors) -> float:
        """Return what the marginal likelihood needs besides these sites.

        Each is scaled so that, times its cavity, it has the mass that the true factor has.
        """
        rows = self.rows
        return _log_scale(rows.copies, rows.offset, self.mean, self.variance, factors, log_masses)


def floored(
    family: Family, gap: np.ndarray, variance: np.ndarray, slope: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    """Raise c to the family's floor, for a y that is this `gap` above its cavity's mean.

    The floor stops at 1 / (2 v), since at 1 / v the site's precision would be infinite.
    """
    most = 0.5 / np.maximum(variance, 1e-300)
    return np.maximum(curvature, np.minimum(family.least_curvature(gap, slope), most))


class Step(NamedTuple):
    """One damped move of all the sites."""

    sites: RowSites
    residual: Factors  # the undamped move, in sds of f, times the root of each row's copies
    change: float  # how far off the sites were


def damped(rows: Observations, sites: RowSites, wanted: Factors, moments: Moments) -> Step:
    """Move the sites towards the `wanted`, which are overwritten, by each task's own share.

    With many rows a task this is Newton's method, which overshoots where the curvature falls away.
    So the share is cut while the task's precision is changing much. And if a step is r times the
    last, the share is divided by 1 − r, which would have ended a swing to and fro.

    The change is the largest undamped step of a row. Many small steps may yet move a task far, so
    it is at least the square of any task's upheaval, which is the order of Newton's next error.
    """
    residual = np.empty(wanted.shape)
    sums = np.zeros((len(sites.damping), 4))
    change = _measure(rows.task, rows.copies, *sites[:2], wanted, *moments, residual, sums)
    damping = sites.damping.copy()
    upheaval = _move(rows.task, sums, damping, sites.factors, wanted)
    return Step(RowSites(wanted, residual[1].copy(), damping), residual, max(change, upheaval**2))


@bare_kernel
def _find_cavities(
    copies: np.ndarray,
    offset: np.ndarray,
    factors: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
) -> None:
    for n in range(len(mean)):
        own_mean, own_variance = (mean[n], max(variance[n], 0.0)) if copies[n] else (0.0, 0.0)
        widening = 1 / max(1 - factors[0, n] * own_variance, LEAST_SHARE)
        m[n] = (own_mean - own_variance * factors[1, n]) * widening + offset[n]
        v[n] = own_variance * widening


@bare_kernel
def _find_sites(
    copies: np.ndarray,
    offset: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    wanted: np.ndarray,
) -> None:
    for n in range(len(m)):
        if copies[n]:
            c = 0.0 if curvature[n] < 0 else curvature[n]
            widening = 1 / max(1 - v[n] * c, LEAST_SHARE)
            wanted[0, n] = c * widening
            wanted[1, n] = (slope[n] + (m[n] - offset[n]) * c) * widening


@inlined
def site_exponent(precision: float, shift: float, m: float, v: float) -> float:
    """Return log ∫ site(f) N(f; m, v) df, but for its term −log(1 + precision v) / 2."""
    return ((2 * m + shift * v) * shift - precision * m * m) / (2 + 2 * precision * v)


@bare_kernel
def _log_scale(
    copies: np.ndarray,
    offset: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
    factors: np.ndarray,
    log_masses: np.ndarray,
) -> float:
    total = 0.0
    for n in range(len(m)):
        if copies[n]:
            exponent = site_exponent(factors[0, n], factors[1, n], m[n] - offset[n], v[n])
            total += copies[n] * (log_masses[n] - exponent + np.log(1 + factors[0, n] * v[n]) / 2)
    return total


@bare_kernel
def _measure(
    task: np.ndarray,
    copies: np.ndarray,
    factors: np.ndarray,
    last_step: np.ndarray,
    wanted: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    residual: np.ndarray,
    sums: np.ndarray,
) -> float:
    """Find the residual, and return its largest entry for one copy.

    Each task's `sums` are of its last step times itself and times this one, and then of its rows'
    leverages and of the sizes of the changes in them.
    """
    change = 0.0
    for n in range(len(mean)):
        in_precision = wanted[0, n] - factors[0, n]
        in_slope = wanted[1, n] - factors[1, n] - mean[n] * in_precision
        own_variance = max(variance[n], 0.0)
        narrowing, move = in_precision * own_variance, in_slope * np.sqrt(own_variance)
        change = max(change, max(abs(narrowing), abs(move)) * max(copies[n] / _FEW_COPIES, 1.0))
        root = np.sqrt(copies[n])
        residual[0, n], residual[1, n] = root * narrowing, root * move
        sums[task[n], 0] += last_step[n] * last_step[n]
        sums[task[n], 1] += last_step[n] * residual[1, n]
        sums[task[n], 2] += copies[n] * factors[0, n] * own_variance
        sums[task[n], 3] += copies[n] * abs(narrowing)
    return change


@bare_kernel
def _move(
    task: np.ndarray, sums: np.ndarray, damping: np.ndarray, old: np.ndarray, wanted: np.ndarray
) -> float:
    """Adapt the damping, and pull the wanted sites back by it. Returns the greatest upheaval."""
    greatest = 0.0
    for k in range(len(damping)):
        rate = min(max(sums[k, 1] / sums[k, 0], -1.0), 1 / 3) if sums[k, 0] > 0 else 0.1
        upheaval = sums[k, 3] / (sums[k, 2] + _SLIGHT_LEVERAGE) / _UPHEAVAL
        most = 1 - (1 - _WARY_DAMPING) * min(upheaval**2, 1.0)
        damping[k] = min(max(damping[k] / (1 - rate), _LEAST_DAMPING), most)
        greatest = max(greatest, upheaval)
    for part in range(2):
        for n in range(len(task)):
            wanted[part, n] = old[part, n] + damping[task[n]] * (wanted[part, n] - old[part, n])
    return greatest
