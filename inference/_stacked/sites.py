"""Expectation propagation for rows with several predictors: one R × R site a row, all at once.

A row of weight w is w copies of one site. Under a weight of 1, its cavity lacks only that share.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Float, cores, threaded_map
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.datasets._joint import JointFamily, JointForecast, is_joint, times
from taskgrove.inference._base import Summary, check_memory
from taskgrove.inference._gaussian import Site
from taskgrove.inference._stacked.rows import StackedRows
from taskgrove.inference._stacked.updates import cavity_of, expanded, log_site_mass, sites_for

_PIECE = 16_384  # rows, whose arrays stay in a core's cache
_FIRST_DAMPING, _MOST_DAMPING, _LEAST_DAMPING = 0.7, 0.9, 0.05
_FEW_COPIES = 16  # past which a row's copies add up their steps
_LONGEST_MOVE = 3.0  # of a predictor in one sweep, past which the sites go halfway back
_MOST_RETREATS = 4
_COPIES_HELD = 16  # of the rows' sites, during a sweep


def scaled(sites: Site, by: Float[np.ndarray, " N"]) -> Site:
    """Raise each row's site to its own power."""
    return Site(by[:, None, None] * sites.precision, by[:, None] * sites.shift)


def towards(old: Site, new: Site, share: Float[np.ndarray, " N"]) -> Site:
    """Move each row's site this share of the way to another."""
    step = scaled(Site(new.precision - old.precision, new.shift - old.shift), share)
    return Site(old.precision + step.precision, old.shift + step.shift)


def _in_pieces(function: Callable[[Any], tuple], count: int) -> list[np.ndarray]:
    """Apply a function to the rows a slice at a time, on every core, and join what it returns."""
    pieces = [slice(start, start + _PIECE) for start in range(0, count, _PIECE)]
    found = threaded_map(function, pieces, min(cores(), len(pieces)))
    return [np.concatenate(each) for each in zip(*found, strict=True)]


class StackedCavities(NamedTuple):
    """What all the other rows say of each row's predictors."""

    rows: Design
    forecast: JointForecast  # with any offset

    def _family(self, likelihood: Family, rows: Any) -> JointFamily:
        assert is_joint(likelihood)
        return likelihood.given(trials=self.rows.trials).of_rows(rows)

    def proposal(self, likelihood: Family) -> list[np.ndarray]:
        """Return each row's log Z, g and P."""

        @np.errstate(all="ignore")
        def of_piece(rows: Any) -> tuple:
            return expanded(
                self._family(likelihood, rows), self.rows.y[rows], self.forecast.take(rows)
            )

        return _in_pieces(of_piece, len(self.rows))

    def log_masses(self, likelihood: Family) -> Float[np.ndarray, " N"]:
        """Return each row's log Z."""

        @np.errstate(all="ignore")
        def of_piece(rows: Any) -> tuple:
            family = self._family(likelihood, rows)
            return family.joint_tilted(self.rows.y[rows], self.forecast.take(rows))[:1]

        return _in_pieces(of_piece, len(self.rows))[0]

    def counts(self) -> tuple[Float[np.ndarray, " N"], float]:
        """Return each row's copies, which are its weight, and its power."""
        return self.rows.row_weights, 1.0


class StackedSites:
    """The rows' sites, under the design's likelihood, or one that starts as given."""

    def __init__(self, design: Design, likelihood: Family | None = None) -> None:
        self.likelihood = likelihood or design.family
        count = 1 + len(design.parts)
        check_memory(8.0 * _COPIES_HELD * len(design) * count**2, "Use fewer rows or classes.")
        self._design = design = design.take(design.row_weights > 0)
        self._rows = StackedRows(design)
        self._offsets = np.zeros((len(design), count))
        self._offsets[:, 0] = 0 if design.offset is None else design.offset
        self._damping = np.full(design.num_tasks, _FIRST_DAMPING)
        self._last_step = np.zeros_like(self._offsets)
        self._before: tuple[Site, np.ndarray] | None = None  # the last sites, and their means
        self._constant = 0.0

        family = self.likelihood.given(trials=design.trials)
        assert is_joint(family)
        f, (_, slope, curvature) = family.first_expansion(design.y, design.row_weights, count)
        self._take(Site(curvature, slope + times(curvature, f - self._offsets)))

    def _take(self, sites: Site) -> None:
        self._sites = sites
        self.summary = self._rows.summary(scaled(sites, self._design.row_weights), self._constant)

    def _posterior(self, marginals: Callable[[Summary], Any]) -> JointForecast:
        """Find the rows' posterior. Far from a peak, the last step may have been much too long."""
        found = self._rows.moments(marginals(self.summary))
        for _ in range(_MOST_RETREATS):
            if self._before is None or np.abs(found.means - self._before[1]).max() < _LONGEST_MOVE:
                break
            self._take(towards(self._sites, self._before[0], np.full(len(self._design), 0.5)))
            found = self._rows.moments(marginals(self.summary))
        self._before = self._sites, found.means
        return found

    @np.errstate(all="ignore")  # the caller looks for what is not finite
    def refresh(self, marginals: Callable[[Summary], Any], learn: Callable | None = None) -> float:
        """Sweep every row once, as `EPSites.refresh` does."""
        weights = self._design.row_weights
        posterior = self._posterior(marginals)
        cavity = cavity_of(scaled(self._sites, np.minimum(weights, 1)), posterior)
        with_offsets = cavity._replace(means=cavity.means + self._offsets)
        cavities = StackedCavities(self._design, with_offsets)
        found, moves = (
            (cavities.proposal(self.likelihood), []) if learn is None else learn(cavities)
        )
        log_mass, slope, precision = found
        assert is_joint(self.likelihood)
        wanted = sites_for(self.likelihood, slope, precision, cavity, weights)
        sites, change = self._damped(wanted, posterior)
        # Each site is scaled so that, times its cavity, it has the mass that the true factor has.
        self._constant = float(weights @ (log_mass - log_site_mass(sites, cavity)))
        self._take(sites)
        return max([change, *(move.change for move in moves)])

    def _damped(self, wanted: Site, posterior: JointForecast) -> tuple[Site, float]:
        """Move the sites towards those, and return the largest undamped step, in sds of f.

        A task whose steps turn back takes shorter ones.
        """
        design = self._design
        weights = design.row_weights
        in_precision = wanted.precision - self._sites.precision
        step = wanted.shift - self._sites.shift - times(in_precision, posterior.means)
        moves = times(posterior.covariance, step)
        agreement = design.totals(weights * np.einsum("nr,nr->n", moves, self._last_step))
        self._last_step = step
        longer = self._damping * np.where(agreement < 0, 0.7, 1.05)
        self._damping = np.clip(longer, _LEAST_DAMPING, _MOST_DAMPING)

        relative = in_precision @ posterior.covariance
        squares = np.maximum(
            np.einsum("nr,nr->n", moves, step), np.einsum("nrs,nsr->n", relative, relative)
        )
        change = np.sqrt(np.abs(squares)) * np.maximum(weights / _FEW_COPIES, 1)
        return towards(self._sites, wanted, self._damping[design.task]), float(change.max())
