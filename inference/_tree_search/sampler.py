"""Step 2 of `em`: trees from their posterior, given step 1's sites and hyperparameters."""

from functools import partial
from itertools import pairwise

import numpy as np

from taskgrove._core import cores, threaded_map
from taskgrove.inference._base import EM, Job
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    Diffusion,
    evidence_of,
)
from taskgrove.inference._tree_search.chain import SHARE_MOVES, Chain, TreeDraw
from taskgrove.inference._tree_search.shape import Shape
from taskgrove.inference._tree_search.share import (
    SHARE_UNIFORMS,
    SharePrior,
    propose_variances,
)
from taskgrove.inference._tree_search.tips import TIPS, TipChain
from taskgrove.models._trees import Edges, depths

MOST_LEAVES_MOVED = 4 * TIPS  # past which the tasks hang from the tips of a small tree
_CHAINS = 2
_SWEEPS = (24, 200)  # the least and the most, by default
_WIDE, _LEAST_IF_WIDE = 64, 8  # weights, and sweeps
_BUDGET = 5e4  # of a chain, for each task
_BURN_IN = 1 / 3
_TUNINGS = 8  # of the shape of Λ, during it
_FEW = 256  # tasks, up to which the chains are at full length, and more of their trees are kept
_BLOCK_BUDGET = 5e9  # of a chain, for its draws of a shared block
_LEAST_BLOCK_GAP = 4  # sweeps between two of those


def default_sweeps(tasks: int, size: int) -> int:
    """By the work that a sweep takes, and never by the clock, so that a seed settles the result."""
    of_a_message = (size + 4) ** 2.5
    sweeps = np.clip(_BUDGET / of_a_message * np.clip(np.sqrt(_FEW / tasks), 0.25, 1), *_SWEEPS)
    return max(int(sweeps * share_afforded(size)), _LEAST_IF_WIDE)


def share_afforded(size: int) -> float:
    """Of the usual work. With many weights a step is dear, and the tree is in little doubt."""
    return min(_WIDE / size, 1) ** 2


def sample_trees(
    diffusion: Diffusion,
    prior: SharePrior,
    method: EM,
    job: Job,
    block: BlockDiffusion | None = None,
    eta: float | None = None,
) -> tuple[list[list[TreeDraw]], Diffusion]:
    """Each chain's draws, after its burn-in, evenly thinned; and the diffusion that they are of.

    Given the `eta` of an LKJ prior, that may keep less of the shape of the Λ that is given.
    """
    leaves, size = diffusion.sites.shift.shape
    sweeps = method.sweeps or default_sweeps(leaves, size)
    wanted = -(-method.trees * (4 if leaves <= _FEW else 1) // _CHAINS)
    kept = set(np.linspace(sweeps - 1, int(_BURN_IN * sweeps), wanted).round().astype(int))
    threads = min(cores(), _CHAINS)

    def begin(number: int) -> Chain:
        rng = np.random.default_rng([job.seed, 7, number])
        if leaves <= MOST_LEAVES_MOVED:
            return Chain(diffusion, prior, rng)
        return TipChain(diffusion, prior, rng, default_sweeps(TIPS, size) // 2)

    chains = list(threaded_map(begin, range(_CHAINS), threads if leaves > MOST_LEAVES_MOVED else 1))
    draws: list[list[TreeDraw]] = [[] for _ in chains]
    gap = max(int(sweeps * (block.work if block else 0) / _BLOCK_BUDGET), _LEAST_BLOCK_GAP)

    def advance(number: int, numbers: range) -> None:
        for sweep in numbers:
            chains[number].sweep()
            if sweep in kept:
                draws[number].append(chains[number].draw())
            if block is not None and (sweep + 1) % gap == 0:
                chains[number].redraw_block(block._replace(step_factor=diffusion.step_factor))

    # Between two looks at the progress, and at Ctrl-C.
    stretch = max(default_sweeps(leaves, size) // 12, 1) if sweeps * leaves > 10_000 else 60
    ends = np.linspace(0, int(_BURN_IN * sweeps), _TUNINGS + 1).astype(int)
    shape = (
        Shape(diffusion, eta, job.design.layout.task_bars) if eta is not None and size > 1 else None
    )
    tunings = set(ends[ends > 0].tolist() if shape else ())
    for done, end in pairwise(sorted({*range(0, sweeps, stretch), *tunings, sweeps})):
        job.progress("Sampling trees", done, sweeps)
        list(threaded_map(partial(advance, numbers=range(done, end)), range(_CHAINS), threads))
        if shape and end in tunings:
            diffusion = shape.tuned_on([x.draw().stretched(np.ones(leaves)) for x in chains])
            for chain in chains:
                chain.take(diffusion)
    return draws, diffusion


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
            for uniforms in rng.random((2 * SHARE_MOVES, SHARE_UNIFORMS)):
                proposal, log_ratio = propose_variances(prior, variances, weights, uniforms)
                there = log_evidence(proposal)
                if np.log1p(-uniforms[3]) < log_ratio + there - now:
                    variances, now = proposal, there
            chain.append(TreeDraw(edges, variances))
        draws.append(chain[burn_in:])
    return draws
