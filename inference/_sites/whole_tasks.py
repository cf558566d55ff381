"""EP's sites for tasks of a few discrete rows, from each task's whole factor at once.

Row by row, EP takes what the other rows say of a task to be Gaussian. With three binary rows it is
far from that, and the variance between tasks comes out a quarter too small. So one or two varying
weights a are integrated by quadrature, as in Cseke and Heskes (2011). Given a, what is left of a
row's f is nearly the row's own, and

    p(a) ∝ q(a) Π_i ρ_i(a),

where q is the posterior under the sites, and ρ_i is row i's mass under its cavity given a, over the
mass of its site. The new sites give each row its mean slope under p, so that the shared weights'
gradient is exact, and between them give a its variance under p, so that Λ's is.

One varying weight is treated as two, of which no row loads on the second.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from taskgrove._core import Float, Int, bare_kernel, for_kernels, inlined
from taskgrove.datasets._families import Family
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.inference._gaussian import Diffusion
from taskgrove.inference._sites.columns import PIECE
from taskgrove.inference._sites.ep import LEAST_SHARE, Cavities, Factors, Moments, site_exponent
from taskgrove.inference._sites.observations import Observations

MOST_INTEGRATED = 2  # varying weights
_NODES = {1: 20, 2: 9}  # along each
_NEGLIGIBLE = 1e-7  # a node's weight
# By the number of varying weights. A ridge is slight beside the posterior's precision, which is 1.
_RIDGE = {1: 1e-12, 2: 0.02}
_MATCHING_STEPS = {1: 1, 2: 3}

Symmetric = tuple[float, float, float]  # the entries 00, 01 and 11 of a 2 × 2 matrix


def typical_variance(diffusion: Diffusion) -> float:
    """Return the median task's tr(J (J + Λ⁻¹)⁻¹) / J₀₀: a row's variance given the root."""
    precision = np.asarray(diffusion.sites.precision)
    precision = precision[precision[:, INTERCEPT, INTERCEPT] > 0]
    precision = precision[:: -(-len(precision) // 200)]
    factor = np.asarray(diffusion.step_factor)
    sizes = np.linalg.eigvalsh(factor.T @ precision @ factor)
    return float(np.median((sizes / (1 + sizes)).sum(1) / precision[:, INTERCEPT, INTERCEPT]))


@cache
def _rule(size: int) -> tuple[Float[np.ndarray, "Q 2"], Float[np.ndarray, " Q"]]:
    """Return Gauss and Hermite's nodes for a standard normal vector, and their log weights."""
    nodes, weights = hermegauss(_NODES[size])
    places = np.array([*product(range(len(nodes)), repeat=size)])
    shares = (weights / weights.sum())[places].prod(1)
    padded = np.pad(nodes[places], ((0, 0), (0, MOST_INTEGRATED - size)))
    return padded[shares > _NEGLIGIBLE], np.log(shares[shares > _NEGLIGIBLE])


