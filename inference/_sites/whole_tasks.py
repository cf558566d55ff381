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
from jaxtyping import Float
from numpy.polynomial.hermite_e import hermegauss

from taskgrove._core import segment_sum
from taskgrove.inference._gaussian import Diffusion
from taskgrove.inference._sites import ep as _ep
from taskgrove.models._likelihoods import Likelihood

MOST_INTEGRATED = 2  # varying weights
_NODES = {1: 20, 2: 9}  # along each
_NEGLIGIBLE = 1e-7  # a node's weight
_CHUNK = 16_384  # rows times nodes
_MOST_DAMPING = 0.95
_RIDGE = 0.02  # a precision that is slight beside the posterior's, which is 1
_MATCHING_STEPS = 3


def typical_variance(diffusion: Diffusion) -> float:
    """Of a row's f given the root, in the median task: tr(J (J + Λ⁻¹)⁻¹) / J₀₀."""
    precision = np.asarray(diffusion.sites.precision)
    precision = precision[precision[:, 0, 0] > 0]
    precision = precision[:: -(-len(precision) // 200)]
    factor = np.asarray(diffusion.step_factor)
    sizes = np.linalg.eigvalsh(factor.T @ precision @ factor)
    return float(np.median((sizes / (1 + sizes)).sum(1) / precision[:, 0, 0]))


@cache
def _rule(size: int) -> tuple[Float[np.ndarray, "Q V"], Float[np.ndarray, " Q"]]:
    """Gauss and Hermite's nodes for a standard normal vector, and their log weights."""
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

    rows: _ep.RowSites
    cavities: _ep.Cavities
    loadings: Float[np.ndarray, "B R V"]

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, blocks: _ep.Blocks, rows: _ep.RowSites, moments: _ep.Pair, loadings: np.ndarray
    ) -> "TaskCavities":
        """From the moments of each row's f, and its covariance with its task's a."""
        left = np.maximum(moments[1] - np.square(loadings).sum(2), 0)
        m, v = _ep.cavity_of(rows, moments[0], left)
        loadings = loadings / np.maximum(1 - rows.precision * left, 1e-12)[..., None]
        return cls(rows, _ep.Cavities(blocks, m + blocks.offset, v), loadings)

    def log_masses(self, likelihood: Likelihood) -> Float[np.ndarray, " K"]:
        return _tilted(likelihood, *self).log_mass

    def counts(self, name: str) -> Float[np.ndarray, " K"]:
        """A task is one factor, whatever its rows' `copies` and `power`."""
        return np.ones(len(self.rows.damping))


def _at_each(
    likelihood: Likelihood, cavities: _ep.Cavities, means: Float[np.ndarray, "Q B R"]
) -> Float[np.ndarray, "3 Q B R"]:
    """The rows' log masses, slopes and curvatures, with their cavities at each of these means."""

    def tiled(part: Any) -> Any:
        return np.tile(part, (len(means), 1)) if np.ndim(part) == 2 else part

    blocks = _ep.Blocks(*map(tiled, cavities.blocks))
    stacked = _ep.Cavities(blocks, np.concatenate(means), tiled(cavities.variance))
    return np.reshape(stacked.tilted(likelihood), (3, *means.shape))


@np.errstate(all="ignore")
def _tilted(
    likelihood: Likelihood, rows: _ep.RowSites, cavities: _ep.Cavities, loadings: np.ndarray
) -> _Tilted:
    blocks = cavities.blocks
    count, size = len(rows.damping), loadings.shape[2]
    log_mass = np.full(count, -np.inf)
    mean, squares = np.zeros((count, size)), np.zeros((count, size, size))
    slope, curvature = np.zeros((2, *blocks.y.shape))
    rule = _rule(size)
    chunks = min(-(-len(rule[1]) * blocks.y.size // _CHUNK), len(rule[1]))
    for nodes, log_weights in zip(*(np.array_split(part, chunks) for part in rule), strict=True):
        means = cavities.mean + np.moveaxis(loadings @ nodes.T, 2, 0)
        value, slopes, curvatures = _at_each(likelihood, cavities, means)
        ratios = value - _ep.log_site_mass(rows, means - blocks.offset, cavities.variance)
        by_block = (blocks.real * blocks.copies * ratios).sum(2)
        log_nodes = log_weights[:, None] + segment_sum(by_block.T, blocks.task, count).T
        # Running averages, so that no array need have an entry for every row and every node.
        log_mass = np.logaddexp(log_mass, np.logaddexp.reduce(log_nodes))
        shares = np.exp(log_nodes - log_mass)
        kept = 1 - shares.sum(0)[:, None]
        mean = kept * mean + shares.T @ nodes
        squares = kept[..., None] * squares + np.einsum("qk,qi,qj->kij", shares, nodes, nodes)
        of_blocks = shares[:, blocks.task, None]
        slope = kept[blocks.task] * slope + (of_blocks * slopes).sum(0)
        curvature = kept[blocks.task] * curvature + (of_blocks * curvatures).sum(0)
    return _Tilted(log_mass, mean, squares, blocks.real * slope, blocks.real * curvature)


def _precision_of(
    curvature: np.ndarray, loadings: np.ndarray, blocks: _ep.Blocks, count: int
) -> Float[np.ndarray, "K V V"]:
    """What rows of these curvatures c and loadings b add to each task's a: Σ c b b'."""
    by_block = (loadings.mT * (blocks.copies * curvature)[:, None]) @ loadings
    return segment_sum(by_block, blocks.task, count)


def _matched(
    curvature: np.ndarray, loadings: np.ndarray, blocks: _ep.Blocks, wanted: np.ndarray
) -> np.ndarray:
    """The curvatures, scaled so that their precision J comes near to the `wanted` T.

    Each is multiplied by b'J⁻¹T J⁻¹b / b'J⁻¹b, which keeps it positive. For one weight that is T/J.
    """
    ridge = _RIDGE * np.eye(wanted.shape[1]) * (wanted.shape[1] > 1) + 1e-12 * np.eye(1)
    for _ in range(_MATCHING_STEPS if wanted.shape[1] > 1 else 1):
        inverse = np.linalg.inv(_precision_of(curvature, loadings, blocks, len(wanted)) + ridge)
        solved = loadings @ inverse[blocks.task]
        asked = (solved @ (wanted + ridge)[blocks.task] * solved).sum(2)
        given = np.maximum((solved * loadings).sum(2), 1e-300)
        curvature = curvature * np.clip(asked / given, 0.3, 3)
    return curvature


@np.errstate(all="ignore")
def sweep_of_tasks(likelihood: Likelihood, tasks: TaskCavities, moments: _ep.Pair) -> _ep.Sweep:
    """One damped update of every task. `moments` are those of each row's f."""
    rows, (blocks, m, v), loadings = tasks
    found = _tilted(likelihood, *tasks)
    identity = np.eye(loadings.shape[2])
    covariance = found.squares - found.mean[:, :, None] * found.mean[:, None] + 1e-9 * identity
    present = rows.precision / (1 + rows.precision * v)
    wanted = _precision_of(present, loadings, blocks, len(covariance))
    wanted += np.linalg.inv(covariance) - identity
    curvature = _matched(found.curvature, loadings, blocks, wanted)
    precision = curvature / np.maximum(1 - v * curvature, 0.1 * (1 - v * found.curvature))
    f = m - blocks.offset + (loadings @ found.mean[blocks.task, :, None])[..., 0] + v * found.slope
    wanted_sites = precision, found.slope + precision * f
    updated, change = _ep.damped(blocks, rows, wanted_sites, moments, _MOST_DAMPING)
    return _ep.Sweep(updated, _ep.sum_rows(blocks, updated), found.log_mass.sum(), change, (m, v))
