"""The quick mixed model against which terms are tried: penalised quasi-likelihood on a star.

    f = offset + A β + Z b_task + the groupings' levels

A holds the features and the shared terms, and Z what varies by task. Each part has one variance,
which takes MacKay's step: its coefficients' sum of squares, over their effective number. The rows
enter by their score e = ∂ log p / ∂f and their precision p = −∂² log p / ∂f².
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotri

from taskgrove._core import Float, segment_sum
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._finding.scores import RowScores

_FEATURES = "features"
_FIRST_VARIANCE = 0.1
_VARIANCES = 1e-8, 1e3
_LEAST_OF_FEATURES = 25.0  # their prior variance, unless they are many
_MANY_FEATURES = 16
_FEW_ROWS = 0.1  # the average row's leverage
# The noise's variances that are tried beside the tasks' curves, over its present one.
_RATIOS = 0.7 ** np.array([0.5, 1, 2, 3, 4.5, 6, 8, 10])
_FURTHEST = 3.0  # that f moves in one step, unless the target is Gaussian


class Information(NamedTuple):
    """What the rows say of some columns' coefficients, with all else integrated out.

    For the working response z and its marginal covariance C, these are B'C⁻¹B and B'C⁻¹z. Where
    each task has its own coefficients, they have a first axis of tasks.
    """

    precision: Float[np.ndarray, "*K M M"]
    score: Float[np.ndarray, "*K M"]
    # The scores' variance over what the model expects, where the columns are large. It is at
    # least 1, and discounts the evidence of rows that scatter more there.
    excess: float
    # If the noise was moved, what the log marginal likelihood without these columns gains by that.
    gain: float = 0.0

    def of(self, loadings: Float[np.ndarray, "M W"]) -> "Information":
        """Return that of some mixtures of the columns."""
        return self._replace(
            precision=loadings.T @ self.precision @ loadings, score=self.score @ loadings
        )


class _Columns:
    """Some columns in named parts, each of which has a variance."""

    def __init__(self, rows: int) -> None:
        self.values = np.zeros((rows, 0))
        self.spans: dict[Hashable, slice] = {}
        self.variances: dict[Hashable, float] = {}

    def add(self, name: Hashable, columns: np.ndarray, variance: float) -> None:
        start = self.values.shape[1]
        self.values = np.hstack([self.values, columns])
        self.spans[name] = slice(start, self.values.shape[1])
        self.variances[name] = variance

    @property
    def ridges(self) -> Float[np.ndarray, " P"]:
        """Each column's prior precision."""
        widths = [span.stop - span.start for span in self.spans.values()]
        return np.repeat(1 / np.array([*self.variances.values()], float), widths)

    def update(self, squares: np.ndarray, freedom: np.ndarray) -> None:
        """Take MacKay's step, from each column's sum of squares and effective number."""
        for name, span in self.spans.items():
            found = squares[span].sum() / max(freedom[span].sum(), 1e-12)
            self.variances[name] = float(np.clip(found, *_VARIANCES))


