"""The convex problem that is left once the positives' structures are fixed."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from taskgrove.inference.structured._losses import Loss
from taskgrove.inference.structured._planes import add_planes, descend, live_planes
from taskgrove.inference.structured._pool import empty_cache, plane_matrix, with_room
from taskgrove.inference.structured._problem import Problem
from taskgrove.models.structured import Rows

MOST_SWEEPS = 2000
_GROUPS = 8  # the weights move between the groups of a sweep, so later searches find more
_MOMENTUM = 0.65
_PASSES = 6  # over the cache, for each sweep of searches


class ConvexSolver:
    """Cutting planes. The cache outlives each call of `solve`, and warms the next."""

    def __init__(
        self, problem: Problem, c1: float, c2: float, loss: Loss, rng: np.random.Generator
    ) -> None:
        self._batch = problem.batch
        self._loss = loss
        self._rng = rng
        self._golds = problem.batch.gold_features()
        self._lengths = problem.batch.lengths * 1.0
        self._gold_sizes = np.diff(self._golds.starts)
        self._signs, self._slacks, self._spent = np.zeros((3, len(self._lengths)))
        self._signs[problem.positives] = 1
        self._signs[problem.negatives] = -1
        self._costs = np.where(self._signs == 0, c1, c2)
        self._cache = empty_cache(len(self._lengths))
        self._weights, self._scratch = np.zeros((2, problem.batch.size + 1))

    def search(self, rows: np.ndarray, weights: np.ndarray) -> None:
        """Find these examples' best structures, and cache their planes."""
        found, losses = self._batch.search(weights[:-1], rows)
        self.add(rows, found, losses, weights)

    def add(self, rows: np.ndarray, found: Rows, losses: np.ndarray, weights: np.ndarray) -> None:
        entries = len(found.values) + len(rows)
        entries += self._gold_sizes[rows[rows < len(self._gold_sizes)]].sum()
        self._cache = with_room(self._cache, len(rows), entries, len(weights))
        examples = self._golds, self._signs, self._lengths, self._loss.flat_below
        results = self._scratch, self._slacks, self._spent
        add_planes(self._cache, rows, found, losses, *examples, weights, *results)

    def objective(self, rows: np.ndarray, weights: np.ndarray) -> float:
        """From the slacks, which must have been found at these weights."""
        return float(
            weights @ weights / 2 + self._costs[rows] @ self._loss.value(self._slacks[rows])
        )

    def _descend(self, rows: np.ndarray) -> None:
        examples = self._signs, self._costs, self._loss.code
        descend(self._cache, rows, *examples, self._weights, self._scratch)

    def _penalties(self) -> tuple[np.ndarray, float]:
        """Each example's C ℓ*(A / C), and the dual objective."""
        live, owners = live_planes(self._cache)
        alphas = self._cache.alphas[live]
        weights = self._weights
        totals = np.bincount(owners, alphas, len(self._costs))
        penalties = self._costs * self._loss.conjugate(totals / self._costs)
        dual = alphas @ self._cache.margins[live] - weights @ weights / 2 - penalties.sum()
        return penalties, float(dual)

    def _leap(self) -> None:
        """Carry α on in the direction that it took since the last leap, if that helps.

        Coordinate descent creeps along a narrow valley, and this saves about a third of its time.
        """
        cache = self._cache
        live, owners = live_planes(self._cache)
        before = self._penalties()[1]
        alphas = cache.alphas[live]
        weights = self._weights.copy()
        ahead = (alphas + _MOMENTUM * (alphas - cache.earlier[live])).clip(0)
        totals = np.bincount(owners, ahead, len(self._costs))
        ahead /= np.maximum(totals / (self._loss.steepest * self._costs), 1)[owners]
        cache.earlier[live] = alphas
        cache.alphas[live] = ahead
        self._gather()
        if self._penalties()[1] < before:
            cache.alphas[live] = alphas
            self._weights[:] = weights

    def _gather(self) -> None:
        alphas = self._cache.alphas[: self._cache.used[0]]
        self._weights[:] = alphas @ plane_matrix(self._cache, len(self._weights))

    def _planes(self, planes: np.ndarray) -> sparse.csr_array:
        return plane_matrix(self._cache, len(self._weights))[planes]

    def structures(self, positives: np.ndarray) -> sparse.csr_array:
        """The plane of the structure at which each of these positives is fixed."""
        return self._planes(self._cache.heads[positives])

    def break_ties(
        self, positives: np.ndarray, solved: sparse.csr_array, weights: np.ndarray, reach: float
    ) -> bool:
        """Move positives from the `solved` structures to others that tie. True if any moved.

        A structure cannot win a tie both under a nudge to the weights and under its opposite.
        `reach` is the nudge's size, as a share of the weights'.
        """
        active = np.flatnonzero(self._cache.alphas[self._cache.heads[positives]] > 0)
        if not len(active):
            return False
        nudge = reach * weights.std() * self._rng.standard_normal(len(weights))
        for nudged in (weights + nudge, weights - nudge):
            self.search(positives[active], nudged)
            change = self.structures(positives[active]) - solved[active]
            if not np.allclose(change.data, 0):
                return True
        return False

    def solve(
        self,
        searched: np.ndarray,
        fixed: np.ndarray,
        tolerance: float,
        ceiling: float,
        tick: Callable[[], None],
    ) -> tuple[np.ndarray, float, float]:
        """The weights, their objective, and their duality gap as a share of it.

        Weights that do no better than `ceiling` are of no use, so they earn a tighter tolerance.
        """
        rows = np.concatenate([searched, fixed])
        weights = self._weights
        self._gather()  # the positives' planes have changed
        pinned = self.structures(fixed)
        for sweep in range(MOST_SWEEPS):
            tick()
            if sweep:
                self._leap()
            for _ in range(_PASSES):
                self._descend(self._rng.permutation(rows))
            penalties, dual = self._penalties()
            order = self._rng.permutation(searched)
            for group in np.array_split(order, np.clip(len(order) // 4, 1, _GROUPS)):
                self.search(group, weights)
                self._descend(group)
            # Each example's share of the gap, as it stood when the example was searched.
            gaps = self._costs * self._loss.value(self._slacks) + penalties - self._spent
            if gaps[searched].sum() > tolerance * dual and sweep < MOST_SWEEPS - 1:
                continue
            for _ in range(_PASSES):
                self._descend(self._rng.permutation(rows))
            self.search(searched, weights)
            self._slacks[fixed] = 1 - pinned @ weights
            primal = self.objective(rows, weights)
            gap = 1 - self._penalties()[1] / primal if primal > 0 else 0.0
            if gap <= (tolerance if primal <= ceiling else tolerance / 4):
                break
        return weights.copy(), primal, gap
