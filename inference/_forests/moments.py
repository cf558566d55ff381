"""The posterior of the weights and a small block β, on each tree of a stack.

The passes give each task's mean m_k - A_k β and its covariance V_k, both given β. They also give
H' Cov(w | β) H for the columns H = [h C], whose parts are taken from β's own site (G, b):

    Σ⁻¹ = G - Σ_k C_k' A_k,    μ = Σ (b - Σ_k C_k' m_k).

Then E[w_k] = m_k - A_k μ, Cov(w_k) = V_k + A_k Σ A_k', and Cov(w_k, β) = -A_k Σ.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from taskgrove._core import Float, cores, threaded_map
from taskgrove.inference._forests.dense_block import DenseBlock
from taskgrove.inference._gaussian import Gaussian, Site, downward, pass_up, sandwiched, with_shared
from taskgrove.models._trees import Edges

_T = TypeVar("_T")

_BATCH = 100_000  # numbers in the sites of the trees that one call serves
_LEAST_SHARED = 50_000  # in those of one tree, below which threads only get in the way
_THREADS_BYTES = 2e9
_WIDE = 100  # numbers in a task's A_k, from which a call of BLAS for each task pays


class TreeMoments(NamedTuple):
    """The means on each of C trees, and the sums over them of the covariances."""

    means: Float[np.ndarray, "C K D"]
    covariance: Float[np.ndarray, "K D D"]
    block_means: Float[np.ndarray, "C P"]
    block_covariance: Float[np.ndarray, "P P"]
    cross_covariance: Float[np.ndarray, "K D P"]

    def of_all_weights(self, varying: np.ndarray, shared: np.ndarray) -> Gaussian:
        """Put the shared weights, which come first in β, at their places among those that vary."""
        count = len(shared)
        own = Gaussian(self.means, self.covariance)
        of_shared = Gaussian(
            self.block_means[:, None, :count], self.block_covariance[:count, :count]
        )
        return with_shared(own, of_shared, self.cross_covariance[..., :count].mT, varying, shared)


def _in_batches(
    function: Callable[[DenseBlock, Edges, np.ndarray], _T],
    block: DenseBlock,
    trees: Edges,
    step_factors: Float[np.ndarray, "C D D"],
) -> Iterator[_T]:
    """Apply a function to some of the trees at a time, so that the memory stays small."""
    cells = block.precision.size + block.columns.size + block.site.precision.size
    step = max(_BATCH // cells, 1)
    threads = min(cores(), int(_THREADS_BYTES / 80 / cells)) if cells >= _LEAST_SHARED else 1

    @np.errstate(all="ignore")  # the caller looks for what is not finite
    def of_batch(first: int) -> _T:
        batch = slice(first, first + step)
        some = Edges(trees.parents[batch], trees.lengths[batch])
        return function(block, some, step_factors[batch])

    return threaded_map(of_batch, range(0, len(step_factors), step), threads)


def _block_site(block: DenseBlock, gram: Float[np.ndarray, "C Q Q"]) -> Site:
    """Return Σ⁻¹ and Σ⁻¹ μ on each tree."""
    own = slice(1, 1 + len(block.sds))
    return Site(block.site.precision - gram[:, own, own], block.site.shift - gram[:, own, 0])


def _block_posterior(block: DenseBlock, gram: Float[np.ndarray, "C Q Q"]) -> Gaussian:
    """Return N(μ, Σ) on each tree. Through Σ whole, a noiseless site's μ would lose its digits."""
    width = len(block.sds)
    sides = np.empty((len(gram), width, width + 1))
    sides[..., :width] = np.eye(width)
    precision, sides[..., width] = _block_site(block, gram)
    solved = np.linalg.solve(precision, sides)
    return Gaussian(solved[..., width], solved[..., :width])