def _orthonormal(columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Under a ridge on nearly collinear features, a curve would stand in for their difference."""
    _, sizes, axes = np.linalg.svd(np.sqrt(shares)[:, None] * columns, full_matrices=False)
    return columns @ axes.T / np.maximum(sizes, 1e-6)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    lower, failed = dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The working model has no digits left.")
    half = dpotri(lower, lower=True)[0]
    return half + np.tril(half, -1).T


class WorkingModel:
    """It starts with the design's lines, of which those at the `varying` places vary by task."""

    def __init__(self, design: Design, varying: list[int]) -> None:
        self._design = design
        self._rows = RowScores(design)
        self.shares = design.row_weights / self._rows.count  # of the observations, in each row
        self._shared = _Columns(len(design))
        self._own = _Columns(len(design))
        self._least = _LEAST_OF_FEATURES * (design.size <= _MANY_FEATURES)
        self._shared.add("level", design.X[:, :1], _VARIANCES[1])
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

    def drop(self, name: Hashable) -> None:
        """Take a term out, by zeroing its columns. The model must then `settle` again."""
        part = self._own if name in self._own.spans else self._shared
        part.values[:, part.spans[name]] = 0

    def settle(self, steps: int) -> None:
        """Take so many steps on the variances, each beside one of Newton's on the coefficients."""
        self._solve()
        for _ in range(steps):
            self._update_variances()
            self._solve()

    def _by_task(self, own: np.ndarray, columns: np.ndarray) -> Float[np.ndarray, "K V M"]:
        """Return each task's own' P columns."""
        count, size = own.shape
        places = size * self._design.task[:, None] + np.arange(size)
        entries = (self.precisions[:, None] * own).ravel(), places.ravel()
        shape = size * self._design.num_tasks, count
        sums = sparse.csc_array((*entries, size * np.arange(count + 1)), shape) @ columns
        return sums.reshape(self._design.num_tasks, size, columns.shape[1])

    def _explained(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the tasks' part of a product, Σ_k left_k' (Z_k' P Z_k + ridges)⁻¹ right_k."""
        return np.tensordot(left, self._inverses @ right, ([0, 1], [0, 1]))

    def _solve(self) -> None:
        """Find β and b by generalised least squares on the working response."""
        A, Z, task = self._shared.values, self._own.values, self._design.task
        scores, self.precisions = self._rows.at(self._f)
        of_levels = self._levels.sum(0)
        shift = scores + self.precisions * (self._f - of_levels)
        self._inverses = np.linalg.inv(self._by_task(Z, Z) + np.diag(self._own.ridges))
        self._cross = self._by_task(Z, A)
        rooted = np.sqrt(self.precisions)[:, None] * A
        gram = rooted.T @ rooted - self._explained(self._cross, self._cross)
        self._covariance = _inverse(gram + np.diag(self._shared.ridges))

        of_tasks = segment_sum(Z * shift[:, None], task, self._design.num_tasks)[..., None]
        self._beta = self._covariance @ (shift @ A - self._explained(self._cross, of_tasks)[:, 0])
        self._b = (self._inverses @ (of_tasks - self._cross @ self._beta[:, None]))[..., 0]
        fitted = A @ self._beta + np.einsum("nv,nv->n", Z, self._b[task])
        # At the new coefficients, the working response leaves these scores.
        self.scores = shift - self.precisions * fitted
        step = fitted + of_levels - self._f
        is_free = self._is_first or self._design.family.is_conjugate
        self._f = self._f + (step if is_free else np.clip(step, -_FURTHEST, _FURTHEST))
        self._is_first = False

    def _update_variances(self) -> None:
        moved = self._inverses @ self._cross
        doubts = np.einsum("kvv->v", self._inverses)
        doubts = doubts + np.einsum("kvp,kvp->v", moved @ self._covariance, moved)
        of_tasks = len(self._b) - self._own.ridges * doubts
        of_shared = 1 - self._shared.ridges * self._covariance.diagonal()
        self._own.update(np.square(self._b).sum(0), of_tasks)
        self._shared.update(np.square(self._beta), of_shared)
        variances = self._shared.variances
        variances.update(
            {"level": _VARIANCES[1], _FEATURES: max(variances[_FEATURES], self._least)}
        )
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

    def _excess(self, columns: np.ndarray) -> float:
        sizes = np.einsum("nm,nm->n", columns, columns)
        found = self._rows.squares(self.scores) @ sizes
        return max(found / max(self.precisions @ sizes * (1 - self._leverage), 1e-300), 1.0)

    def information(self, columns: Float[np.ndarray, "N M"], shape: np.ndarray) -> Information:
        """Try some columns whose coefficients all tasks share.

        Their mixtures `shape` say in which rows a larger scatter would mislead.
        """
        weighted = self.precisions[:, None] * columns
        by_task = self._by_task(self._own.values, columns)
        cross = self._shared.values.T @ weighted - self._explained(self._cross, by_task)
        precision = columns.T @ weighted - self._explained(by_task, by_task)
        precision -= cross.T @ self._covariance @ cross
        return Information(precision, self.scores @ columns, self._excess(columns @ shape))

    def _informations_by_task(
        self, columns: np.ndarray, excess: float, others: np.ndarray, ratios: Iterable[float]
    ) -> Iterator[Information]:
        """Try some columns beside these `others` of Z, with the noise's variance times each ratio.

        The shared coefficients are taken as known. Without the columns, the log marginal likelihood
        is −(n log ρ + Σ_k log det(G_k / ρ + ridges) + r'P r / ρ − Σ_k h_k' (G_k / ρ + ridges)⁻¹
        h_k / ρ²) / 2 at a ratio of ρ, where r is what A β leaves, G = Z'P Z and h = Z'P r.
        """
        of_tasks = np.einsum("nv,nv->n", self._own.values, self._b[self._design.task])
        left = self.scores / self.precisions + of_tasks
        both = np.column_stack([self._own.values[:, others], columns, left])
        sums = self._by_task(both, both)
        count = len(self._own.ridges[others])
        at_one = None
        for ratio in (1.0, *ratios):
            own, cross = np.split(sums[:, :count] / ratio, [count], 2)
            own = own + np.diag(self._own.ridges[others])
            rest = sums[:, count:, count:] / ratio - cross.mT @ np.linalg.solve(own, cross)
            deviance = self._rows.count * np.log(ratio) + rest[:, -1, -1].sum()
            deviance += np.linalg.slogdet(own)[1].sum()
            at_one = deviance if at_one is None else at_one
            yield Information(rest[:, :-1, :-1], rest[:, :-1, -1], excess, (at_one - deviance) / 2)

    @property
    def _noise_can_hide(self) -> bool:
        """Whether tasks have so few rows that the noise would take up much of their own curves."""
        family = self._design.family
        return family.is_conjugate and self._design.se is None and self._leverage > _FEW_ROWS

    def informations_by_task(self, columns: np.ndarray, shape: np.ndarray) -> Iterator[Information]:
        """Try some columns whose coefficients vary by task: at this noise, and at ever smaller."""
        every = np.arange(len(self._own.ridges))
        ratios = _RATIOS if self._noise_can_hide else ()
        return self._informations_by_task(columns, self._excess(columns @ shape), every, ratios)

    def informations_of(self, name: Hashable) -> list[Information]:
        """Try a term that the model has, as if it had not. The tasks' may have a larger noise."""
        if name in self._own.spans:
            span = self._own.spans[name]
            columns = self._own.values[:, span]
            others = np.delete(np.arange(len(self._own.ridges)), span)
            ratios = 1 / _RATIOS if self._noise_can_hide else ()
            return list(self._informations_by_task(columns, self._excess(columns), others, ratios))
        span = self._shared.spans[name]
        precision = np.linalg.inv(self._covariance[span, span])
        score = precision @ self._beta[span]
        precision -= np.diag(self._shared.ridges[span])
        return [Information(precision, score, self._excess(self._shared.values[:, span]))]
