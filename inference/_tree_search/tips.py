"""The tree sampler for many tasks, in time and memory that grow only as they do.

Nearly all of a large coalescent's merges are so low that they carry no variance. So it is cut where
it has a few lineages, which are the *tips* of a small tree, and each task hangs from one of them.
Under the coalescent, a way to deal the tasks out has a prior in proportion to Π (tasks of a tip)!.
"""

import numpy as np

from taskgrove._core import Float, numba_kernel
from taskgrove.inference._gaussian import Diffusion, Site, joint_draws, lift
from taskgrove.inference._tree_search.chain import MOVES_A_TASK, SHARE_MOVES, Chain, TreeDraw
from taskgrove.inference._tree_search.regrafting import (
    UNIFORMS,
    padded_sites,
    regraft,
    send_all,
    take_all_back,
)
from taskgrove.inference._tree_search.share import SHARE_UNIFORMS, SharePrior, propose_variances
from taskgrove.models._trees import Edges

TIPS = 128
_OFFERS = 6  # of another tip, to each task in a sweep
_FIRST_ROUNDS = 8  # of those, for tasks that start at random


@numba_kernel
def _lift_all(sites: np.ndarray, variance: float, lifted: np.ndarray) -> float:
    """Up each task's own edge. Returns those edges' part of the log evidence."""
    _, size, width = sites.shape
    lower, shift = np.zeros((size, size)), np.zeros(size)
    evidence = 0.0
    for task in range(len(sites)):
        for i in range(size):
            for j in range(width):
                lifted[task, i, j] = sites[task, i, j]
        evidence += lift(lifted[task], variance, lower, shift)
    return evidence


@numba_kernel
def _gather(lifted: np.ndarray, tips: np.ndarray, totals: np.ndarray) -> None:
    for task in range(len(lifted)):
        tip = tips[task]
        for i in range(lifted.shape[1]):
            for j in range(lifted.shape[2]):
                totals[tip, i, j] += lifted[task, i, j]


def _log_site(lifted: np.ndarray, task: int, values: np.ndarray, tip: int) -> float:
    size = values.shape[1]
    total = 0.0
    for i in range(size):
        shift = 0.0
        for j in range(size):
            shift += lifted[task, i, j] * values[tip, j]
        total += values[tip, i] * (lifted[task, i, size] - shift / 2)
    return total


_log_site = numba_kernel(_log_site, inline="always")


@numba_kernel
def deal(
    lifted: np.ndarray,
    values: Float[np.ndarray, "tips D"],
    tips: np.ndarray,
    uniforms: Float[np.ndarray, "K offers"],
    exponentials: Float[np.ndarray, "K offers"],
) -> None:
    """Offer each task tips in proportion to their other tasks plus one, which is the prior, so that
    the site alone decides. No tip is left empty."""
    tasks, count = len(tips), len(values)
    sizes = np.zeros(count, np.int64)
    for tip in tips:
        sizes[tip] += 1
    for task in range(tasks):
        own = tips[task]
        if sizes[own] == 1:
            continue
        sizes[own] -= 1
        now = _log_site(lifted, task, values, own)
        for offer in range(uniforms.shape[1]):
            pick = int(uniforms[task, offer] * (tasks - 1 + count))
            tip = pick - (tasks - 1) if pick >= tasks - 1 else tips[pick + (pick >= task)]
            there = _log_site(lifted, task, values, tip)
            if there + exponentials[task, offer] > now:
                own, now = tip, there
        tips[task] = own
        sizes[own] += 1


class TipChain(Chain):
    """It starts as a chain on a few tasks, chosen at random, which then become the tips. Tips that
    were grown from all the tasks would find structure in noise, and be slow to forget it."""

    def __init__(
        self, diffusion: Diffusion, prior: SharePrior, rng: np.random.Generator, sweeps: int
    ) -> None:
        count = len(diffusion.sites.shift)
        founders = rng.choice(count, TIPS, replace=False)
        few = Site(*(np.asarray(part)[founders] for part in diffusion.sites))
        super().__init__(diffusion._replace(sites=few), prior, rng)
        for _ in range(sweeps):
            super().sweep()

        self._sites = padded_sites(diffusion.whitened()[0])
        self._lifted = np.empty_like(self._sites)
        self._variances = self._tree.variances.copy()
        self._own_evidence = _lift_all(self._sites, self._variances[1], self._lifted)
        self._tree.variances[1] = 0
        self._tree.sites[:] = self._lifted[founders]
        self._tips = rng.integers(TIPS, size=count)
        self._tips[founders] = np.arange(TIPS)
        self._deal(_FIRST_ROUNDS)

    def _gather(self, lifted: np.ndarray) -> float:
        """Returns the gain in the small tree's log evidence."""
        self._tree.sites[:] = 0
        _gather(lifted, self._tips, self._tree.sites)
        return send_all(self._tree)

    def _deal(self, rounds: int = 1) -> None:
        tree = self._tree
        size = len(tree.root_factor)
        sites = Site(tree.sites[:, :, :size], tree.sites[:, :, size])
        edges = super().draw().stretched(np.ones(TIPS))
        noise = self._rng.standard_normal((1, len(tree.parent), size))
        (values,) = joint_draws(Diffusion(sites, np.eye(size), tree.root_factor), edges, noise)
        shape = len(self._tips), _OFFERS
        for _ in range(rounds):
            luck = self._rng.random(shape), self._rng.standard_exponential(shape)
            deal(self._lifted, np.array(values, order="C"), self._tips, *luck)
        self._gather(self._lifted)

    def _move_share(self) -> None:
        tree = self._tree
        spare = np.empty_like(self._lifted)
        weights = self._sites.shape[0] * self._sites.shape[1]
        for uniforms in self._rng.random((SHARE_MOVES, SHARE_UNIFORMS)):
            proposal, log_ratio = propose_variances(self._prior, self._variances, weights, uniforms)
            moves_own = proposal[1] != self._variances[1]
            own = _lift_all(self._sites, proposal[1], spare) if moves_own else self._own_evidence
            before = tree.sites.copy()
            tree.variances[0] = proposal[0]
            gain = self._gather(spare) if moves_own else send_all(tree)
            if np.log1p(-uniforms[3]) < log_ratio + gain + own - self._own_evidence:
                self._variances, self._own_evidence = proposal, own
                self._lifted, spare = (spare, self._lifted) if moves_own else (self._lifted, spare)
            else:
                take_all_back(tree)
                tree.sites[:] = before
                tree.variances[0] = self._variances[0]

    def sweep(self) -> None:
        regraft(self._tree, self._rng.random((MOVES_A_TASK * TIPS, UNIFORMS)))
        self._move_share()
        self._deal()

    def draw(self) -> TreeDraw:
        parents, lengths = super().draw().edges
        count = len(self._tips)
        edges = Edges(count + np.append(self._tips, parents), np.append(np.zeros(count), lengths))
        return TreeDraw(edges, self._variances.copy())

    def _take_precisions(self, precisions: Float[np.ndarray, "K D D"]) -> None:
        self._sites[:, :, : precisions.shape[1]] = precisions

    def _take_shifts(self, shifts: Float[np.ndarray, "K D"]) -> None:
        self._sites[:, :, shifts.shape[1]] = shifts
        self._own_evidence = _lift_all(self._sites, self._variances[1], self._lifted)
        self._gather(self._lifted)
