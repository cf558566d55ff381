"""The evidence of a large block on a star, roughly, with nothing dense in its levels.

The root joins β, and the tasks' steps from it are integrated out. The mean is exact, by conjugate
gradients. The determinant, and so the covariance, leave out what ties a level to any other
coefficient. That moves the mode little where the groupings are crossed, and more where nested.
"""

import numpy as np
from scipy import sparse

from taskgrove._core import Float, segment_sum
from taskgrove.inference._gaussian.block_posterior import BlockGradient
from taskgrove.inference._gaussian.block_sites import Split
from taskgrove.inference._gaussian.cross_matrix import CrossMatrix

_TOLERANCE = 1e-6  # of the mean, so that differences of gradients give the curvature
_MOST_STEPS = 300


def _as_sparse(matrix: np.ndarray) -> sparse.coo_array:
    """SciPy's own search for the entries is slower."""
    places = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    return sparse.coo_array((matrix[places], places), matrix.shape)


class RoughBlock:
    """`split` has the sites at a noise of 1, and β ends with so many `levels`. The coefficients
    before those, with the root in front, are the *head*."""

    def __init__(self, split: Split, levels: int, lengths: Float[np.ndarray, " K"]) -> None:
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
        of_levels = sparse.bsr_array(blocks, (count * size, levels)).tocsr()
        of_head = _as_sparse(self._head.reshape(count * size, -1))
        self._cross = sparse.hstack([of_head, of_levels], "csr")
        self._transposed = self._cross.T.tocsr()

        with_root = segment_sum(cross.values, cross.columns, width)
        parts = [[precision.sum(0), with_root.T], [with_root, split.site.precision]]
        self._gram = sparse.block_array([[*map(_as_sparse, row)] for row in parts]).tocsr()
        self._head_gram = self._gram[:-levels, :-levels].toarray()
        self._level_gram = self._gram.diagonal()[-levels:]
        self._shift = np.append(shift.sum(0), split.site.shift)
        self._mean = np.zeros(len(self._shift))  # the latest, from which the next is sought

    @np.errstate(all="ignore")
    def evidence_and_gradient(
        self, noise: float, step_factor: np.ndarray, root_sds: np.ndarray, block_sds: np.ndarray
    ) -> tuple[float, BlockGradient]:
        """Return the rough log Z and its gradient. Inside, all is in units of the noise."""
        precision = self._sites.precision
        shift = self._sites.shift / noise
        size = shift.shape[1]
        step_factor = step_factor / noise
        sds = np.append(root_sds, block_sds) / noise
        inner = np.eye(size) + self._lengths * (step_factor.T @ precision @ step_factor)
        spreads = self._lengths * (step_factor @ np.linalg.inv(inner) @ step_factor.T)  # of a step

        head_covariance, variances, log_determinant = self._covariance(spreads, sds)
        steps = np.einsum("kij,kj->ki", spreads, shift)
        left = self._shift / noise - self._transposed @ steps.ravel()
        quadratic = self._find_mean(left, spreads, sds, head_covariance, variances)
        quadratic += np.vdot(shift, steps) / 2
        evidence = quadratic - (log_determinant + np.linalg.slogdet(inner)[1].sum()) / 2

        scores = shift - (self._cross @ self._mean).reshape(shift.shape)
        levels = self._levels
        squares = levels.outer_sums(levels.holding(levels.values * variances[levels.columns, None]))
        squares += self._head @ head_covariance @ self._head.mT
        squares += scores[:, :, None] * scores[:, None]
        lifts = np.eye(size) - precision @ spreads
        step = (self._lengths * lifts @ (squares @ lifts.mT - precision)).sum(0) @ step_factor
        second_moments = self._mean**2 + np.append(head_covariance.diagonal(), variances)
        slopes = (second_moments / sds**2 - 1) / sds / noise
        root = np.diag(slopes[:size])
        return evidence, BlockGradient(step / noise, root, slopes[size:], 2 * quadratic)

    def _covariance(self, spreads: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the head's covariance, each level's variance, and log det(prior / those)."""
        head = self._head
        levels = self._levels
        width = head.shape[2]
        taken = head.reshape(-1, width).T @ (spreads @ head).reshape(-1, width)
        units = np.outer(sds[:width], sds[:width])
        of_head = np.eye(width) + units * (self._head_gram - taken)

        products = np.einsum("ed,ed->e", levels.values, levels.transformed(spreads).values)
        left = self._level_gram - segment_sum(products, levels.columns, len(sds) - width)
        of_levels = 1 + sds[width:] ** 2 * left
        log_determinant = np.linalg.slogdet(of_head)[1] + np.log(of_levels).sum()
        return units * np.linalg.inv(of_head), sds[width:] ** 2 / of_levels, log_determinant

    def _find_mean(
        self,
        shift: np.ndarray,
        spreads: np.ndarray,
        sds: np.ndarray,
        head_covariance: np.ndarray,
        variances: np.ndarray,
    ) -> float:
        """Solve S m = b, and return b·m - m·S m / 2, whose error is the square of the mean's."""
        width = len(head_covariance)
        prior = sds**-2.0

        def times_precision(values: np.ndarray) -> np.ndarray:
            shifts = (self._cross @ values).reshape(spreads.shape[:2])
            moved = np.einsum("kij,kj->ki", spreads, shifts)
            return prior * values + self._gram @ values - self._transposed @ moved.ravel()

        def times_covariance(values: np.ndarray) -> np.ndarray:
            return np.append(head_covariance @ values[:width], variances * values[width:])

        precision, preconditioner = (
            sparse.linalg.LinearOperator(self._gram.shape, each, dtype=float)
            for each in (times_precision, times_covariance)
        )
        start = np.nan_to_num(self._mean, posinf=0, neginf=0)
        mean, _ = sparse.linalg.cg(
            precision, shift, start, rtol=_TOLERANCE, maxiter=_MOST_STEPS, M=preconditioner
        )
        self._mean = mean
        return float(mean @ (shift - times_precision(mean) / 2))
