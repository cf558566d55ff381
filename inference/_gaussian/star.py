"""The evidence on a star, where the tasks meet only at the root, and so are worked on side by side.

Here the tasks are the last axis of every array, so that a small matrix's loops run along them.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from taskgrove._core import Float, numba_kernel
from taskgrove.inference._gaussian import message_loops as loops
from taskgrove.inference._gaussian.diffusion import Gradient, root_slope, unwhitened_slope
from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.models._trees import Edges

_LANES = 64  # tasks in a bundle, whose matrices stay in the cache
MOST_BUNDLED = 24  # weights
_AT_THE_ROOT = Edges(np.ones(1, np.int64), np.zeros(1))


class StarSites(NamedTuple):
    """The sites in bundles, of which the last is filled up with tasks that have no rows."""

    sites: Float[np.ndarray, "B D D+1 lanes"]  # each as [J h]
    lengths: Float[np.ndarray, "B lanes"]
    tasks: int

    @classmethod
    def of(cls, sites: Site, edges: Edges) -> "StarSites | None":
        """Lay the sites out, or return None unless the tree is a star of many small tasks."""
        count, size = sites.shift.shape
        if len(edges.parents) != count or count < _LANES or size > MOST_BUNDLED:
            return None
        both = np.concatenate([sites.precision, sites.shift[..., None]], 2)
        return cls(_bundled(both), _bundled(np.asarray(edges.lengths)), count)

    @np.errstate(all="ignore")
    def evidence_and_gradient(
        self, noise: np.ndarray, step_factor: np.ndarray, root_factor: np.ndarray
    ) -> tuple[float, Gradient]:
        """Do as the function of that name does, for these sites over the noise's variance."""
        bundles, size, _, lanes = self.sites.shape
        powers = _bundled(noise**-2.0) if noise.ndim else np.full((bundles, lanes), noise**-2.0)
        lifted = np.empty_like(self.sites)
        shifts = np.empty((bundles, size, lanes))
        pivots = np.ones((bundles, lanes))
        totals = np.zeros(self.sites.shape[1:])
        factor = np.array(step_factor, float, order="C")
        evidence = _pass_up(self, factor, powers, lifted, shifts, pivots, totals)

        total = totals.sum(2)[None]
        at_root, root, in_root = at_the_root(
            Site(total[..., :size], total[..., size]), factor, root_factor
        )
        step = np.zeros((size, size))
        twice = np.zeros((bundles, lanes))
        _pass_down(lifted, shifts, self.lengths, *root, step, twice)
        in_step = unwhitened_slope(step + np.tril(step, -1).T, factor)
        log_sites = twice.ravel()[: self.tasks] / 2
        return evidence + at_root + np.log(pivots).sum(), Gradient(in_step, in_root, log_sites)


def at_the_root(
    total: Site, step_factor: np.ndarray, root_factor: np.ndarray
) -> tuple[float, Gaussian, np.ndarray]:
    """Return the root's term of log Z, its whitened posterior, and the slope in its factor.

    `total` is the sum of the whitened messages.
    """
    factor = dtrsm(1.0, step_factor, root_factor, lower=True)
    passed = loops.upward(total, _AT_THE_ROOT, factor)
    z = loops.standard_root(passed)
    slope = unwhitened_slope(root_slope(passed), step_factor)
    return passed.log_evidence, Gaussian(factor @ z.mean, factor @ z.covariance @ factor.T), slope


