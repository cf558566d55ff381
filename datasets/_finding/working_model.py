"""The quick mixed model against which terms are tried: penalised quasi-likelihood on a star.

    f = offset + A β + Z b_task + the groupings' levels

A holds the features and the shared terms, and Z what varies by task. Each part has one variance,
which takes MacKay's step: its coefficients' sum of squares, over their effective number. The rows
enter by their score e = ∂ log p / ∂f and their precision p = −∂² log p / ∂f².
"""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._bases import MixedRows, MixedSolution, whiteners
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._finding.evidence import Information
from taskgrove.datasets._finding.scores import RowScores

_LEVEL, _FEATURES = 0, 1  # the first two of the shared parts
_FIRST_VARIANCE = 0.1
_VARIANCES = 1e-8, 1e3
_LEAST_OF_FEATURES = 25.0  # their prior variance, unless they are many
_MANY_FEATURES = 16
_FEW_ROWS = 0.1  # the average row's leverage
# The noise's variances that are tried beside the tasks' curves, over its present one.
_RATIOS = 0.7 ** np.array([0.5, 1, 2, 3, 4.5, 6, 8, 10])
_FURTHEST = 3.0  # that f moves in one step, unless the target is Gaussian


class _Columns:
    """Some columns in named parts, each of which has a variance."""

    def __init__(self, rows: int) -> None:
        self.values = np.zeros((rows, 0))
        self.spans: dict[Hashable, slice] = {}
        self.variances = np.zeros(0)
        self._parts = np.zeros(0, int)  # of the columns

    def add(self, name: Hashable, columns: np.ndarray, variance: float) -> None:
        start = self.values.shape[1]
        self.values = np.hstack([self.values, columns])
        self.spans[name] = slice(start, self.values.shape[1])
        self._parts = np.append(self._parts, np.full(columns.shape[1], len(self.variances)))
        self.variances = np.append(self.variances, variance)

    @property
    def ridges(self) -> Float[np.ndarray, " P"]:
        """Each column's prior precision."""
        return 1 / self.variances[self._parts]

    def update(self, squares: np.ndarray, freedom: np.ndarray) -> None:
        """Take MacKay's step, from each column's sum of squares and effective number."""
        count = len(self.variances)
        squares, freedom = (np.bincount(self._parts, x, count) for x in (squares, freedom))
        self.variances = (squares / np.maximum(freedom, 1e-12)).clip(*_VARIANCES)