def _by_task(left: Float[np.ndarray, "C D K P"], right: np.ndarray) -> Float[np.ndarray, "K D D"]:
    """Return each task's left right', summed over the trees."""
    if left.shape[1] * left.shape[3] < _WIDE:
        return np.einsum("cikp,cjkp->kij", left, right)
    return (left.swapaxes(1, 2) @ right.swapaxes(1, 2).mT).sum(0)


def _moments(block: DenseBlock, trees: Edges, step_factors: np.ndarray) -> TreeMoments:
    tasks, size, sides = block.columns.shape
    count, sds = len(step_factors), block.sds
    passes = block.on(trees, step_factors)
    pass_up(passes)
    whitened, variances = (part[:, :tasks] for part in downward(passes))
    mean, covariance = _block_posterior(block, passes.gram)

    # The tasks come after the weights here, so that each product is one large one a tree.
    columns = step_factors @ whitened.swapaxes(1, 2).reshape(count, size, -1)
    at_zero, falls = np.split(columns.reshape(count, size * tasks, sides), [1], axis=2)
    means = (at_zero - falls @ mean[..., None]).reshape(count, size, tasks).mT
    shape = count, size, tasks, len(sds)
    spreads = (falls @ covariance).reshape(shape)
    of_block = _by_task(spreads, falls.reshape(shape))
    return TreeMoments(
        means,
        sandwiched(variances, step_factors.mT).sum(0) + of_block,
        mean * sds,
        sds[:, None] * covariance.sum(0) * sds,
        -spreads.sum(0).swapaxes(0, 1) * sds,
    )


def batched_moments(
    block: DenseBlock, trees: Edges, step_factors: np.ndarray
) -> Iterator[TreeMoments]:
    """Yield the moments on some of the trees at a time, in their order."""
    return _in_batches(_moments, block, trees, step_factors)


def _log_evidences(block: DenseBlock, trees: Edges, step_factors: np.ndarray) -> np.ndarray:
    passes = block.on(trees, step_factors)
    pass_up(passes)
    if not len(block.sds):
        return passes.log_evidence
    precision, shift = _block_site(block, passes.gram)
    quadratic = (shift * np.linalg.solve(precision, shift[..., None])[..., 0]).sum(1)
    return passes.log_evidence + (quadratic - np.linalg.slogdet(precision)[1]) / 2


def log_evidences(
    block: DenseBlock, trees: Edges, step_factors: np.ndarray
) -> Float[np.ndarray, " C"]:
    """Return the log marginal likelihood on each tree, up to a constant if there is a block.

    It is that at β = 0, plus (μ·Σ⁻¹μ + log det Σ) / 2.
    """
    return np.concatenate(list(_in_batches(_log_evidences, block, trees, step_factors)))


def _covariance_of_mean(block: DenseBlock, trees: Edges, step_factors: np.ndarray) -> np.ndarray:
    """The last D columns are I / K, for which H'w is w̄. Returns the sum over the trees."""
    passes = block.on(trees, step_factors)
    pass_up(passes)
    size, width = len(block.root_factor), len(block.sds)
    loadings = np.zeros((len(step_factors), size + width, width))
    loadings[:, :size] = -passes.gram[:, -size:, 1:-size]
    loadings[:, size:] = np.diag(block.sds)
    found = loadings @ _block_posterior(block, passes.gram).covariance @ loadings.mT
    found[:, :size, :size] += passes.gram[:, -size:, -size:]
    return found.sum(0)


def covariance_of_mean(
    block: DenseBlock, trees: Edges, step_factors: np.ndarray
) -> Float[np.ndarray, "D+P D+P"]:
    """Return the covariance of the tasks' mean weights w̄ and then β, averaged over the trees."""
    tasks, size, _ = block.columns.shape
    of_mean = np.broadcast_to(np.eye(size) / tasks, (tasks, size, size))
    block = block._replace(columns=np.concatenate([block.columns, of_mean], 2))
    sums = list(_in_batches(_covariance_of_mean, block, trees, step_factors))
    return np.sum(sums, 0) / len(step_factors)
