"""The terms that may be found, and the evidence for each.

A candidate has some columns B, and a few *shapes*: priors N(0, v S S') on their coefficients, which
expect more or less of the finer waves. Its evidence is that of its best shape.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._bases import USUAL_KNOTS, Waves
from taskgrove.datasets._finding.evidence import Information, log_bayes_factor
from taskgrove.datasets._finding.working_model import WorkingModel
from taskgrove.datasets._terms import COSINES, Pair, Smooth, SplineCurve, TaskCurve, bends, products

MOST_COSINES = 24  # of a curve
_PAIR_COSINES = 6, 12  # of each of two numbers, and of a number beside levels or two values
_PAIR_DECAYS = 2.0, 1.0, 0.5
_PROMISING = 0.1  # a log Bayes factor, below which no other noise is tried
_TELLING = 0.1  # v e, below which the rows say too little of a direction to keep it


@dataclass(frozen=True, eq=False)
class Feature:
    """One feature in the rows that are searched."""

    name: str
    x: np.ndarray  # a number, or the indicators of a text feature's levels
    weights: Float[np.ndarray, " N"]
    keeps_columns: bool  # or else makes them anew at each use, for want of memory

    @cached_property
    def waves(self) -> Waves:
        return Waves.of(self.x, self.weights, MOST_COSINES)

    @cached_property
    def _all_columns(self) -> Float[np.ndarray, "N W"]:
        return self.waves.at(self.x)

    def columns(self, cosines: int) -> Float[np.ndarray, "N W"]:
        """Return its line and its first cosines, or its levels."""
        if self.keeps_columns:
            return self._all_columns[:, : self.waves.width(cosines)]
        return self.waves.first(cosines).at(self.x)


class Trial(NamedTuple):
    """A candidate in its best shape, which gives it a mean square of 1."""

    evidence: float
    variance: float
    loadings: Float[np.ndarray, "M W"]


class Candidate(ABC):
    """A term that may be added. Each is its own name in the working model."""

    is_by_task: ClassVar[bool] = False

    @abstractmethod
    def columns(self) -> Float[np.ndarray, "N M"]:
        """Make the columns that its shapes mix."""

    @abstractmethod
    def tried(self, model: WorkingModel) -> Trial:
        """Find its best shape, and the evidence for it."""

    @abstractmethod
    def term(self, loadings: Float[np.ndarray, "M W"]) -> Smooth:
        """Return the term that a fit gets for it."""

    @abstractmethod
    def cost(self, loadings: Float[np.ndarray, "M W"]) -> int:
        """Say how many shared columns would cost a fit as much."""

    def pruned(self, trial: Trial, model: WorkingModel, most: int) -> Trial:
        """Leave out any directions that would only cost time."""
        return trial


class _SharedCandidate(Candidate):
    """One whose coefficients all tasks have in common."""

    @abstractmethod
    def shapes(self) -> list[Float[np.ndarray, " W"]]:
        """List the diagonals of the factors S. A short one leaves out the later columns."""

    def tried(self, model: WorkingModel) -> Trial:
        columns = self.columns()
        means = np.einsum("nm,nm,n->m", columns, columns, model.shares)
        shapes = [x / max(means[: len(x)] @ np.square(x), 1e-12) ** 0.5 for x in self.shapes()]
        sizes = np.einsum("nm,nm,m->n", columns, columns, np.square(shapes[0]))
        information = model.information(columns, sizes)
        found = [(*log_bayes_factor(information, sds), sds) for sds in shapes]
        evidence, variance, sds = max(found, key=lambda each: each[0])
        return Trial(evidence, variance, np.eye(len(means), len(sds)) * sds)


@dataclass(frozen=True)
class CurveCandidate(_SharedCandidate):
    """A bend that all tasks share. The fit gives it a spline, with as many knots as it needs."""

    feature: Feature

    def columns(self) -> Float[np.ndarray, "N M"]:
        """Return the cosines, and the square and the cube, which follow a tail better."""
        waves = self.feature.columns(MOST_COSINES).T
        line = waves[0]
        shares = self.feature.weights / self.feature.weights.sum()
        powers = np.array([line * line, line * line * line])
        powers -= (powers @ shares)[:, None]
        powers /= np.maximum(np.sqrt(np.square(powers) @ shares), 1e-12)[:, None]
        bent = np.concatenate([powers, waves[1:]])
        bent -= (bent @ (shares * line) / (shares @ np.square(line)))[:, None] * line
        return bent.T

    def shapes(self) -> list[Float[np.ndarray, " W"]]:
        orders = np.append([2, 3], self.feature.waves.orders[1:])
        return [orders**-decay for decay in (2.0, 0.5)]

    def term(self, loadings: np.ndarray) -> Smooth:
        return SplineCurve(self.feature.name)

    def cost(self, loadings: np.ndarray) -> int:
        return min(USUAL_KNOTS, len(self.feature.waves.knots)) + 1


@dataclass(frozen=True)
class PairCandidate(_SharedCandidate):
    """The products of two features' waves. The one with more values is the first."""

    first: Feature
    second: Feature

    @property
    def _cosines(self) -> int:
        return _PAIR_COSINES[not self.second.waves.can_bend]

    @cached_property
    def _waves(self) -> tuple[Waves, Waves]:
        return self.first.waves.first(self._cosines), self.second.waves.first(self._cosines)

    def columns(self) -> Float[np.ndarray, "N M"]:
        return products(self.first.columns(self._cosines), self.second.columns(self._cosines))

    def shapes(self) -> list[Float[np.ndarray, " W"]]:
        """Waves i and j have the sd (i² + j²)^(−decay / 2). The last shape has the lines alone."""
        first, second = self._waves
        if not first.can_bend:
            return [np.ones(len(first.means) * len(second.means))]
        orders = np.hypot.outer(first.orders, second.orders).ravel()
        of_lines = len(second.means) if second.has_levels else 1
        return [*(orders**-x for x in _PAIR_DECAYS), np.ones(of_lines)]

    def pruned(self, trial: Trial, model: WorkingModel, most: int) -> Trial:
        columns = self.columns() @ trial.loadings
        sizes, axes = np.linalg.eigh(columns.T * model.precisions @ columns)
        count = np.clip(np.sum(trial.variance * sizes > _TELLING), 1, most)
        axes = axes[:, ::-1][:, :count]
        square = model.shares @ np.square(columns @ axes).sum(1)
        loadings = trial.loadings @ axes / np.sqrt(square)
        return Trial(trial.evidence, trial.variance * square, loadings)

    def term(self, loadings: np.ndarray) -> Smooth:
        sides = self.first.name, self.second.name
        term = Pair(":".join(sides), sides, self._waves, loadings)
        means = np.average(self.columns() @ loadings, 0, self.first.weights)
        return replace(term, means=tuple(means.tolist()))

    def cost(self, loadings: np.ndarray) -> int:
        return loadings.shape[1]


