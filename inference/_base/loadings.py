"""Linear functions of the weights w and of the terms' coefficients γ: f = x·w_k + z·γ + offset.

A row's linear predictor is one. So are an effect, a level of a grouping and a point of a curve.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrmm

from taskgrove._core import Float, Int
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import Layout

_FEW_PRODUCTS = 500  # for each task, below which a call of BLAS would cost more than it saves
_CHUNK = 8000  # rows, whose tasks' weights are gathered at once


def variances(loadings: Float[np.ndarray, "M D"], covariance: np.ndarray) -> np.ndarray:
    """Return each row's l·Σ l, for one covariance Σ or for a stack of them."""
    return (loadings @ covariance * loadings).sum(-1)


class TermLoadings(NamedTuple):
    """The vectors z. Each is dense in its first W entries, and has Q others at most."""

    dense: Float[np.ndarray, "M W"]
    places: Int[np.ndarray, "M Q"]
    values: Float[np.ndarray, "M Q"]
    # The loadings on the coefficients of levels that are new, and so have no place in γ.
    on_new: Float[np.ndarray, "M Q"] | None = None

    @classmethod
    def of(cls, design: Design) -> "TermLoadings":
        """Take the curves' columns and the groupings' levels from rows."""
        block = design.block
        is_new = block.levels < 0
        if not is_new.any():
            return cls(block.basis, block.levels, block.level_columns)
        columns = block.level_columns
        return cls(block.basis, np.maximum(block.levels, 0), columns * ~is_new, columns * is_new)

    @classmethod
    def of_matrix(cls, dense: Float[np.ndarray, "M W"]) -> "TermLoadings":
        """Describe loadings on the curves alone."""
        return cls(dense, np.zeros((len(dense), 0), int), np.zeros((len(dense), 0)))

    def take(self, rows: np.ndarray) -> "TermLoadings":
        """Keep these of the vectors, as far as they load on γ."""
        return TermLoadings(self.dense[rows], self.places[rows], self.values[rows])

    def scaled(self, by: Float[np.ndarray, " M"]) -> "TermLoadings":
        """Multiply each vector by its own number."""
        on_new = None if self.on_new is None else by[:, None] * self.on_new
        return TermLoadings(
            by[:, None] * self.dense, self.places, by[:, None] * self.values, on_new
        )

    def plus(self, other: "TermLoadings") -> "TermLoadings":
        """Add other vectors, which load on no new level."""
        places, values = map(np.hstack, zip(self[1:3], other[1:3], strict=True))
        return TermLoadings(self.dense + other.dense, places, values, self.on_new)

    def before(self, stop: int) -> "TermLoadings":
        """Keep only the loadings on the coefficients before this place."""
        is_kept = self.places < stop
        used = is_kept.any(0)
        return TermLoadings(
            self.dense, *((x * is_kept)[:, used] for x in (self.places, self.values))
        )

    def entries(self) -> tuple[Int[np.ndarray, "M W+Q"], Float[np.ndarray, "M W+Q"]]:
        """List the places and the values of each z's entries."""
        first = np.broadcast_to(np.arange(self.dense.shape[1]), self.dense.shape)
        return np.hstack([first, self.places]), np.hstack([self.dense, self.values])

    def times(self, coefficients: Float[np.ndarray, "S T"]) -> Float[np.ndarray, "M S"]:
        """Return z·γ for S values of γ."""
        total = self.dense @ coefficients[:, : self.dense.shape[1]].T
        for places, values in zip(self.places.T, self.values.T, strict=True):
            total += values[:, None] * coefficients.T[places]
        return total

    def variances(self, covariance: Float[np.ndarray, "T T"]) -> Float[np.ndarray, " M"]:
        """Return z·Σ z."""
        dense = self.dense
        width = dense.shape[1]
        # Each pair of coefficients once, in a triangle, which takes half the work.
        triangle = covariance[:width, :width] * (2 - np.eye(width))
        with_dense = dtrmm(1.0, triangle, dense.T).T if dense.size else np.zeros(dense.shape)
        total = np.zeros(len(dense))
        for places, values in zip(self.places.T, self.values.T, strict=True):
            with_dense += 2 * values[:, None] * covariance[places, :width]
            total += values * (self.values * covariance[places[:, None], self.places]).sum(1)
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
        if design.layout.stack is not None:
            raise NotImplementedError("Stacked rows have several, so take them `by_predictor`.")
        on_terms = TermLoadings.of(design) if design.layout.has_terms else None
        return cls(design.layout, design.task, design.X, on_terms, design.offset)

    @classmethod
    def of_levels(
        cls, design: Design, places: Int[np.ndarray, "M Q"], columns: Float[np.ndarray, " Q"]
    ) -> "Loadings":
        """Describe one function of each level's coefficients. The design need have no rows."""
        count = len(places)
        on_terms = TermLoadings(np.zeros((count, 0)), places, np.tile(columns, (count, 1)))
        return cls(design.layout, np.zeros(count, int), np.zeros((count, design.size)), on_terms)

    def take(self, rows: np.ndarray) -> "Loadings":
        """Keep these of the functions, without their offsets or any new levels."""
        on_terms = None if self.on_terms is None else self.on_terms.take(rows)
        return Loadings(self.layout, self.task[rows], self.on_weights[rows], on_terms)

    def scaled(self, by: Float[np.ndarray, " M"]) -> "Loadings":
        """Multiply each function by its own number."""
        on_terms = None if self.on_terms is None else self.on_terms.scaled(by)
        offset = None if self.offset is None else by * self.offset
        return Loadings(self.layout, self.task, by[:, None] * self.on_weights, on_terms, offset)

    def plus(self, other: "Loadings") -> "Loadings":
        """Add to each function another, of the same task."""
        on_terms = self.on_terms and other.on_terms and self.on_terms.plus(other.on_terms)
        offsets = [each.offset for each in (self, other) if each.offset is not None]
        offset = np.sum(offsets, 0) if offsets else None
        on_weights = self.on_weights + other.on_weights
        return Loadings(self.layout, self.task, on_weights, on_terms, offset)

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
        found = np.empty((len(x), len(weights)))
        is_few = len(weights) == 1 or x.size * len(weights) <= _FEW_PRODUCTS
        if is_few or x.size * len(weights) <= _FEW_PRODUCTS * len(self._tasks):
            weights = np.ascontiguousarray(weights)  # or else each `take` would copy them all
            for start in range(0, len(x), _CHUNK):
                some = slice(start, start + _CHUNK)
                found[some] = np.einsum("md,smd->ms", x[some], weights.take(self.task[some], 1))
            return found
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
