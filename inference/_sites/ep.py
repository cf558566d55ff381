"""Expectation propagation: one scalar site a row, all updated at once.

A row's cavity N(m, v) is the posterior of its f without its own site. Let Z(m) be the mass of the
cavity times the row's likelihood, with g = d log Z / dm and c = -d² log Z / dm². The site that
gives f the mean and the variance of that product has

    precision = c / (1 - v c),    shift = (g + m c) / (1 - v c).
"""

from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Float, segment_sum
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.inference._gaussian import Site
from taskgrove.inference._sites.batches import Batches, Pair
from taskgrove.inference._sites.sums import site_of_rows

_FIRST_DAMPING = 0.7
_LEAST_DAMPING = 0.05
_FEW_COPIES = 16  # up to which a row settles just when repeated rows would. More add up their steps


class Cavities(NamedTuple):
    """What all the other rows say of each row's f."""

    batches: Batches
    mean: Float[np.ndarray, "B R"]
    variance: Float[np.ndarray, "B R"]

    def tilted(self, likelihood: Family) -> tuple[np.ndarray, ...]:
        """Return each row's log Z, g and c."""
        batches = self.batches
        if likelihood.differs_by_task:
            return self._tilted_by_task(likelihood)
        own = batches.known_to(likelihood)
        if batches.power is None:
            return own.tilted(batches.y, self.mean, self.variance)
        return own.powered(batches.y, self.mean, self.variance, batches.power)

    @np.errstate(all="ignore")
    def log_masses(self, likelihood: Family) -> Float[np.ndarray, " N"]:
        """Return each real row's log Z."""
        return self.tilted(likelihood)[0][self.batches.real > 0]

    def counts(self, name: str) -> Float[np.ndarray, " N"]:
        """Return each real row's `copies` or its `power`."""
        values = getattr(self.batches, name)
        return (self.batches.real * (1 if values is None else values))[self.batches.real > 0]

    def _tilted_by_task(self, likelihood: Family) -> tuple[np.ndarray, ...]:
        found = np.empty((3, *self.batches.y.shape))
        for task in np.unique(self.batches.task):
            own = self.batches.task == task
            parts: tuple[Any, ...] = self.batches
            batches = Batches(*(part[own] if np.ndim(part) else part for part in parts))
            cavities = Cavities(batches, self.mean[own], self.variance[own])
            found[:, own] = cavities.tilted(likelihood.of_task(task))
        return tuple(found)


class RowSites(NamedTuple):
    """Each row's factor exp(shift f - precision f² / 2), on f = x·w."""

    precision: Float[np.ndarray, "B R"]
    shift: Float[np.ndarray, "B R"]
    last_step: Float[np.ndarray, "B R"]
    damping: Float[np.ndarray, " K"]


class Piece(NamedTuple):
    """Some rows with their present sites, which are swept together."""

    batches: Batches
    rows: RowSites

    @classmethod
    def first(cls, design: Design, likelihood: Family) -> "Piece":
        """Start each site at the second-order expansion of the log likelihood at a first guess."""
        batches = Batches.of(design)
        own = batches.known_to(likelihood)
        f = own.first_guess(batches.y)
        _, slope, curvature = own.working(batches.y, f)
        share = batches.real if batches.power is None else batches.real * batches.power
        shift = slope + curvature * (f - batches.offset)
        damping = np.full(design.num_tasks, _FIRST_DAMPING)
        rows = RowSites(curvature * share, shift * share, np.zeros_like(share), damping)
        return cls(batches, rows)

    def task_sites(self) -> Site:
        """Sum the rows' sites into one for each task."""
        batches, rows = self
        sums = site_of_rows(batches.X, batches.copies * rows.precision, batches.copies * rows.shift)
        return Site(*(segment_sum(part, batches.task, len(rows.damping)) for part in sums))


class Sweep(NamedTuple):
    """What one update of a piece gives."""

    piece: Piece
    sites: Site  # of its tasks
    constant: float  # what the marginal likelihood needs besides the sites
    change: float  # the largest undamped step, in sds of f
    cavities: Any  # the rows' `Cavities`, or else the `TaskCavities` of whole tasks


def cavity_of(rows: RowSites, mean: np.ndarray, variance: np.ndarray) -> Pair:
    """Return the mean and the variance that each row's f has without its own site."""
    remainder = np.maximum(1 - rows.precision * variance, 1e-12)
    return (mean - variance * rows.shift) / remainder, variance / remainder


def log_site_mass(rows: RowSites, m: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return log ∫ site(f) N(f; m, v) df for each row."""
    precision, shift, *_ = rows
    widening = 1 + precision * v
    exponent = ((2 * m + shift * v) * shift - precision * m * m) / widening
    return (exponent - np.log(widening)) / 2


def damped(
    piece: Piece, wanted: Pair, moments: Pair, most: float = _FIRST_DAMPING
) -> tuple[Piece, float]:
    """Move the sites at `most` so far towards the `wanted` precision and shift.

    Also returns the largest undamped step, in sds of f. `moments` are those of each row's f.
    """
    batches, rows = piece
    mean, variance = moments
    precision_step = wanted[0] - rows.precision
    shift_step = wanted[1] - rows.shift
    # A large task with one class overshoots to and fro, so each reversal shortens its steps.
    step = (shift_step - mean * precision_step) * np.sqrt(variance)
    by_batch = (batches.copies * step * rows.last_step).sum(1)
    agreement = segment_sum(by_batch, batches.task, len(rows.damping))
    damping = np.clip(rows.damping * np.where(agreement < 0, 0.7, 1.05), _LEAST_DAMPING, most)
    precision = rows.precision + damping[batches.task, None] * precision_step
    shift = rows.shift + damping[batches.task, None] * shift_step
    size = np.maximum(np.abs(step), np.abs(precision_step) * variance)
    change = (size * np.maximum(batches.copies / _FEW_COPIES, 1)).max()
    return Piece(batches, RowSites(precision, shift, step, damping)), float(change)


@np.errstate(all="ignore")  # the caller looks for what is not finite
def sweep(likelihood: Family, piece: Piece, moments: Pair) -> Sweep:
    """Update every row's site once, given the mean and the variance of its f."""
    batches = piece.batches
    real = batches.real
    m, v = cavity_of(piece.rows, *moments)
    cavities = Cavities(batches, m + batches.offset, v)
    log_mass, slope, curvature = cavities.tilted(likelihood)
    least = batches.known_to(likelihood).least_curvature(batches.y - m - batches.offset, slope)
    curvature = np.maximum(curvature, least) * real
    remainder = np.maximum(1 - v * curvature, 1e-12)
    wanted = curvature / remainder, (real * slope + m * curvature) / remainder
    piece, change = damped(piece, wanted, moments)
    # Each site is scaled so that, times its cavity, it has the mass that the true factor has.
    constant = (real * batches.copies * (log_mass - log_site_mass(piece.rows, m, v))).sum()
    return Sweep(piece, piece.task_sites(), float(constant), change, cavities)
