"""EP's sites for tasks of a few discrete rows, from each task's whole factor at once.

Row by row, EP takes what the other rows say of a task to be Gaussian. With three binary rows it is
far from that, and the variance between tasks comes out a quarter too small. So one or two varying
weights a are integrated by quadrature, as in Cseke and Heskes (2011). Given a, what is left of a
row's f is nearly the row's own, and

    p(a) ∝ q(a) Π_i ρ_i(a),

where q is the posterior under the sites, and ρ_i is row i's mass under its cavity given a, over the
mass of its site. The new sites give each row its mean slope under p, so that the shared weights'
gradient is exact, and between them give a its variance under p, so that Λ's is.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from taskgrove._core import Float, segment_sum
from taskgrove.datasets._families import Family
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.inference._gaussian import Diffusion
from taskgrove.inference._sites.batches import Batches, Pair
from taskgrove.inference._sites.ep import (
    Cavities,
    Piece,
    RowSites,
    Sweep,
    cavity_of,
    damped,
    log_site_mass,
)
from taskgrove.inference._sites.sums import gram

MOST_INTEGRATED = 2  # varying weights
_NODES = {1: 20, 2: 9}  # along each
_NEGLIGIBLE = 1e-7  # a node's weight
_CHUNK = 16_384  # rows times nodes
_MOST_DAMPING = 0.95
_RIDGE = 0.02  # a precision that is slight beside the posterior's, which is 1
_MATCHING_STEPS = 3


def typical_variance(diffusion: Diffusion) -> float:
    """Return the median task's tr(J (J + Λ⁻¹)⁻¹) / J₀₀: a row's variance given the root."""
    precision = np.asarray(diffusion.sites.precision)
    precision = precision[precision[:, INTERCEPT, INTERCEPT] > 0]
    precision = precision[:: -(-len(precision) // 200)]
    factor = np.asarray(diffusion.step_factor)
    sizes = np.linalg.eigvalsh(factor.T @ precision @ factor)
    return float(np.median((sizes / (1 + sizes)).sum(1) / precision[:, INTERCEPT, INTERCEPT]))


@cache
def _rule(size: int) -> tuple[Float[np.ndarray, "Q V"], Float[np.ndarray, " Q"]]:
    """Return Gauss and Hermite's nodes for a standard normal vector, and their log weights."""
    nodes, weights = hermegauss(_NODES[size])
    places = np.array([*product(range(len(nodes)), repeat=size)])
    shares = (weights / weights.sum())[places].prod(1)
    return nodes[places][shares > _NEGLIGIBLE], np.log(shares[shares > _NEGLIGIBLE])


class _Tilted(NamedTuple):
    """Expectations under p, where a is standard normal under q."""

    log_mass: Float[np.ndarray, " K"]
    mean: Float[np.ndarray, "K V"]
    squares: Float[np.ndarray, "K V V"]
    slope: Float[np.ndarray, "B R"]
    curvature: Float[np.ndarray, "B R"]


class TaskCavities(NamedTuple):
    """What the rest of the model says of each task's rows. A row's cavity has its mean at a = 0,
    and that moves by its `loadings` on a."""

    rows: RowSites
    cavities: Cavities
    loadings: Float[np.ndarray, "B R V"]

    def log_masses(self, likelihood: Family) -> Float[np.ndarray, " K"]:
        return _tilted(likelihood, *self).log_mass

    def counts(self, name: str) -> Float[np.ndarray, " K"]:
        """A task is one factor, whatever its rows' `copies` and `power`."""
        return np.ones(len(self.rows.damping))


def _at_each(
    likelihood: Family, cavities: Cavities, means: Float[np.ndarray, "Q B R"]
) -> Float[np.ndarray, "3 Q B R"]:
    """Return the rows' log masses, slopes and curvatures, with their cavities at each mean."""

    def tiled(part: Any) -> Any:
        return np.tile(part, (len(means), 1)) if np.ndim(part) == 2 else part

    batches = Batches(*map(tiled, cavities.batches))
    stacked = Cavities(batches, np.concatenate(means), tiled(cavities.variance))
    return np.reshape(stacked.tilted(likelihood), (3, *means.shape))


