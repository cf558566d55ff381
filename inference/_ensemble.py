"""Step 2 of `em`: an ensemble of Greedy-Rate1 trees. A single one overfits."""

import jax
import numpy as np
from jaxtyping import Array, Float

from taskgrove.inference import _messages
from taskgrove.inference._diffusion import Diffusion
from taskgrove.inference._greedy import greedy_rate1
from taskgrove.inference._messages import Site
from taskgrove.models._edges import Edges, from_merges


@jax.jit
def _regrow(sites: Site, root_factor: Array, edges: Edges, noise: Float[Array, "E+1 D"]) -> Edges:
    """The Greedy-Rate1 tree of one joint draw of the weights, given the present tree."""
    points = _messages.draw(_messages.upward(sites, edges, root_factor), noise)
    merges, mean_height = greedy_rate1(points)
    # Λ was fitted on the star, where pairs merge at height 1. Left unscaled, the trees shrink from
    # round to round, and the intervals with them.
    return from_merges(merges.at[:, 2].divide(mean_height))


def binary_star(leaves: int) -> Edges:
    """The star with inner edges of length zero, so that it shares the trees' compiled code."""
    inner = leaves + np.arange(leaves - 1)
    parents = np.concatenate([inner[:1], inner, inner[1:]])
    return Edges(parents, (np.arange(len(parents)) < leaves).astype(float))


_whitened = jax.jit(Diffusion.whitened)


def grow_tree(diffusion: Diffusion, rounds: int, rng: np.random.Generator) -> Edges:
    """The last tree of a chain that starts at the star."""
    leaves, size = diffusion.sites.shift.shape
    sites, root_factor = _whitened(diffusion)
    edges = jax.device_put(binary_star(leaves))
    for noise in rng.standard_normal((rounds, 2 * leaves - 1, size)):
        edges = _regrow(sites, root_factor, edges, noise)
    return jax.device_get(edges)
