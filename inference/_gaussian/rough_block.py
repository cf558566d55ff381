"""The evidence of a large block on a star, roughly, with nothing dense in its levels.

The root joins β, and the tasks' steps from it are integrated out. The mean is exact, by conjugate
gradients. The determinant, and so the covariance, leave out what ties a level's coefficients for
one bar to any others. That moves the mode little where the groupings are crossed.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.linalg import block_diag

from taskgrove._core import Float, Int, segment_sum
from taskgrove.datasets._terms import Layout
from taskgrove.inference._gaussian.block_posterior import BlockGradient
from taskgrove.inference._gaussian.block_prior import BlockPrior
from taskgrove.inference._gaussian.block_sites import Split
from taskgrove.inference._gaussian.cross_matrix import CrossMatrix

_TOLERANCE = 1e-6  # of the mean, so that differences of gradients give the curvature
_MOST_STEPS = 300


def _as_sparse(matrix: np.ndarray) -> "scipy.sparse.coo_array":
    """SciPy's own search for the entries is slower."""
    places = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    return scipy.sparse.coo_array((matrix[places], places), matrix.shape)


class _Bar(NamedTuple):
    """What the sites say of one bar's levels."""

    places: Int[np.ndarray, "L Q"]  # in β
    gram: Float[np.ndarray, "L Q Q"]
    entries: Int[np.ndarray, "M Q"]  # of the cross precision, for each level that a task has
    levels: Int[np.ndarray, " M"]  # which those are

    @classmethod
    def of(cls, places: np.ndarray, precision: np.ndarray, columns: np.ndarray) -> "_Bar":
        """Take it from β's precision, and from the place in β of each entry."""
        firsts = np.flatnonzero(np.isin(columns, places[:, 0]))
        levels = np.searchsorted(places[:, 0], columns[firsts])
        gram = precision[places[:, :, None], places[:, None]]
        return cls(places, gram, firsts[:, None] + np.arange(places.shape[1]), levels)


class _Covariance(NamedTuple):
    """The rough covariance: that of the head, and of each level of each bar."""

    head: Float[np.ndarray, "H H"]  # with a standard normal z for the root, which is R z
    levels: list[Float[np.ndarray, "L Q Q"]]
    log_determinant: float  # of the prior's covariance over this
    sites: Float[np.ndarray, "H H"]  # the precision that they give the head, with the root itself