@np.errstate(all="ignore")
def _tilted(
    likelihood: Family, rows: RowSites, cavities: Cavities, loadings: np.ndarray
) -> _Tilted:
    batches = cavities.batches
    count, size = len(rows.damping), loadings.shape[2]
    log_mass = np.full(count, -np.inf)
    mean, squares = np.zeros((count, size)), np.zeros((count, size, size))
    slope, curvature = np.zeros((2, *batches.y.shape))
    rule = _rule(size)
    chunks = min(-(-len(rule[1]) * batches.y.size // _CHUNK), len(rule[1]))
    for nodes, log_weights in zip(*(np.array_split(part, chunks) for part in rule), strict=True):
        means = cavities.mean + np.moveaxis(loadings @ nodes.T, 2, 0)
        value, slopes, curvatures = _at_each(likelihood, cavities, means)
        ratios = value - log_site_mass(rows, means - batches.offset, cavities.variance)
        by_batch = (batches.real * batches.copies * ratios).sum(2)
        log_nodes = log_weights[:, None] + segment_sum(by_batch.T, batches.task, count).T
        # Running averages, so that no array need have an entry for every row and every node.
        log_mass = np.logaddexp(log_mass, np.logaddexp.reduce(log_nodes))
        shares = np.exp(log_nodes - log_mass)
        kept = 1 - shares.sum(0)[:, None]
        mean = kept * mean + shares.T @ nodes
        squares = kept[..., None] * squares + np.einsum("qk,qi,qj->kij", shares, nodes, nodes)
        of_batches = shares[:, batches.task, None]
        slope = kept[batches.task] * slope + (of_batches * slopes).sum(0)
        curvature = kept[batches.task] * curvature + (of_batches * curvatures).sum(0)
    return _Tilted(log_mass, mean, squares, batches.real * slope, batches.real * curvature)


def _precision_of(
    curvature: np.ndarray, loadings: np.ndarray, batches: Batches, count: int
) -> Float[np.ndarray, "K V V"]:
    """Return what rows of these curvatures c and loadings b add to each task's a: Σ c b b'."""
    return segment_sum(gram(loadings, batches.copies * curvature), batches.task, count)


def _matched(
    curvature: np.ndarray, loadings: np.ndarray, batches: Batches, wanted: np.ndarray
) -> np.ndarray:
    """Scale the curvatures so that their precision J comes near to the `wanted` T.

    Each is multiplied by b'J⁻¹T J⁻¹b / b'J⁻¹b, which keeps it positive. For one weight that is T/J.
    """
    ridge = _RIDGE * np.eye(wanted.shape[1]) * (wanted.shape[1] > 1) + 1e-12 * np.eye(1)
    for _ in range(_MATCHING_STEPS if wanted.shape[1] > 1 else 1):
        inverse = np.linalg.inv(_precision_of(curvature, loadings, batches, len(wanted)) + ridge)
        solved = loadings @ inverse[batches.task]
        asked = (solved @ (wanted + ridge)[batches.task] * solved).sum(2)
        given = np.maximum((solved * loadings).sum(2), 1e-300)
        curvature = curvature * np.clip(asked / given, 0.3, 3)
    return curvature


@np.errstate(all="ignore")
def sweep_of_tasks(
    likelihood: Family, piece: Piece, moments: Pair, with_own: Float[np.ndarray, "B R V"]
) -> Sweep:
    """Update every task once, given the moments of each row's f and its covariance with a."""
    batches, rows = piece
    left = np.maximum(moments[1] - np.square(with_own).sum(2), 0)  # the variance given a
    m, v = cavity_of(rows, moments[0], left)
    loadings = with_own / np.maximum(1 - rows.precision * left, 1e-12)[..., None]
    tasks = TaskCavities(rows, Cavities(batches, m + batches.offset, v), loadings)
    found = _tilted(likelihood, *tasks)
    identity = np.eye(loadings.shape[2])
    covariance = found.squares - found.mean[:, :, None] * found.mean[:, None] + 1e-9 * identity
    present = rows.precision / (1 + rows.precision * v)
    wanted = _precision_of(present, loadings, batches, len(covariance))
    wanted += np.linalg.inv(covariance) - identity
    curvature = _matched(found.curvature, loadings, batches, wanted)
    precision = curvature / np.maximum(1 - v * curvature, 0.1 * (1 - v * found.curvature))
    f = m + (loadings @ found.mean[batches.task, :, None])[..., 0] + v * found.slope
    wanted_sites = precision, found.slope + precision * f
    piece, change = damped(piece, wanted_sites, moments, _MOST_DAMPING)
    return Sweep(piece, piece.task_sites(), float(found.log_mass.sum()), change, tasks)
