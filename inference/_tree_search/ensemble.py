"""Step 2 of `em`: an ensemble of Greedy-Rate1 trees. A single one overfits."""

from collections.abc import Callable

import numpy as np

from taskgrove._core import Array, Float, jax, jitted, threaded_map
from taskgrove.inference._base import EM, Job, OnTrees
from taskgrove.inference._gaussian import Diffusion, whitened_draws
from taskgrove.inference._tree_search.greedy import greedy_rate1
from taskgrove.inference._tree_search.greedy_loops import greedy_tree
from taskgrove.models._inputs import Inputs
from taskgrove.models._trees import Edges, from_merges, stacked

_TREES_A_STAR = 8


@jitted
def _guided_tree(points: Float[Array, "K D"], inputs: Inputs) -> tuple[Edges, Array]:
    merges, mean_height = greedy_rate1(points, inputs=inputs)
    return from_merges(merges), mean_height


def binary_star(leaves: int) -> Edges:
    """The star with inner edges of length zero, so that it shares the trees' compiled code."""
    inner = leaves + np.arange(leaves - 1)
    parents = np.concatenate([inner[:1], inner, inner[1:]])
    return Edges(parents, (np.arange(len(parents)) < leaves).astype(float))


@np.errstate(all="ignore")
def _grow_tree(
    diffusion: Diffusion, inputs: Inputs | None, noises: Float[np.ndarray, "rounds E+1 D"]
) -> Edges:
    """From the star, each tree is the Greedy-Rate1 tree of a joint draw given the one before."""
    draw = whitened_draws(diffusion)
    edges = binary_star(len(diffusion.sites.shift))
    for noise in noises:
        (points,) = draw(edges, noise[None])
        found = (
            greedy_tree(points) if inputs is None else jax.device_get(_guided_tree(points, inputs))
        )
        # Λ was fitted on the star, where pairs merge at height 1. Left unscaled, the trees shrink
        # from round to round, and the intervals with them.
        edges = Edges(found[0].parents, found[0].lengths / found[1])
    return edges


def grow(
    diffusion: Diffusion,
    inputs: Inputs | None,
    scale_ratios: Callable[[int, np.random.Generator], Float[np.ndarray, "C D"]],
    method: EM,
    job: Job,
) -> OnTrees:
    """Greedy trees make intervals too narrow, so two things temper them: each has its own draw of
    the scales, and stars follow them."""
    count = method.trees + method.trees // _TREES_A_STAR
    rng = np.random.default_rng(job.seed)
    leaves, size = diffusion.sites.shift.shape
    ratios = scale_ratios(count, rng)
    starts = (
        (
            diffusion.stretched(ratio),
            inputs,
            rng.standard_normal((method.rounds, 2 * leaves - 1, size)),
        )
        for ratio in ratios[: method.trees]
    )
    # JAX's precision is set for this thread alone.
    threads = diffusion.threads if inputs is None else 1
    trees = []
    for tree in threaded_map(lambda start: _grow_tree(*start), starts, threads):
        trees.append(tree)
        job.progress("Growing trees", len(trees), method.trees)
    trees += [binary_star(leaves)] * (count - method.trees)
    return OnTrees(diffusion, stacked(trees), ratios)
