"""Where a chain starts: nearly the Greedy-Rate1 tree of a draw of the weights on the star.

A chain has few leaves, so this is all in NumPy, which spares a first fit the compiling of
`greedy_loops`. The weights are whitened by Λ, and the root's prior is diagonal.
"""

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.inference._gaussian import Site

_SMALLEST_VARIANCE = 1e-12  # identical points merge at height 0


def _gain_factor(precision: Float[np.ndarray, "... D D"]) -> Float[np.ndarray, "... D D"]:
    """Return F, where F F' = (I + J)⁻¹. Rounding may have left J a little indefinite."""
    sizes, axes = np.linalg.eigh(precision)
    return axes / np.sqrt(1 + np.maximum(sizes, 0))[..., None, :]


def draw_on_star(
    sites: Site, root_sds: Float[np.ndarray, " D"], noise: Float[np.ndarray, "K+1 D"]
) -> Float[np.ndarray, "K D"]:
    """Draw the root, and then each w ~ N(M⁻¹ (root + h), M⁻¹), where M = I + J."""
    precision, shift = sites
    factors = _gain_factor(precision)
    gains = factors @ factors.mT
    lifted = (gains @ precision).sum(0), np.einsum("kij,kj->i", gains, shift)
    of_root = root_sds[:, None] * _gain_factor(root_sds[:, None] * lifted[0] * root_sds)
    root = of_root @ (lifted[1] @ of_root + noise[-1])
    means = np.einsum("kij,kj->ki", gains, root + shift)
    return means + np.einsum("kij,kj->ki", factors, noise[:-1])


def first_parents(points: Float[np.ndarray, "K D"]) -> Int[np.ndarray, " E"]:
    """Return the `parents` of a binary tree, whose inner nodes are numbered from the lowest up.

    Two nodes at squared distance d would merge at (s + Σ (height - variance)) / 2, where
    s² + D s = d. Greedy-Rate1 takes the lowest such merge. Here each round takes every pair that
    are each other's lowest, which seldom gives another tree.
    """
    leaves, size = points.shape
    parents = np.zeros(2 * leaves - 1, int)
    heights, variances = np.zeros((2, len(parents)))
    means = np.concatenate([points - points.mean(0), np.empty((leaves - 1, size))])
    loose = np.arange(leaves)
    made = leaves
    while len(loose) > 1:
        here = means[loose]
        halves = (here * here).sum(1)[:, None] - here @ here.T
        squares = np.abs(halves + halves.T)
        leads = heights[loose] - variances[loose]
        doubled = np.sqrt(size**2 / 4 + squares) - size / 2 + (leads[:, None] + leads)
        doubled.flat[:: len(loose) + 1] = np.inf
        partners = doubled.argmin(1)
        places = np.arange(len(loose))
        is_paired = partners[partners] == places
        (firsts,) = np.nonzero(is_paired & (places < partners))

        pairs = loose[[firsts, partners[firsts]]]
        new = np.arange(made, made + len(firsts))
        below = heights[pairs]
        heights[new] = height = np.maximum(doubled[firsts, partners[firsts]] / 2, below.max(0))
        weights = 1 / np.maximum(variances[pairs] + height - below, _SMALLEST_VARIANCE)
        variances[new] = variance = 1 / weights.sum(0)
        means[new] = ((weights * variance)[..., None] * means[pairs]).sum(0)
        parents[pairs] = new
        loose = np.concatenate([loose[~is_paired], new])
        made += len(new)
    order = np.argsort(heights, kind="stable")
    return np.argsort(order)[parents[order[:-1]]]