def _bundled(values: np.ndarray) -> np.ndarray:
    padded = np.zeros((-(-len(values) // _LANES) * _LANES, *values.shape[1:]))
    padded[: len(values)] = values
    return np.ascontiguousarray(np.moveaxis(padded.reshape(-1, _LANES, *values.shape[1:]), 1, -1))


def _subtract_product(total: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for lane in range(len(total)):
        total[lane] -= first[lane] * second[lane]


def _add_multiple(total: np.ndarray, multiple: float, values: np.ndarray) -> None:
    for lane in range(len(total)):
        total[lane] += multiple * values[lane]


def _multiply(values: np.ndarray, by: np.ndarray) -> None:
    for lane in range(len(values)):
        values[lane] *= by[lane]


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for lane in range(len(first)):
        total += first[lane] * second[lane]
    return total


_subtract_product, _add_multiple, _multiply, _dot = (
    numba_kernel(each, inline="always")
    for each in (_subtract_product, _add_multiple, _multiply, _dot)
)


@numba_kernel
def _whiten(site: np.ndarray, factor: np.ndarray, powers: np.ndarray, out: np.ndarray) -> None:
    """Write [L'J L, L'h] times each task's power. L is lower triangular, so all is in place."""
    size, width, lanes = site.shape
    for i in range(size):
        for j in range(width):
            for lane in range(lanes):
                out[i, j, lane] = factor[i, i] * site[i, j, lane]
            for k in range(i + 1, size):
                _add_multiple(out[i, j], factor[k, i], site[k, j])
            _multiply(out[i, j], powers)
        for j in range(i):
            for lane in range(lanes):
                out[i, j, lane] = out[j, i, lane]
        for j in range(i, size):
            for lane in range(lanes):
                out[i, j, lane] *= factor[j, j]
            for k in range(j + 1, size):
                _add_multiple(out[i, j], factor[k, j], out[i, k])


@numba_kernel
def _lift(site: np.ndarray, lengths: np.ndarray, lower: np.ndarray) -> None:
    """Multiply by (I + t J)⁻¹, in place. `lower` gets its factor, with the diagonal inverted."""
    size, width, lanes = site.shape
    for j in range(size):
        for i in range(j, size):
            for lane in range(lanes):
                lower[i, j, lane] = (i == j) + lengths[lane] * site[j, i, lane]
            for k in range(j):
                _subtract_product(lower[i, j], lower[i, k], lower[j, k])
            if i == j:
                for lane in range(lanes):
                    lower[j, j, lane] = 1 / np.sqrt(lower[j, j, lane])
            else:
                _multiply(lower[i, j], lower[j, j])
    for j in range(width):
        for i in range(size):
            for k in range(i):
                _subtract_product(site[i, j], lower[i, k], site[k, j])
            _multiply(site[i, j], lower[i, i])
        for i in range(size - 1, -1, -1):
            for k in range(i + 1, size):
                _subtract_product(site[i, j], lower[k, i], site[k, j])
            _multiply(site[i, j], lower[i, i])


@numba_kernel
def _pass_up(
    star: StarSites,
    factor: np.ndarray,
    powers: np.ndarray,
    lifted: np.ndarray,
    shifts: np.ndarray,
    pivots: np.ndarray,
    total: np.ndarray,
) -> float:
    """Lift every site. Returns the edges' terms of log Z, but for the logs of the `pivots`."""
    _, size, width, lanes = lifted.shape
    lower = np.empty((size, size, lanes))
    evidence = 0.0
    for bundle in range(len(lifted)):
        site, lengths = lifted[bundle], star.lengths[bundle]
        _whiten(star.sites[bundle], factor, powers[bundle], site)
        for i in range(size):
            for lane in range(lanes):
                shifts[bundle, i, lane] = site[i, size, lane]
        _lift(site, lengths, lower)
        for i in range(size):
            _multiply(pivots[bundle], lower[i, i])
            for lane in range(lanes):
                evidence += lengths[lane] * shifts[bundle, i, lane] * site[i, size, lane] / 2
            for j in range(width):
                for lane in range(lanes):
                    total[i, j, lane] += site[i, j, lane]
    return evidence


@numba_kernel
def _pass_down(
    lifted: np.ndarray,
    shifts: np.ndarray,
    all_lengths: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    step: np.ndarray,
    log_sites: np.ndarray,
) -> None:
    """With the root at N(m, S), a lifted site [G g] has the score r = g - G m. The slope in Λ's
    factor is Σ t (r r' + G S G - G), of which this fills the lower triangle."""
    _, size, _, lanes = lifted.shape
    scores = np.empty((size, lanes))
    spread = np.empty((size, lanes))
    term = np.empty(lanes)
    for bundle in range(len(lifted)):
        site, lengths, twice = lifted[bundle], all_lengths[bundle], log_sites[bundle]
        for i in range(size):
            for lane in range(lanes):
                scores[i, lane] = site[i, size, lane]
            for k in range(size):
                _add_multiple(scores[i], -mean[k], site[i, k])
            for k in range(size):  # row i of G S
                for lane in range(lanes):
                    spread[k, lane] = 0
                for j in range(size):
                    _add_multiple(spread[k], covariance[j, k], site[i, j])
            for j in range(i + 1):
                for lane in range(lanes):
                    term[lane] = site[i, j, lane] - scores[i, lane] * scores[j, lane]
                for k in range(size):
                    _subtract_product(term, spread[k], site[k, j])
                step[i, j] -= _dot(lengths, term)
            for lane in range(lanes):
                score, length = scores[i, lane], lengths[lane]
                trace = spread[i, lane] + length * (term[lane] + score * score)
                fit = (shifts[bundle, i, lane] + score) * (mean[i] + length * score)
                twice[lane] += fit - trace
