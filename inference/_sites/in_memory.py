"""EP on rows that are in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import Family
from taskgrove.inference._base import FixedSites, Job, Summariser, Summary, TermRows, TermSites
from taskgrove.inference._gaussian import BlockMarginals, Gaussian
from taskgrove.inference._runtime import Anderson, Move
from taskgrove.inference._sites.columns import TaskColumns
from taskgrove.inference._sites.ep import Cavities, Moments, RowSites, damped
from taskgrove.inference._sites.observations import Observations, in_single_trials
from taskgrove.inference._sites.serial import SerialRows
from taskgrove.inference._sites.sums import exact_summary
from taskgrove.inference._sites.whole_tasks import TaskCavities, WholeTasks
from taskgrove.inference._stacked import StackedSites

# Given the cavities, it returns their `proposal` under a likelihood whose parameters it has moved.
# Those moves are then extrapolated along with the sites, in place.
Learner = Callable[[Any], tuple[tuple, list[Move]]]


class EPSites:
    """The rows' sites by EP, under the design's likelihood, or one that starts as given."""

    def __init__(self, design: Design, likelihood: Family | None = None) -> None:
        design = in_single_trials(design)
        if (design.task[1:] < design.task[:-1]).any():
            design = design.take(np.argsort(design.task, kind="stable"))
        self.likelihood = likelihood or design.family
        self._rows = Observations.of(design)
        self._columns = TaskColumns(design)
        self._terms = TermRows(design) if design.layout.has_terms else None
        self._varying = design.layout.varying_places(design.size)
        self._whole_tasks: WholeTasks | None = None
        self._anderson = Anderson()
        self._take(RowSites.first(self._rows, self.likelihood.of_task(0), design.num_tasks), 0.0)

    def integrate_whole_tasks(self) -> None:
        """Integrate each task's varying weights at once from now on."""
        self._whole_tasks = WholeTasks(self._rows, self._columns.starts, len(self._varying))
        self._anderson = Anderson()

    def _take(self, sites: RowSites, constant: float) -> None:
        """Keep these sites, and add them up into the tasks'."""
        self._sites = sites
        precision, shift = self._rows.copies * sites.factors
        self.summary = Summary.of_sites(self._columns.sums(precision, shift), constant)
        if self._terms is not None:
            self.summary = self.summary._replace(terms=TermSites(self._terms, precision, shift))

    def refresh(self, marginals: Callable[[Summary], Any], learn: Learner | None = None) -> float:
        """Sweep every row once, as `Summariser` says, under a likelihood that may `learn` first."""
        now = marginals(self.summary)
        weights = now if self._terms is None else now.weights
        moments = self._columns.times(weights.mean), self._columns.variances(weights.covariance)
        if self._terms is not None:
            for own, more in zip(moments, self._terms.moments(now), strict=True):
                own += more
        cavities = self._cavities(weights, now, moments)
        (log_masses, wanted), moves = (learn or self._propose)(cavities)
        sites, residual, change = damped(self._rows, self._sites, wanted, moments)

        moves = [Move(sites.factors, residual, change), *moves]
        least = sites.factors[0] / 2
        if self._anderson.extrapolate(moves):
            sites.last_step[:] = 0
            # A precision must stay positive. The site keeps its slope at the mean.
            lacking = np.maximum(least - sites.factors[0], 0)
            sites.factors[0] += lacking
            sites.factors[1] += lacking * moments[0]
        self._take(sites, cavities.constant(log_masses, sites.factors))
        return max(move.change for move in moves)

    def _propose(self, cavities: Cavities | TaskCavities) -> tuple[tuple, list[Move]]:
        return cavities.proposal(self.likelihood), []

    def _cavities(
        self, weights: Gaussian, now: BlockMarginals, moments: Moments
    ) -> Cavities | TaskCavities:
        factors = self._sites.factors
        if self._whole_tasks is None:
            return Cavities.of(self._rows, factors, moments)
        of_varying = weights.covariance[:, self._varying]
        with_f = np.array([self._columns.times(each) for each in of_varying.swapaxes(0, 1)])
        if self._terms is not None:
            with_f += self._terms.with_weights(now)[:, self._varying].T
        return self._whole_tasks.cavities(factors, moments, of_varying[..., self._varying], with_f)


def ep_sites(design: Design, likelihood: Family | None = None) -> EPSites | StackedSites:
    """Return EP's sites, for rows of one predictor or of several."""
    return (StackedSites if design.parts else EPSites)(design, likelihood)


def summariser(job: Job) -> Summariser:
    """Return the job's own sites, or else exact ones, or else EP's."""
    if job.rows is not None:
        return job.rows
    if job.design.times is not None:
        return SerialRows(job.design)
    if job.likelihood.is_conjugate:
        return FixedSites(exact_summary(job.design))
    return ep_sites(job.design)