class RoughBlock:
    """`split` has the sites at a noise of 1. β ends with its levels, and the coefficients before
    those, with the root in front, are the *head*."""

    def __init__(self, split: Split, layout: Layout, lengths: Float[np.ndarray, " K"]) -> None:
        levels = sum(places.size for places in layout.bars)
        self._sites = split.own.sites
        precision, shift = self._sites
        self._lengths = lengths[:, None, None]
        count, size = shift.shape
        cross = split.cross_precision
        tasks = cross.tasks
        width = len(split.site.shift)

        in_head = cross.columns < width - levels
        head = np.zeros((count, size, width - levels))
        head[tasks[in_head], :, cross.columns[in_head]] = cross.values[in_head]
        self._head = np.concatenate([precision, head], 2)
        starts = np.searchsorted(tasks[~in_head], np.arange(count + 1))
        columns = cross.columns[~in_head] - (width - levels)
        self._levels = CrossMatrix(starts, columns, cross.values[~in_head])

        blocks = self._levels.values[..., None], columns, starts
        of_levels = scipy.sparse.bsr_array(blocks, (count * size, levels)).tocsr()
        of_head = _as_sparse(self._head.reshape(count * size, -1))
        self._cross = scipy.sparse.hstack([of_head, of_levels], "csr")
        self._transposed = self._cross.T.tocsr()

        with_root = segment_sum(cross.values, cross.columns, width)
        parts = [[precision.sum(0), with_root.T], [with_root, split.site.precision]]
        self._gram = scipy.sparse.block_array([[*map(_as_sparse, row)] for row in parts]).tocsr()
        self._head_gram = self._gram[:-levels, :-levels].toarray()
        of_entries = cross.columns[~in_head]
        self._bars = [_Bar.of(each, split.site.precision, of_entries) for each in layout.bars]
        self._shift = np.append(shift.sum(0), split.site.shift)
        self._mean = np.zeros(len(self._shift))  # the latest, from which the next is sought

    @np.errstate(all="ignore")
    def evidence_and_gradient(
        self, noise: float, step_factor: np.ndarray, root_factor: np.ndarray, prior: BlockPrior
    ) -> tuple[float, BlockGradient]:
        """Return the rough log Z and its gradient. Inside, all is in units of the noise."""
        precision = self._sites.precision
        shift = self._sites.shift / noise
        size = shift.shape[1]
        step_factor = step_factor / noise
        prior = prior._replace(sds=prior.sds / noise)
        inner = np.eye(size) + self._lengths * (step_factor.T @ precision @ step_factor)
        spreads = self._lengths * (step_factor @ np.linalg.inv(inner) @ step_factor.T)  # of a step

        on_head = block_diag(root_factor / noise, np.eye(len(self._head_gram) - size))
        covariance = self._covariance(spreads, on_head, prior)
        steps = np.einsum("kij,kj->ki", spreads, shift)
        left = self._shift / noise - self._transposed @ steps.ravel()
        quadratic = self._find_mean(left, spreads, on_head, prior, covariance)
        quadratic += np.vdot(shift, steps) / 2
        evidence = quadratic - (covariance.log_determinant + np.linalg.slogdet(inner)[1].sum()) / 2

        mean = _with_head(on_head, self._mean)
        scores = shift - (self._cross @ mean).reshape(shift.shape)
        squares = self._of_levels(covariance) + scores[:, :, None] * scores[:, None]
        squares += self._head @ (on_head @ covariance.head @ on_head.T) @ self._head.mT
        lifts = np.eye(size) - precision @ spreads
        step = (self._lengths * lifts @ (squares @ lifts.mT - precision)).sum(0) @ step_factor
        root = np.outer((left - self._times_sites(spreads, mean))[:size], self._mean[:size])
        root -= (covariance.sites @ on_head @ covariance.head)[:size, :size]
        in_sds, in_factors = self._prior_slopes(prior, covariance)
        slopes = step / noise, root / noise, in_sds / noise
        return evidence, BlockGradient(*slopes, in_factors, 2 * quadratic)

    def _of_levels(self, covariance: _Covariance) -> Float[np.ndarray, "K D D"]:
        """Return each task's C_k Σ C_k', over the levels."""
        levels = self._levels
        spread = np.empty_like(levels.values)
        for bar, of_levels in zip(self._bars, covariance.levels, strict=True):
            own = of_levels[bar.levels], levels.values[bar.entries]
            spread[bar.entries] = np.einsum("mpq,mqd->mpd", *own)
        return levels.outer_sums(levels.holding(spread))

    def _prior_slopes(self, prior: BlockPrior, covariance: _Covariance) -> tuple[np.ndarray, ...]:
        size = self._sites.shift.shape[1]
        variances = np.empty(len(prior.sds))
        variances[: len(covariance.head) - size] = covariance.head.diagonal()[size:]
        by_first = {}
        for bar, of_levels in zip(self._bars, covariance.levels, strict=True):
            variances[bar.places] = of_levels.diagonal(0, 1, 2)
            by_first[bar.places[0, 0]] = of_levels
        mean = self._mean[size:]

        def products(places: np.ndarray) -> np.ndarray:
            return by_first[places[0, 0]] + mean[places][:, :, None] * mean[places][:, None]

        return prior.slopes(mean**2 + variances, products)

    def _covariance(
        self, spreads: np.ndarray, on_head: np.ndarray, prior: BlockPrior
    ) -> _Covariance:
        head = self._head
        size, width = head.shape[1:]
        sites = self._head_gram - head.reshape(-1, width).T @ (spreads @ head).reshape(-1, width)
        sds = np.append(np.ones(size), prior.sds[: width - size])
        of_head = np.eye(width) + (on_head * sds).T @ sites @ (on_head * sds)
        log_determinant = np.linalg.slogdet(of_head)[1] + prior.log_correlation

        values, moved = self._levels.values, self._levels.transformed(spreads).values
        of_levels = []
        for bar in self._bars:
            taken = np.einsum("mpd,mqd->mpq", values[bar.entries], moved[bar.entries])
            precisions = bar.gram - segment_sum(taken, bar.levels, len(bar.gram))
            precisions += prior.precisions(bar.places)
            of_levels.append(np.linalg.inv(precisions))
            log_determinant += np.linalg.slogdet(precisions)[1].sum()
            log_determinant += 2 * np.log(prior.sds[bar.places]).sum()
        covariance = np.outer(sds, sds) * np.linalg.inv(of_head)
        return _Covariance(covariance, of_levels, log_determinant, sites)

    def _times_sites(self, spreads: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Multiply the root and β by the precision that the sites give them."""
        shifts = (self._cross @ values).reshape(spreads.shape[:2])
        moved = np.einsum("kij,kj->ki", spreads, shifts)
        return self._gram @ values - self._transposed @ moved.ravel()

    def _find_mean(
        self,
        shift: np.ndarray,
        spreads: np.ndarray,
        on_head: np.ndarray,
        prior: BlockPrior,
        covariance: _Covariance,
    ) -> float:
        """Solve S m = b for z and β, and return b·m - m·S m / 2, whose error is the square of the
        mean's."""
        size = spreads.shape[1]
        shift = _with_head(on_head.T, shift)

        def times_precision(values: np.ndarray) -> np.ndarray:
            of_sites = _with_head(
                on_head.T, self._times_sites(spreads, _with_head(on_head, values))
            )
            return of_sites + np.append(values[:size], prior.times_precision(values[size:]))

        def times_covariance(values: np.ndarray) -> np.ndarray:
            found = _with_head(covariance.head, values)
            for bar, of_levels in zip(self._bars, covariance.levels, strict=True):
                places = size + bar.places
                found[places] = np.einsum("lpq,lq->lp", of_levels, values[places])
            return found

        precision, preconditioner = (
            scipy.sparse.linalg.LinearOperator(self._gram.shape, each, dtype=float)
            for each in (times_precision, times_covariance)
        )
        start = np.nan_to_num(self._mean, posinf=0, neginf=0)
        mean, _ = scipy.sparse.linalg.cg(
            precision, shift, start, rtol=_TOLERANCE, maxiter=_MOST_STEPS, M=preconditioner
        )
        self._mean = mean
        return float(mean @ (shift - times_precision(mean) / 2))


def _with_head(matrix: Float[np.ndarray, "H H"], values: np.ndarray) -> np.ndarray:
    """Multiply the head's part of these values by a matrix."""
    return np.append(matrix @ values[: len(matrix)], values[len(matrix) :])
