"""The evidence on a star whose tasks have fewer rows than weights, and so sites of low rank.

With 200 weights, its gradient takes a seventh of the time of `evidence_and_gradient` for tasks of
30 rows, and under two fifths for tasks of 100.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpstrf

from taskgrove._core import Float
from taskgrove.inference._gaussian import Gradient, Site, at_the_root, unwhitened_slope
from taskgrove.inference._star.sites import MOST_VARYING
from taskgrove.models._trees import Edges

_HIGHEST_RANK = 0.6  # over the number of weights


class WideStar(NamedTuple):
    """Each site is that of a few rows of unit noise: J = A'A and h = A'b."""

    rows: Float[np.ndarray, "K R D"]
    targets: Float[np.ndarray, "K R"]
    lengths: Float[np.ndarray, " K"]

    @classmethod
    def of(cls, sites: Site, edges: Edges) -> "WideStar | None":
        """Factor the sites, or return None unless the tree is such a star."""
        count, size = sites.shift.shape
        if len(edges.parents) != count or size <= MOST_VARYING:
            return None
        most = int(_HIGHEST_RANK * size)
        rows = np.zeros((count, most, size))
        targets = np.zeros((count, most))
        highest = 1
        for task, (precision, shift) in enumerate(zip(*map(np.asarray, sites), strict=True)):
            upper, pivots, rank, _ = dpstrf(precision)
            if rank > most:
                return None
            rows[task, :rank, pivots - 1] = np.triu(upper[:rank]).T
            known = shift[pivots[:rank] - 1]
            targets[task, :rank] = solve_triangular(
                upper[:rank, :rank], known, "T", check_finite=False
            )
            highest = max(highest, rank)
        # A row of no precision may still have a shift, and no A'b can say that.
        lost = np.einsum("krd,kr->kd", rows, targets) - sites.shift
        if not np.abs(lost).max() <= 1e-8 * np.abs(sites.shift).max():
            return None
        return cls(rows[:, :highest].copy(), targets[:, :highest], np.asarray(edges.lengths))

    @np.errstate(all="ignore")
    def evidence_and_gradient(
        self, noise: np.ndarray, step_factor: np.ndarray, root_factor: np.ndarray
    ) -> tuple[float, Gradient]:
        """Return log Z and its gradient, for these sites over the noise's variance.

        A lifted site is [C'C C'c], for [C c] = chol(I + t A A')⁻¹ [A b] in whitened coordinates.
        """
        count, rank, size = self.rows.shape
        lengths = self.lengths[:, None, None]
        sds = np.broadcast_to(noise, count)[:, None]
        whitened = (self.rows.reshape(-1, size) @ step_factor).reshape(self.rows.shape) / sds[
            ..., None
        ]
        targets = self.targets / sds
        try:
            lower = np.linalg.cholesky(np.eye(rank) + lengths * (whitened @ whitened.mT))
        except np.linalg.LinAlgError:
            lower = np.full((count, rank, rank), np.nan)
        both = np.concatenate([whitened, targets[..., None]], 2)
        both = np.stack([dtrsm(1.0, *pair, lower=True) for pair in zip(lower, both, strict=True)])
        C, c = np.ascontiguousarray(both[..., :size]), both[..., size]
        flat = C.reshape(-1, size)
        evidence = (np.square(targets) - np.square(c)).sum() / 2 - np.log(
            lower.diagonal(0, 1, 2)
        ).sum()

        total = Site((flat.T @ flat)[None], (c.ravel() @ flat)[None])
        at_root, (mean, covariance), in_root = at_the_root(total, step_factor, root_factor)
        scores = np.einsum("krd,kr->kd", C, c - C @ mean)
        seen = (flat @ covariance).reshape(C.shape) @ C.mT
        spread = lengths * ((seen - np.eye(rank)) @ C)
        step = scores.T * self.lengths @ scores + flat.T @ spread.reshape(-1, size)

        shifts = np.einsum("krd,kr->kd", whitened, targets)
        fits = ((shifts + scores) * (mean + lengths[:, 0] * scores)).sum(1)
        traces = np.trace(seen, 0, 1, 2) - np.einsum("krd,krd->k", C, spread)
        in_step = unwhitened_slope(step, step_factor)
        return evidence + at_root, Gradient(in_step, in_root, (fits - traces) / 2)