class WholeTasks:
    """Rows in the order of their tasks, with the nodes at which `size` weights are integrated.

    The nodes come a few at a time, so that no array need have an entry for every row and node.
    """

    def __init__(self, rows: Observations, starts: Int[np.ndarray, " K+1"], size: int) -> None:
        self.rows = rows
        self.starts = starts
        self.size = size
        nodes, log_weights = _rule(size)
        count = len(rows.y)
        at_once = min(max(PIECE // count, 1), len(nodes))
        repeated = rows.take(np.tile(np.arange(count), at_once))
        self.chunks = []
        for start in range(0, len(nodes), at_once):
            own = slice(start, start + at_once)
            at_each = repeated.take(slice(count * len(nodes[own])))
            self.chunks.append((nodes[own], log_weights[own], at_each))

    def cavities(
        self,
        factors: Factors,
        moments: Moments,
        of_weights: Float[np.ndarray, "K V V"],
        with_weights: Float[np.ndarray, "V N"],
    ) -> "TaskCavities":
        """Take the sites out, given the covariance of the varying weights, and theirs with f."""
        covariance = np.zeros((len(of_weights), 2, 2))
        covariance[:, : self.size, : self.size] = of_weights
        loadings = np.zeros(factors.shape)
        loadings[: self.size] = with_weights
        left = moments[1].copy()
        _condition(self.starts, factors[0], covariance, loadings, left)
        given = Cavities.of(self.rows, factors, (moments[0], left))
        return TaskCavities(self, factors, given, loadings)


class TaskCavities(NamedTuple):
    """What the rest of the model says of each task's rows, with the methods of `Cavities`.

    Under q, a is standard normal. A row's cavity is `given` a = 0, and moves by its `loadings`.
    """

    tasks: WholeTasks
    factors: Factors
    given: Cavities
    loadings: Float[np.ndarray, "2 N"]

    def _sums(self, likelihood: Family) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each task's log mass; its sums under p of 1, a and a a'; and its rows' sums of
        their slopes and curvatures."""
        rows, mean, variance = self.given
        starts = self.tasks.starts
        tops = np.full(len(starts) - 1, -np.inf)
        of_tasks = np.zeros((len(tops), 3, 3))
        of_rows = np.zeros(self.factors.shape)
        for nodes, log_weights, repeated in self.tasks.chunks:
            means = nodes @ self.loadings + mean
            at_nodes = Cavities(
                repeated, means.ravel(), variance[None].repeat(len(nodes), 0).ravel()
            )
            found = (for_kernels(x).reshape(means.shape) for x in at_nodes.tilted(likelihood))
            value, slope, curvature = found
            logs = np.empty((len(nodes), len(tops)))
            known = rows.copies, rows.offset, self.factors, variance
            _weigh_nodes(starts, *known, means, value, log_weights, logs)
            _add_nodes(starts, nodes, logs, slope, curvature, tops, of_tasks, of_rows)
        return tops + np.log(of_tasks[:, 0, 0]), of_tasks, of_rows

    def log_masses(self, likelihood: Family) -> Float[np.ndarray, " K"]:
        """Return each task's, but for a term that the likelihood does not enter."""
        return self._sums(likelihood)[0]

    def counts(self) -> tuple[Float[np.ndarray, " K"], float]:
        """Count each task as one factor, whatever its rows' copies and powers."""
        return np.ones(len(self.tasks.starts) - 1), 1.0

    def proposal(self, likelihood: Family) -> tuple[Float[np.ndarray, " K"], Factors]:
        """Return the `log_masses`, and the sites that the tasks ask for."""
        log_masses, of_tasks, of_rows = self._sums(likelihood)
        rows, mean, variance = self.given
        size = self.tasks.size
        wanted = np.zeros(of_rows.shape)
        known = rows.copies, self.factors[0], mean - rows.offset, variance, self.loadings
        settings = _RIDGE[size], _MATCHING_STEPS[size]
        _match(self.tasks.starts, *known, of_tasks, of_rows, *settings, wanted)
        return log_masses, wanted

    def constant(self, log_masses: Float[np.ndarray, " K"], factors: Factors) -> float:
        """Return what the marginal likelihood needs besides the sites, taken as they were."""
        rows, _, variance = self.given
        return float(log_masses.sum() + rows.copies @ np.log1p(self.factors[0] * variance) / 2)


@inlined
def _inverse(matrix: Symmetric) -> Symmetric:
    a, b, c = matrix
    determinant = a * c - b * b
    return c / determinant, -b / determinant, a / determinant


@inlined
def _times(matrix: Symmetric, x: float, y: float) -> tuple[float, float]:
    return matrix[0] * x + matrix[1] * y, matrix[1] * x + matrix[2] * y


@inlined
def _plus_outer(matrix: Symmetric, multiple: float, x: float, y: float) -> Symmetric:
    return matrix[0] + multiple * x * x, matrix[1] + multiple * x * y, matrix[2] + multiple * y * y


@bare_kernel
def _condition(
    starts: np.ndarray,
    precision: np.ndarray,
    covariance: np.ndarray,
    loadings: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Turn each row's covariance with the weights into its cavity's loadings on a, and its variance
    into that given a. The weights are whitened by Σ^½ = (Σ + s I) / √(tr Σ + 2 s), with s² = |Σ|.
    """
    for k in range(len(covariance)):
        a, b, c = covariance[k, 0, 0] + 1e-12, covariance[k, 0, 1], covariance[k, 1, 1] + 1e-12
        s = np.sqrt(max(a * c - b * b, 1e-12 * min(a, c)))
        t = np.sqrt(a + c + 2 * s)
        whitening = _inverse(((a + s) / t, b / t, (c + s) / t))
        for n in range(starts[k], starts[k + 1]):
            x, y = _times(whitening, loadings[0, n], loadings[1, n])
            variance[n] = max(variance[n] - x * x - y * y, 0.0)
            widening = 1 / max(1 - precision[n] * variance[n], LEAST_SHARE)
            loadings[0, n], loadings[1, n] = x * widening, y * widening


@bare_kernel
def _weigh_nodes(
    starts: np.ndarray,
    copies: np.ndarray,
    offset: np.ndarray,
    factors: np.ndarray,
    variance: np.ndarray,
    means: np.ndarray,
    log_masses: np.ndarray,
    log_weights: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Find each task's log p at each node, up to a constant."""
    for q in range(len(means)):
        for k in range(len(starts) - 1):
            total = log_weights[q]
            for n in range(starts[k], starts[k + 1]):
                m = means[q, n] - offset[n]
                of_site = site_exponent(factors[0, n], factors[1, n], m, variance[n])
                total += copies[n] * (log_masses[q, n] - of_site) if copies[n] else 0.0
            logs[q, k] = total


@bare_kernel
def _add_nodes(
    starts: np.ndarray,
    nodes: np.ndarray,
    logs: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    tops: np.ndarray,
    of_tasks: np.ndarray,
    of_rows: np.ndarray,
) -> None:
    """Add some nodes to the sums, which are kept over the exponential of each task's top log."""
    for q in range(len(nodes)):
        powers = 1.0, nodes[q, 0], nodes[q, 1]
        for k in range(len(tops)):
            ratio = np.exp(-abs(logs[q, k] - tops[k]))
            kept, share = (ratio, 1.0) if logs[q, k] > tops[k] else (1.0, ratio)
            tops[k] = max(tops[k], logs[q, k])
            for i in range(3):
                for j in range(i, 3):
                    of_tasks[k, i, j] = kept * of_tasks[k, i, j] + share * powers[i] * powers[j]
            for n in range(starts[k], starts[k + 1]):
                of_rows[0, n] = kept * of_rows[0, n] + share * slope[q, n]
                of_rows[1, n] = kept * of_rows[1, n] + share * curvature[q, n]


@bare_kernel
def _match(
    starts: np.ndarray,
    copies: np.ndarray,
    precision: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
    loadings: np.ndarray,
    of_tasks: np.ndarray,
    of_rows: np.ndarray,
    ridge: float,
    steps: int,
    wanted: np.ndarray,
) -> None:
    """Find the sites that give a its mean and its variance under p.

    Rows of curvatures c and loadings b add J = Σ c b b' to the precision of a, where T is asked
    for. So each c is multiplied by b'J⁻¹T J⁻¹b / b'J⁻¹b, which keeps it positive.
    """
    for k in range(len(of_tasks)):
        rows = range(starts[k], starts[k + 1])
        sums, mass = of_tasks[k], of_tasks[k, 0, 0]
        first, second = sums[0, 1] / mass, sums[0, 2] / mass
        squares = sums[1, 1] / mass + 1e-9, sums[1, 2] / mass, sums[2, 2] / mass + 1e-9
        a, b, c = _inverse(_plus_outer(squares, -1.0, first, second))
        asked = a - 1 + ridge, b, c - 1 + ridge
        for n in rows:
            present = copies[n] * precision[n] / (1 + precision[n] * v[n])
            asked = _plus_outer(asked, present, loadings[0, n], loadings[1, n])
            wanted[0, n] = of_rows[1, n] / mass if copies[n] else 0.0
        for _ in range(steps):
            given = ridge, 0.0, ridge
            for n in rows:
                given = _plus_outer(given, copies[n] * wanted[0, n], loadings[0, n], loadings[1, n])
            inverse = _inverse(given)
            for n in rows:
                x, y = _times(inverse, loadings[0, n], loadings[1, n])
                own = _times(asked, x, y)
                reach = max(x * loadings[0, n] + y * loadings[1, n], 1e-300)
                wanted[0, n] *= min(max((x * own[0] + y * own[1]) / reach, 0.3), 3.0)
        for n in rows:
            if copies[n]:
                slope, curvature = of_rows[0, n] / mass, of_rows[1, n] / mass
                wanted[0, n] /= max(1 - v[n] * wanted[0, n], 0.1 * (1 - v[n] * curvature))
                f = m[n] + loadings[0, n] * first + loadings[1, n] * second + v[n] * slope
                wanted[1, n] = slope + wanted[0, n] * f
