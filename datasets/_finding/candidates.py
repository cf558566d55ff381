"""The terms that may be found, and the evidence for each.

A candidate has some columns B, and a few *shapes*: priors N(0, v S S') on their coefficients, which
expect more or less of the finer waves. With e the eigenvalues of S'B'C⁻¹B S, and r the scores along
them, its log Bayes factor is the most, over v and the shapes, of

    Σ (v r² / (1 + v e) − log(1 + v e)) / 2.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._bases import USUAL_KNOTS, Waves
from taskgrove.datasets._finding.working_model import Information, WorkingModel
from taskgrove.datasets._terms import COSINES, Pair, Smooth, SplineCurve, TaskCurve, bends, products

MOST_COSINES = 24  # of a curve
_SQUARES = np.logspace(-7, 2, 37)  # the mean squares of a term that are tried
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

    @cached_property
    def waves(self) -> Waves:
        return Waves.of(self.x, self.weights, MOST_COSINES)

    def columns(self, cosines: int) -> Float[np.ndarray, "N W"]:
        """Return its line and its first cosines, or its levels."""
        return self.waves.first(cosines).at(self.x)


def log_bayes_factor(information: Information) -> tuple[float, float]:
    """Return the most evidence for columns that have one variance v, and that v."""
    sizes, axes = np.linalg.eigh(information.precision)
    scores = (information.score[..., None, :] @ axes).ravel()
    widened = _SQUARES[:, None] * np.maximum(sizes, 0).ravel() / information.excess
    gains = _SQUARES[:, None] * (scores / information.excess) ** 2 / (1 + widened)
    found = information.gain + (gains - np.log1p(widened)).sum(1) / 2
    return float(found.max()), float(_SQUARES[found.argmax()])


def evidence_of(informations: Sequence[Information]) -> float:
    """Return the log Bayes factor, where the model takes its best noise with and without them."""
    return max(log_bayes_factor(x)[0] for x in informations) - max(x.gain for x in informations)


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
    def shapes(self) -> list[Float[np.ndarray, "M W"]]:
        """List the factors S."""

    @abstractmethod
    def term(self, loadings: Float[np.ndarray, "M W"]) -> Smooth:
        """Return the term that a fit gets for it."""

    @abstractmethod
    def cost(self, loadings: Float[np.ndarray, "M W"]) -> int:
        """Say how many shared columns would cost a fit as much."""

    def tried(self, model: WorkingModel) -> Trial:
        """Find its best shape, and the evidence for it."""
        columns = self.columns()
        squares = columns.T * model.shares @ columns
        shapes = self.shapes()
        shapes = [x / np.sqrt(max(np.sum(x * (squares @ x)), 1e-12)) for x in shapes]

        def best_for(information: Information) -> Trial:
            trials = [Trial(*log_bayes_factor(information.of(each)), each) for each in shapes]
            return max(trials, key=lambda trial: trial.evidence)

        if not self.is_by_task:
            return best_for(model.information(columns, shapes[0]))
        informations = model.informations_by_task(columns, shapes[0])
        best, without = best_for(next(informations)), 0.0
        for information in informations if best.evidence > _PROMISING else ():
            trial, without = best_for(information), max(without, information.gain)
            if trial.evidence < best.evidence:
                break
            best = trial
        return best._replace(evidence=best.evidence - without)

    def pruned(self, trial: Trial, model: WorkingModel, most: int) -> Trial:
        """Leave out any directions that would only cost time."""
        return trial


@dataclass(frozen=True)
class CurveCandidate(Candidate):
    """A bend that all tasks share. The fit gives it a spline, with as many knots as it needs."""

    feature: Feature

    def columns(self) -> Float[np.ndarray, "N M"]:
        """Return the cosines, and the square and the cube, which follow a tail better."""
        line, cosines = np.split(self.feature.columns(MOST_COSINES), [1], 1)
        powers = np.hstack([line**2, line**3])
        shares = self.feature.weights / self.feature.weights.sum()
        powers -= shares @ powers
        bent = np.hstack([powers / np.maximum(np.sqrt(shares @ powers**2), 1e-12), cosines])
        return bent - line * (shares @ (line * bent)) / (shares @ line**2)

    def shapes(self) -> list[Float[np.ndarray, "M W"]]:
        orders = np.append([2, 3], self.feature.waves.orders[1:])
        return [np.diag(orders**-decay) for decay in (2.0, 0.5)]

    def term(self, loadings: np.ndarray) -> Smooth:
        return SplineCurve(self.feature.name)

    def cost(self, loadings: np.ndarray) -> int:
        return min(USUAL_KNOTS, len(self.feature.waves.knots)) + 1


@dataclass(frozen=True)
class PairCandidate(Candidate):
    """The products of two features' waves. The one with more values is the first."""

    first: Feature
    second: Feature

    @property
    def _cosines(self) -> int:
        return _PAIR_COSINES[not self.second.waves.can_bend]

    @property
    def _waves(self) -> tuple[Waves, Waves]:
        return self.first.waves.first(self._cosines), self.second.waves.first(self._cosines)

    def columns(self) -> Float[np.ndarray, "N M"]:
        return products(self.first.columns(self._cosines), self.second.columns(self._cosines))

    def shapes(self) -> list[Float[np.ndarray, "M W"]]:
        """Waves i and j have the sd (i² + j²)^(−decay / 2). The last shape has the lines alone."""
        first, second = self._waves
        if not first.can_bend:
            return [np.eye(len(first.means) * len(second.means))]
        orders = np.hypot.outer(first.orders, second.orders).ravel()
        of_lines = len(second.means) if second.has_levels else 1
        return [*(np.diag(orders**-x) for x in _PAIR_DECAYS), np.eye(len(orders), of_lines)]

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

    def shapes(self) -> list[Float[np.ndarray, "M W"]]:
        feature = self.feature
        waves = feature.waves.first(COSINES)
        return [bends(waves, feature.x, feature.weights, decay) for decay in (2.5, 1.0)]

    def term(self, loadings: np.ndarray) -> Smooth:
        waves = self.feature.waves.first(COSINES)
        return TaskCurve.of(self.feature.name, self.task_column, waves=waves, loadings=loadings)

    def cost(self, loadings: np.ndarray) -> int:
        return 3 * loadings.shape[1]