@dataclass(frozen=True)
class TaskCurveCandidate(Candidate):
    """Each task's own bend."""

    feature: Feature
    task_column: str

    is_by_task = True

    def columns(self) -> Float[np.ndarray, "N M"]:
        return self.feature.columns(COSINES)

    def tried(self, model: WorkingModel) -> Trial:
        columns = self.columns()
        weights = self.feature.weights
        moments = columns.T * (weights / weights.sum()) @ columns
        shapes = [bends(moments, decay) for decay in (2.5, 1.0)]

        def best_for(information: Information) -> Trial:
            trials = [Trial(*log_bayes_factor(information.of(each)), each) for each in shapes]
            return max(trials, key=lambda trial: trial.evidence)

        informations = model.informations_by_task(columns, np.square(columns @ shapes[0]).sum(1))
        best, without = best_for(next(informations)), 0.0
        for information in informations if best.evidence > _PROMISING else ():
            trial, without = best_for(information), max(without, information.gain)
            if trial.evidence < best.evidence:
                break
            best = trial
        return best._replace(evidence=best.evidence - without)

    def term(self, loadings: np.ndarray) -> Smooth:
        waves = self.feature.waves.first(COSINES)
        return TaskCurve.of(self.feature.name, self.task_column, waves=waves, loadings=loadings)

    def cost(self, loadings: np.ndarray) -> int:
        return 3 * loadings.shape[1]
