"""Linear functions of the weights w and of the terms' coefficients γ: f = x·w_k + z·γ + offset.

A row's linear predictor is one. So are an effect, a level of a grouping and a point of a curve.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrmm

from taskgrove._core import Bool, Float, Int
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import Layout

_FEW_PRODUCTS = 500  # for each task, below which a call of BLAS would cost more than it saves


def variances(loadings: Float[np.ndarray, "M D"], covariance: np.ndarray) -> np.ndarray:
    """Return each row's l·Σ l, for one covariance Σ or for a stack of them."""
    return (loadings @ covariance * loadings).sum(-1)


class TermLoadings(NamedTuple):
    """The vectors z. Each is dense in its first W entries, and has G others at most."""

    dense: Float[np.ndarray, "M W"]
    places: Int[np.ndarray, "M G"]
    present: Bool[np.ndarray, "M G"]  # whether z is 1 at that place. It is 0 for a new level

    @classmethod
    def of(cls, design: Design) -> "TermLoadings":
        """Take the curves' columns and the groupings' levels from rows."""
        block = design.block
        known = np.ones(block.levels.shape, bool) if design.levels is None else design.levels >= 0
        return cls(block.basis, np.where(known, block.levels, 0), known)

    @classmethod
    def of_matrix(cls, dense: Float[np.ndarray, "M T"]) -> "TermLoadings":
        """Take each z whole."""
        return cls(dense, np.zeros((len(dense), 0), int), np.zeros((len(dense), 0), bool))

    def entries(self) -> tuple[Int[np.ndarray, "M W+G"], Float[np.ndarray, "M W+G"]]:
        """List the places and the values of each z's entries."""
        first = np.broadcast_to(np.arange(self.dense.shape[1]), self.dense.shape)
        return np.hstack([first, self.places]), np.hstack([self.dense, self.present])

    def times(self, coefficients: Float[np.ndarray, "S T"]) -> Float[np.ndarray, "M S"]:
        """Return z·γ for S values of γ."""
        total = self.dense @ coefficients[:, : self.dense.shape[1]].T
        for places, present in zip(self.places.T, self.present.T, strict=True):
            total += present[:, None] * coefficients.T[places]
        return total

    def variances(self, covariance: Float[np.ndarray, "T T"]) -> Float[np.ndarray, " M"]:
        """Return z·Σ z."""
        dense = self.dense
        width = dense.shape[1]
        # Each pair of coefficients once, in a triangle, which takes half the work.
        triangle = covariance[:width, :width] * (2 - np.eye(width))
        with_dense = dtrmm(1.0, triangle, dense.T).T if dense.size else np.zeros(dense.shape)
        total = np.zeros(len(dense))
        for places, present in zip(self.places.T, self.present.T, strict=True):
            with_dense += 2 * present[:, None] * covariance[places, :width]
            total += present * (self.present * covariance[places[:, None], self.places]).sum(1)
        return total + np.einsum("mw,mw->m", with_dense, dense)


@dataclass(frozen=True, eq=False)
class Loadings:
    """M linear functions, each of one task's weights and of the terms."""

    layout: Layout
    task: Int[np.ndarray, " M"]  # -1 for a task that was not seen in training
    on_weights: Float[np.ndarray, "M D"]
    on_terms: TermLoadings | None = None
    offset: Float[np.ndarray, " M"] | None = None

    @classmethod
    def of(cls, design: Design) -> "Loadings":
        """Describe these rows' linear predictors."""
        on_terms = TermLoadings.of(design) if design.layout.has_terms else None
        return cls(design.layout, design.task, design.X, on_terms, design.offset)

    @classmethod
    def of_levels(cls, design: Design, span: slice) -> "Loadings":
        """Describe each coefficient in this part of γ by itself. The design need have no rows."""
        places = np.arange(span.start, span.stop)[:, None]
        count = len(places)
        on_terms = TermLoadings(np.zeros((count, 0)), places, np.ones((count, 1), bool))
        return cls(design.layout, np.zeros(count, int), np.zeros((count, design.size)), on_terms)

    def at(
        self,
        weights: Float[np.ndarray, "S K D"],
        terms: Float[np.ndarray, "S T"] | None,
        new_task: Float[np.ndarray, "S_or_1 1 D"] | None = None,
    ) -> Float[np.ndarray, "M S"]:
        """Return f at S values of w and γ. A new task's weights default to the tasks' mean."""
        found = self.changes(weights, terms, new_task)
        if self.offset is not None:
            found += self.offset[:, None]
        return found

    def at_one(self, weights: np.ndarray, terms: np.ndarray | None) -> Float[np.ndarray, " M"]:
        """Return f at one value of w and γ."""
        return self.at(weights[None], None if terms is None else terms[None])[:, 0]

    def changes(
        self, weights: np.ndarray, terms: np.ndarray | None, new_task: np.ndarray | None = None
    ) -> Float[np.ndarray, "M S"]:
        """Return x·w_k + z·γ, which is how far f moves when w and γ move so far."""
        found = self._times_own(weights)
        is_new = self.task < 0
        if is_new.any():
            others = weights if new_task is None else new_task
            found[is_new] = self.on_weights[is_new] @ others.mean(1).T
        if self.on_terms is not None and terms is not None:
            found += self.on_terms.times(terms)
        return found

    def variances(
        self, covariances: Float[np.ndarray, "K D D"], new_task: Float[np.ndarray, "1 D D"]
    ) -> Float[np.ndarray, " M"]:
        """Return x·Σ_k x, for the covariance of each task's weights."""
        products = self.changes(covariances.swapaxes(0, 1), None, new_task.swapaxes(0, 1))
        return np.einsum("md,md->m", products, self.on_weights)

    def _times_own(self, weights: Float[np.ndarray, "S K D"]) -> Float[np.ndarray, "M S"]:
        x = self.on_weights
        if len(weights) == 1 or x.size * len(weights) <= _FEW_PRODUCTS * len(self._tasks):
            return np.einsum("md,smd->ms", x, weights[:, self.task])
        found = np.empty((len(x), len(weights)))
        for task, rows in zip(self._tasks, self._rows_by_task, strict=True):
            found[rows] = x[rows] @ weights[:, task].T
        return found

    @cached_property
    def _tasks(self) -> np.ndarray:
        return np.unique(self.task)

    @cached_property
    def _rows_by_task(self) -> list[np.ndarray]:
        order = np.argsort(self.task, kind="stable")
        return np.split(order, np.searchsorted(self.task[order], self._tasks[1:]))
