"""Step 2 of `em`: trees from their posterior, given step 1's sites and hyperparameters."""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taskgrove._core import cores, threaded_map
from taskgrove.inference._base import EM, Job
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockPosterior,
    Diffusion,
    evidence_of,
    whitened_draws,
)
from taskgrove.inference._tree_search.greedy_loops import greedy_tree
from taskgrove.inference._tree_search.regrafting import UNIFORMS, regraft, send_all, tree_state
from taskgrove.inference._tree_search.share import (
    SHARE_UNIFORMS,
    SharePrior,
    move_share,
    propose_variances,
)
from taskgrove.models._trees import Edges, depths, star, with_variances

_CHAINS = 2
_MOVES_A_TASK = 3  # in a sweep
_SHARE_MOVES = 6  # likewise
_SWEEPS = (24, 200)  # the least and the most, by default
_BUDGET = 5e4  # of a chain, for each task
_BURN_IN = 1 / 3
_FEW = 256  # tasks, up to which the chains are at full length, and more of their trees are kept
_BLOCK_BUDGET = 5e9  # of a chain, for its draws of a shared block
_LEAST_BLOCK_GAP = 4  # sweeps between two of those


class TreeDraw(NamedTuple):
    edges: Edges  # of the coalescent tree
    variances: Float[np.ndarray, " 2"]  # m λ and m (1 - λ)

    def stretched(self, leaf_units: Float[np.ndarray, " K"]) -> Edges:
        """The tree on which the weights diffuse."""
        return with_variances(self.edges, self.variances[0], self.variances[1], leaf_units)

    @property
    def share(self) -> float:
        return float(self.variances[0] / self.variances.sum())


def default_sweeps(tasks: int, size: int) -> int:
    """By the work that a sweep takes, and never by the clock, so that a seed settles the result."""
    of_a_message = (size + 4) ** 2.5
    return int(np.clip(_BUDGET / of_a_message * min(np.sqrt(_FEW / tasks), 1), *_SWEEPS))


class Chain:
    """It starts at the Greedy-Rate1 tree of a draw of the weights on the star."""

    def __init__(self, diffusion: Diffusion, prior: SharePrior, rng: np.random.Generator) -> None:
        leaves, size = diffusion.sites.shift.shape
        noise = rng.standard_normal((1, leaves + 1, size))
        with np.errstate(all="ignore"):
            (points,) = whitened_draws(diffusion)(star(leaves), noise)
            greedy, _ = greedy_tree(points)
        # Its own heights are those of noisy points, and far from what the prior expects.
        expected = 2 / np.arange(leaves - 1, 0, -1) - 2 / leaves
        parents = np.asarray(greedy.parents)
        self._tree = tree_state(*diffusion.whitened_on_host(), parents, expected)
        self._tree.variances[:] = prior.first_variances()
        send_all(self._tree)
        self._prior = prior
        self._rng = rng

    def sweep(self) -> None:
        tree = self._tree
        moves = _MOVES_A_TASK * len(tree.sites)
        regraft(tree, self._rng.random((moves, UNIFORMS)))
        move_share(tree, self._prior, self._rng.random((_SHARE_MOVES, SHARE_UNIFORMS)))

    def draw(self) -> TreeDraw:
        tree = self._tree
        order = np.argsort(tree.height, kind="stable")
        parents = np.argsort(order)[tree.parent[order[:-1]]]
        heights = tree.height[order]
        return TreeDraw(Edges(parents, heights[parents] - heights[:-1]), tree.variances.copy())

    def redraw_block(self, block: BlockDiffusion) -> None:
        """Gibbs's step for a shared block, given the chain's tree. It moves the tasks' shifts."""
        tree = self._tree
        leaves, size, _ = tree.sites.shape
        edges = self.draw().stretched(np.ones(leaves))
        noise = self._rng.standard_normal((1, len(block.sds)))
        (values,) = BlockPosterior(block, edges).draw_block(noise)
        tree.sites[:, :, size] = block.split().given(values).sites.shift @ block.step_factor
        send_all(tree)


def sample_trees(
    diffusion: Diffusion,
    prior: SharePrior,
    method: EM,
    job: Job,
    block: BlockDiffusion | None = None,
) -> list[list[TreeDraw]]:
    """Each chain's draws, after its burn-in, evenly thinned."""
    leaves, size = diffusion.sites.shift.shape
    sweeps = method.sweeps or default_sweeps(leaves, size)
    wanted = -(-method.trees * (4 if leaves <= _FEW else 1) // _CHAINS)
    kept = set(np.linspace(sweeps - 1, int(_BURN_IN * sweeps), wanted).round().astype(int))
    chains = [
        Chain(diffusion, prior, np.random.default_rng([job.seed, 7, c])) for c in range(_CHAINS)
    ]
    draws: list[list[TreeDraw]] = [[] for _ in chains]
    gap = max(int(sweeps * (block.work if block else 0) / _BLOCK_BUDGET), _LEAST_BLOCK_GAP)

    def advance(number: int, numbers: range) -> None:
        for sweep in numbers:
            chains[number].sweep()
            if sweep in kept:
                draws[number].append(chains[number].draw())
            if block is not None and (sweep + 1) % gap == 0:
                chains[number].redraw_block(block)

    # Between two looks at the progress, and at Ctrl-C.
    stretch = max(default_sweeps(leaves, size) // 12, 1) if sweeps * leaves > 10_000 else 60
    for done in range(0, sweeps, stretch):
        job.progress("Sampling trees", done, sweeps)
        numbers = range(done, min(done + stretch, sweeps))
        list(threaded_map(partial(advance, numbers=numbers), range(_CHAINS), min(cores(), _CHAINS)))
    return draws


def sample_share(
    diffusion: Diffusion, edges: Edges, prior: SharePrior, count: int, job: Job
) -> list[list[TreeDraw]]:
    """The same for a known tree, on which only λ and m move."""
    leaves = len(diffusion.sites.shift)
    own = depths(edges)[:leaves]
    each = -(-count // _CHAINS)
    burn_in = 8
    weights = diffusion.sites.shift.size

    def log_evidence(variances: np.ndarray) -> float:
        return evidence_of(diffusion, TreeDraw(edges, variances).stretched(own))

    draws = []
    for number in range(_CHAINS):
        rng = np.random.default_rng([job.seed, 7, number])
        variances = prior.first_variances()
        now = log_evidence(variances)
        chain = []
        for sweep in range(burn_in + each):
            job.progress(
                "Sampling the tree's share", number * each + max(sweep - burn_in, 0), count
            )
            for uniforms in rng.random((2 * _SHARE_MOVES, SHARE_UNIFORMS)):
                proposal, log_ratio = propose_variances(prior, variances, weights, uniforms)
                there = log_evidence(proposal)
                if np.log1p(-uniforms[3]) < log_ratio + there - now:
                    variances, now = proposal, there
            chain.append(TreeDraw(edges, variances))
        draws.append(chain[burn_in:])
    return draws