def _orthonormal(columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Under a ridge on nearly collinear features, a curve would stand in for their difference."""
    _, sizes, axes = np.linalg.svd(np.sqrt(shares)[:, None] * columns, full_matrices=False)
    return columns @ axes.T / np.maximum(sizes, 1e-6)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Raise LinAlgError if the working model has no digits left."""
    whitener = np.linalg.inv(np.linalg.cholesky(matrix))
    return whitener.T @ whitener


class WorkingModel:
    """It starts with the design's lines, of which those at the `varying` places vary by task."""

    def __init__(self, design: Design, varying: list[int]) -> None:
        self._design = design
        self._rows = RowScores(design)
        self.shares = design.row_weights / self._rows.count  # of the observations, in each row
        self._shared = _Columns(len(design))
        self._own = _Columns(len(design))
        self._least = _LEAST_OF_FEATURES * (design.size <= _MANY_FEATURES)
        self._shared.add(_LEVEL, design.X[:, :1], _VARIANCES[1])
        lines = _orthonormal(design.X[:, 1:], self.shares) if self._least else design.X[:, 1:]
        self._shared.add(_FEATURES, lines, max(self._least, 1.0))
        if design.basis is not None:
            self._shared.add("given", design.basis, _FIRST_VARIANCE)
        for place in varying:
            self._own.add(place, design.X[:, [place]], _FIRST_VARIANCE if place else 0.5)
        block = design.block
        # Each column of each grouping is fitted by itself, to what the rest leaves.
        self._codes = [
            (
                np.unique(block.levels[:, place], return_inverse=True)[1],
                block.level_columns[:, place],
            )
            for place in range(block.levels.shape[1])
        ]
        self._levels = np.zeros((len(self._codes), len(design)))  # each row's level's effect
        self._level_variances = np.full(len(self._codes), _FIRST_VARIANCE)
        self._f = self._rows.first_guess()  # without the offset
        self._leverage = 0.0  # of the average row
        self._is_first = True

    def add(self, name: Hashable, columns: np.ndarray, variance: float, *, by_task: bool) -> None:
        """Add a term. The model must then `settle` again."""
        (self._own if by_task else self._shared).add(name, columns, variance)

    def _part_with(self, name: Hashable) -> _Columns:
        return self._own if name in self._own.spans else self._shared

    def drop(self, name: Hashable) -> None:
        """Take a term out, by zeroing its columns. The model must then `settle` again."""
        part = self._part_with(name)
        part.values[:, part.spans[name]] = 0

    def settle(self, steps: int) -> None:
        """Take so many steps on the variances, each beside one of Newton's on the coefficients."""
        self._solve()
        for _ in range(steps):
            self._update_variances()
            self._solve()

    def _solve(self) -> None:
        """Find β and b by generalised least squares on the working response."""
        scores, self.precisions = self._rows.at(self._f)
        of_levels = self._levels.sum(0)
        shift = scores + self.precisions * (self._f - of_levels)
        rows = MixedRows(self._shared.values, self._own.values, self._design.task, self.precisions)
        self._solved = MixedSolution(rows, shift, self._shared.ridges, self._own.ridges, _inverse)
        # At the new coefficients, the working response leaves these scores.
        self.scores = shift - self.precisions * self._solved.fitted
        step = self._solved.fitted + of_levels - self._f
        is_free = self._is_first or self._design.family.is_conjugate
        self._f = self._f + (step if is_free else step.clip(-_FURTHEST, _FURTHEST))
        self._is_first = False

    def _update_variances(self) -> None:
        solved = self._solved
        of_tasks, of_shared = solved.own_freedom(), solved.freedom()
        self._own.update(np.square(solved.b).sum(0), of_tasks)
        self._shared.update(np.square(solved.beta), of_shared)
        variances = self._shared.variances
        variances[_LEVEL] = _VARIANCES[1]
        variances[_FEATURES] = max(variances[_FEATURES], self._least)
        used = of_tasks.sum() + of_shared.sum() + self._update_levels()
        self._leverage = min(used / self._rows.count, 0.95)
        self._rows.learn(self._f, self._leverage)

    def _update_levels(self) -> float:
        """Fit each grouping's levels to what the rest leaves, and return their effective number."""
        scores = self.scores
        used = 0.0
        for number, (codes, column) in enumerate(self._codes):
            old = self._levels[number].copy()
            information = np.bincount(codes, self.precisions * column**2)
            precisions = information + 1 / self._level_variances[number]
            effects = np.bincount(codes, column * (scores + self.precisions * old)) / precisions
            freedom = (information / precisions).sum()
            self._level_variances[number] = np.clip(effects @ effects / freedom, *_VARIANCES)
            self._levels[number] = new = column * effects[codes]
            scores = scores - self.precisions * (new - old)
            self._f = self._f + new - old
            used += freedom
        return used

    def totals(self, values: Float[np.ndarray, " N"]) -> Float[np.ndarray, " K"]:
        """Return each task's sum of these values."""
        return self._design.totals(values)

    def _excess(self, sizes: Float[np.ndarray, " N"]) -> float:
        found = self._rows.squares(self.scores) @ sizes
        return max(found / max(self.precisions @ sizes * (1 - self._leverage), 1e-300), 1.0)

    def information(self, columns: Float[np.ndarray, "N M"], sizes: np.ndarray) -> Information:
        """Try some columns whose coefficients all tasks share.

        The `sizes` are the term's prior variances in the rows. They say where a larger scatter
        would mislead.
        """
        precision, cross = self._solved.beside_tasks(columns)
        precision -= cross.T @ self._solved.covariance @ cross
        return Information(precision, self.scores @ columns, self._excess(sizes))

    def _informations_by_task(
        self, columns: np.ndarray, sizes: np.ndarray, others: np.ndarray, ratios: Iterable[float]
    ) -> Iterator[Information]:
        """Try some columns beside these `others` of Z, with the noise's variance times each ratio.

        The shared coefficients are taken as known. Without the columns, the log marginal likelihood
        is −(n log ρ + Σ_k log det(G_k / ρ + ridges) + r'P r / ρ − Σ_k h_k' (G_k / ρ + ridges)⁻¹
        h_k / ρ²) / 2 at a ratio of ρ, where r is what A β leaves, G = Z'P Z and h = Z'P r.
        """
        solved, rows = self._solved, self._solved.rows
        left = self.scores / self.precisions + solved.of_tasks
        both = rows.rooted(np.column_stack([columns, left]))
        gram = rows.by_task(both, both)
        cross = rows.by_task(rows.rooted_own, both).take(others, 1)
        own_gram = rows.own_gram.take(others, 1).take(others, 2)
        excess = self._excess(sizes)
        at_one = None
        for ratio in (1.0, *ratios):
            whitener = whiteners(own_gram / ratio, solved.own_ridges[others])
            explained = whitener @ cross / ratio
            rest = gram / ratio - explained.mT.copy() @ explained
            deviance = self._rows.count * np.log(ratio) + rest[:, -1, -1].sum()
            deviance -= 2 * np.log(whitener.diagonal(0, 1, 2)).sum()
            at_one = deviance if at_one is None else at_one
            yield Information(rest[:, :-1, :-1], rest[:, :-1, -1], excess, (at_one - deviance) / 2)

    @property
    def _noise_can_hide(self) -> bool:
        """Whether tasks have so few rows that the noise would take up much of their own curves."""
        family = self._design.family
        return family.is_conjugate and self._design.se is None and self._leverage > _FEW_ROWS

    def informations_by_task(self, columns: np.ndarray, sizes: np.ndarray) -> Iterator[Information]:
        """Try some columns whose coefficients vary by task: at this noise, and at ever smaller."""
        every = np.arange(self._own.values.shape[1])
        ratios = _RATIOS if self._noise_can_hide else ()
        return self._informations_by_task(columns, sizes, every, ratios)

    def informations_of(self, name: Hashable) -> list[Information]:
        """Try a term that the model has, as if it had not. The tasks' may have a larger noise."""
        part = self._part_with(name)
        span = part.spans[name]
        columns = part.values[:, span]
        sizes = np.square(columns).sum(1)
        if part is self._own:
            others = np.delete(np.arange(part.values.shape[1]), span)
            ratios = 1 / _RATIOS if self._noise_can_hide else ()
            return list(self._informations_by_task(columns, sizes, others, ratios))
        precision = np.linalg.inv(self._solved.covariance[span, span])
        score = precision @ self._solved.beta[span]
        precision -= np.diag(self._solved.ridges[span])
        return [Information(precision, score, self._excess(sizes))]
