"""Step 2 of `em`: trees from their posterior, given step 1's sites and hyperparameters."""

from functools import partial
from itertools import pairwise

import numpy as np

from taskgrove._core import cores, threaded_map
from taskgrove.inference._base import EM, Job
from taskgrove.inference._forests import DenseBlock, is_small
from taskgrove.inference._gaussian import BlockDiffusion, Diffusion, evidence_of
from taskgrove.inference._tree_search.chain import SHARE_MOVES, Chain, Frame, TreeDraw
from taskgrove.inference._tree_search.shape import Shape
from taskgrove.inference._tree_search.share import (
    SHARE_UNIFORMS,
    SharePrior,
    propose_variances,
)
from taskgrove.inference._tree_search.tips import TIPS, TipChain
from taskgrove.models._trees import Edges, depths, stacked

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
_COMPONENTS_BUDGET = 2e10  # multiplications
_LEAST_COMPONENTS = 4
_STRETCH = 2e6  # of a chain's work, between two looks at the progress and at Ctrl-C
_LEAST_SHARED = 1.5e5  # likewise, below which a second thread costs more than it saves


def _work_of_a_message(size: int) -> float:
    return (size + 4) ** 2.5


def default_sweeps(tasks: int, size: int) -> int:
    """By the work that a sweep takes, and never by the clock, so that a seed settles the result."""
    sweeps = _BUDGET / _work_of_a_message(size) * min(max((_FEW / tasks) ** 0.5, 0.25), 1)
    sweeps = min(max(sweeps, _SWEEPS[0]), _SWEEPS[1])
    return max(int(sweeps * share_afforded(size)), _LEAST_IF_WIDE)


def share_afforded(size: int) -> float:
    """Of the usual work. With many weights a step is dear, and the tree is in little doubt."""
    return min(_WIDE / size, 1) ** 2


def components_afforded(block: BlockDiffusion) -> int:
    """Return the most components that a posterior may have beside this block."""
    return max(int(_COMPONENTS_BUDGET / max(block.work, 1)), _LEAST_COMPONENTS)


def sample_trees(
    diffusion: Diffusion,
    prior: SharePrior,
    method: EM,
    job: Job,
    block: BlockDiffusion | None = None,
    eta: float | None = None,
) -> tuple[list[TreeDraw], Diffusion]:
    """Return each chain's draws after its burn-in, evenly thinned, and the diffusion they are of.

    Given the `eta` of an LKJ prior, that may keep less of the shape of the Λ that is given.
    """
    leaves, size = diffusion.sites.shift.shape
    sweeps = method.sweeps or default_sweeps(leaves, size)
    wanted = -(-method.trees * (4 if leaves <= _FEW else 1) // _CHAINS)
    is_kept = np.zeros(sweeps, bool)
    is_kept[np.linspace(sweeps - 1, int(_BURN_IN * sweeps), wanted).round().astype(int)] = True

    dense = DenseBlock.of(block) if block is not None and is_small(block) else None
    large = block if dense is None else None
    gap = max(int(sweeps * (block.work if block else 0) / _BLOCK_BUDGET), _LEAST_BLOCK_GAP)
    is_due = np.arange(1, sweeps + 1) % gap == 0
    redraws = is_due & (dense is not None)

    work = leaves * _work_of_a_message(size)
    threads = min(cores(), _CHAINS)
    frame = Frame.of(diffusion)

    def begin(number: int) -> Chain:
        rng = np.random.default_rng([job.seed, 7, number])
        if leaves <= MOST_LEAVES_MOVED:
            return Chain(frame, prior, rng, dense)
        return TipChain(frame, prior, rng, default_sweeps(TIPS, size) // 2, dense)

    def advance(chain: Chain, done: int, end: int) -> TreeDraw:
        draws = chain.run(redraws[done:end], is_kept[done:end])
        if large is not None and is_due[end - 1]:
            chain.redraw_large_block(large)
        return draws

    chains = list(threaded_map(begin, range(_CHAINS), threads if leaves > MOST_LEAVES_MOVED else 1))
    shape = None if eta is None or size == 1 else Shape(diffusion, eta, job.design.layout.task_bars)
    ends = np.linspace(0, int(_BURN_IN * sweeps), _TUNINGS + 1).astype(int)
    tunings = set(ends[ends > 0].tolist() if shape else ())
    pauses = {*range(0, sweeps, max(int(_STRETCH / work), 1)), *tunings, sweeps}
    pauses |= set(range(gap, sweeps, gap) if large else ())
    stretches = []
    for done, end in pairwise(sorted(pauses)):
        job.progress("Sampling trees", done, sweeps)
        is_shared = large is not None or (end - done) * work >= _LEAST_SHARED
        step = partial(advance, done=done, end=end)
        stretches.append(list(threaded_map(step, chains, threads if is_shared else 1)))
        if shape and end in tunings:
            trees = stacked([chain.draw().stretched(np.ones(leaves)) for chain in chains])
            frame = Frame.of(shape.tuned_on(trees))
            for chain in chains:
                chain.take(frame)
    return [TreeDraw.joined(each) for each in zip(*stretches, strict=True)], frame.diffusion


def sample_share(
    diffusion: Diffusion, edges: Edges, prior: SharePrior, count: int, job: Job
) -> list[TreeDraw]:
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
                *moved, log_ratio = propose_variances(prior, *variances, weights, uniforms)
                proposal = np.array(moved)
                there = log_evidence(proposal)
                if np.log1p(-uniforms[3]) < log_ratio + there - now:
                    variances, now = proposal, there
            chain.append(variances)
        draws.append(TreeDraw(stacked([edges] * each), np.array(chain[burn_in:])))
    return draws
