"""Step 2 of `em`: an ensemble of Greedy-Rate1 trees. A single one overfits."""

from collections.abc import Callable, Iterable

import jax
import numpy as np
from jaxtyping import Array, Float

from taskgrove.inference import _messages
from taskgrove.inference._diffusion import Diffusion
from taskgrove.inference._greedy import greedy_rate1
from taskgrove.inference._job import Job
from taskgrove.inference._joints import OnTrees
from taskgrove.inference._messages import Site
from taskgrove.inference._methods import EM
from taskgrove.models._edges import Edges, from_merges, stacked
from taskgrove.models._input_kernels import Inputs

_TREES_A_STAR = 8


def _regrow(
    sites: Site,
    root_factor: Array,
    inputs: Inputs | None,
    edges: Edges,
    noise: Float[Array, "E+1 D"],
) -> Edges:
    """The Greedy-Rate1 tree of one joint draw of the leaves, given the present tree."""
    points = _messages.draw(_messages.upward(sites, edges, root_factor), noise)
    merges, mean_height = greedy_rate1(points, inputs=inputs)
    # Λ was fitted on the star, where pairs merge at height 1. Left unscaled, the trees shrink from
    # round to round, and the intervals with them.
    return from_merges(merges.at[:, 2].divide(mean_height))


def binary_star(leaves: int) -> Edges:
    """The star with inner edges of length zero, so that it shares the trees' compiled code."""
    inner = leaves + np.arange(leaves - 1)
    parents = np.concatenate([inner[:1], inner, inner[1:]])
    return Edges(parents, (np.arange(len(parents)) < leaves).astype(float))


@jax.jit
def _grow_tree(
    diffusion: Diffusion, inputs: Inputs | None, noise: Float[Array, "rounds E+1 D"]
) -> Edges:
    """The last tree of a chain that starts at the star."""
    sites, root_factor = diffusion.whitened()
    start = binary_star(len(diffusion.sites.shift))

    def step(edges: Edges, noise: Array) -> tuple[Edges, None]:
        return _regrow(sites, root_factor, inputs, edges, noise), None

    return jax.lax.scan(step, start, noise)[0]


def grow(
    diffusion: Diffusion,
    inputs: Inputs | None,
    scale_ratios: Callable[[int, np.random.Generator], Iterable[np.ndarray]],
    method: EM,
    job: Job,
) -> OnTrees:
    """Greedy trees make intervals too narrow, so two things temper them: each has its own draw of
    the scales, and stars follow them."""
    count, rng = method.trees + method.trees // _TREES_A_STAR, np.random.default_rng(job.seed)
    (leaves, size), ratios = diffusion.sites.shift.shape, []
    trees: list[Edges] = []
    for done, ratio in enumerate(scale_ratios(count, rng)):
        job.progress("Growing trees", done, count)
        ratios.append(ratio)
        if done < method.trees:
            noise = rng.standard_normal((method.rounds, 2 * leaves - 1, size))
            # One tree grows while the next one's scales are drawn.
            jax.block_until_ready(trees[-1:])
            trees.append(_grow_tree(diffusion.stretched(ratio), inputs, noise))
        else:
            trees.append(binary_star(leaves))
    return OnTrees(diffusion, stacked(jax.device_get(trees)), np.stack(ratios))
