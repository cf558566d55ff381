"""The tree sampler for many tasks, in time and memory that grow only as they do.

Nearly all of a large coalescent's merges are so low that they carry no variance. So it is cut where
it has a few lineages, which are the *tips* of a small tree, and each task hangs from one of them.
Under the coalescent, a way to deal the tasks out has a prior in proportion to Π (tasks of a tip)!.
"""

import math

import numpy as np

from taskgrove._core import Bool, Float, bare_kernel, inlined
from taskgrove.inference._forests import DenseBlock
from taskgrove.inference._gaussian import Site, factorise, perturbed_solve
from taskgrove.inference._tree_search.block_draws import redraw_block
from taskgrove.inference._tree_search.chain import MOVES_A_TASK, SHARE_MOVES, Chain, Frame, TreeDraw
from taskgrove.inference._tree_search.regrafting import UNIFORMS, regraft
from taskgrove.inference._tree_search.share import SHARE_UNIFORMS, SharePrior, propose_variances
from taskgrove.inference._tree_search.tree_state import (
    TreeState,
    lift_sum,
    send_all,
    take_all_back,
    times_or_log,
    write_edges,
)
from taskgrove.models._trees import Edges

TIPS = 128
_OFFERS = 6  # of another tip, to each task in a sweep
_FIRST_ROUNDS = 8  # of those, for tasks that start at random


@bare_kernel
def _lift_all(tree: TreeState, sites: np.ndarray, variance: float, lifted: np.ndarray) -> float:
    """Send each task's site up its own edge. Returns those edges' part of the log evidence."""
    zeros, ones = tree.messages[-1], tree.sds[0]
    evidence, logs, product = 0.0, 0.0, 1.0
    for task in range(len(sites)):
        term, determinant = lift_sum(
            sites[task], zeros, ones, variance, lifted[task], tree.lower, tree.is_wide
        )
        evidence += term
        logs, product = times_or_log(logs, product, determinant)
    return evidence - (logs + np.log(product)) / 2


@bare_kernel
def _gather(lifted: np.ndarray, tips: np.ndarray, totals: np.ndarray) -> None:
    """Add each task's lifted site to its tip's, four numbers at a time."""
    for task in range(len(lifted)):
        site, total = lifted[task], totals[tips[task]]
        for i in range(len(site)):
            for first in range(0, site.shape[1], 4):
                for j in range(4):
                    total[i, first + j] += site[i, first + j]


@bare_kernel
def _draw_nodes(
    tree: TreeState, noise: np.ndarray, site: np.ndarray, lower: np.ndarray, values: np.ndarray
) -> None:
    """Draw each node from the root down: N(M⁻¹ (parent + t h), t M⁻¹), where M = I + t J.

    Its [J h] is the sum of its children's messages. The root is drawn in units of its sds, and the
    top's row of the `values` must be zero.
    """
    leaves, top, size = len(tree.ranked), len(tree.changed), len(lower)
    for number in range(top - 1, -1, -1):
        node = number if number < leaves else tree.ranked[number - leaves]
        parent = tree.parent[node]
        first = tree.messages[tree.slot[tree.children[node, 0]]]
        second = tree.messages[tree.slot[tree.children[node, 1]]]
        sds = tree.sds[int(parent == top)]
        length = tree.height[parent] - tree.height[node]
        variance = 1.0 if parent == top else tree.variances[0] * length
        for i in range(size):
            for j in range(size):
                site[i, j] = (first[i, j] + second[i, j]) * sds[i] * sds[j]
            shift = (first[i, size] + second[i, size]) * sds[i]
            values[node, i] = values[parent, i] + variance * shift
        factorise(site, variance, lower)
        perturbed_solve(lower, values[node], noise[node], np.sqrt(variance))
        for i in range(size):
            values[node, i] *= sds[i]


def draw_tips(tree: TreeState, noise: Float[np.ndarray, "N D"]) -> Float[np.ndarray, "tips D"]:
    """Turn a standard normal vector for each node into a joint draw of the tips' weights."""
    nodes, size = noise.shape
    values = np.zeros((nodes + 1, size))
    _draw_nodes(tree, noise, np.empty((size, size)), np.empty((size, size)), values)
    return values[: len(tree.ranked)]


@inlined
def _log_site(site: np.ndarray, value: np.ndarray) -> float:
    """Return h·w - w·J w / 2, for a site [J h]."""
    size = len(value)
    if size == 1:
        return value[0] * (site[0, 1] - site[0, 0] * value[0] / 2)
    if size == 2:
        first = site[0, 2] - site[0, 0] * value[0] / 2 - site[0, 1] * value[1]
        return value[0] * first + value[1] * (site[1, 2] - site[1, 1] * value[1] / 2)
    total = 0.0
    for i in range(size):
        shift = 0.0
        for j in range(size):
            shift += site[i, j] * value[j]
        total += value[i] * (site[i, size] - shift / 2)
    return total


@bare_kernel
def deal(
    lifted: np.ndarray,
    values: Float[np.ndarray, "tips D"],
    tips: np.ndarray,
    sizes: np.ndarray,
    uniforms: Float[np.ndarray, "K offers"],
    exponentials: Float[np.ndarray, "K offers"],
) -> None:
    """Offer each task tips in proportion to their other tasks plus one, which is the prior.

    So the site alone decides. `sizes` count each tip's tasks, and no tip is left empty.
    """
    tasks, count = len(tips), len(values)
    for task in range(tasks):
        own = int(tips[task])
        if sizes[own] == 1:
            continue
        sizes[own] -= 1
        now = _log_site(lifted[task], values[own])
        for offer in range(uniforms.shape[1]):
            pick = int(uniforms[task, offer] * (tasks - 1 + count))
            of_another = int(tips[min(pick + (pick >= task), tasks - 1)])
            tip = pick - (tasks - 1) if pick >= tasks - 1 else of_another
            there = _log_site(lifted[task], values[tip])
            is_taken = there + exponentials[task, offer] > now
            own = tip if is_taken else own
            now = there if is_taken else now
        tips[task] = own
        sizes[own] += 1


class TipChain(Chain):
    """It starts as a chain of so many `sweeps` on a few random tasks, which then become the tips.

    Tips that were grown from all the tasks would find structure in noise, and be slow to forget it.
    """

    def __init__(
        self,
        frame: Frame,
        prior: SharePrior,
        rng: np.random.Generator,
        sweeps: int,
        block: DenseBlock | None = None,
    ) -> None:
        count = len(frame.diffusion.sites.shift)
        founders = rng.choice(count, TIPS, replace=False)
        few = Site(*(part[founders] for part in frame.sites))
        start = Chain(frame._replace(sites=few), prior, rng)
        start.run(np.zeros(sweeps, bool), np.zeros(sweeps, bool))
        self._tree = tree = start.tree
        self._prior = prior
        self._rng = rng
        self._dense = block
        self._variances = tree.variances.copy()
        tree.variances[1] = 0
        self._tips = rng.integers(TIPS, size=count).astype(np.uint32)
        self._tips[founders] = np.arange(TIPS)
        self._sites, self._lifted, self._spare = np.zeros((3, count, *tree.sites.shape[1:]))
        self.take(frame)
        self._send_sites()
        tree.sites[:] = self._lifted[founders]
        send_all(tree)
        self._deal(_FIRST_ROUNDS)

    def _send_sites(self) -> None:
        """Make the messages anew, after a change in the tasks' sites."""
        self._own_evidence = _lift_all(self._tree, self._sites, self._variances[1], self._lifted)
        self._gather(self._lifted)

    def _gather(self, lifted: np.ndarray) -> float:
        """Give each tip the sum of its tasks' sites, and return the gain in log evidence."""
        totals = self._tree.sites
        totals[:] = 0
        _gather(lifted, self._tips, totals)
        return send_all(self._tree)

    def _deal(self, rounds: int = 1) -> None:
        """Draw the tips' weights, and given those each task's tip."""
        tree = self._tree
        values = draw_tips(tree, self._rng.standard_normal((len(tree.changed), tree.sds.shape[1])))
        shape = len(self._tips), _OFFERS
        sizes = np.bincount(self._tips)
        for _ in range(rounds):
            luck = self._rng.random(shape), self._rng.standard_exponential(shape, np.float32)
            deal(self._lifted, values, self._tips, sizes, *luck)
        self._gather(self._lifted)

    def _move_share(self) -> None:
        tree = self._tree
        weights = self._sites.shape[0] * self._sites.shape[1]
        for uniforms in self._rng.random((SHARE_MOVES, SHARE_UNIFORMS)):
            on_tree, own = self._variances.tolist()
            *proposal, log_ratio = propose_variances(self._prior, on_tree, own, weights, uniforms)
            moves_own = proposal[1] != own
            evidence = self._own_evidence
            if moves_own:
                evidence = _lift_all(tree, self._sites, proposal[1], self._spare)
            before = tree.sites.copy()
            tree.variances[0] = proposal[0]
            gain = self._gather(self._spare) if moves_own else send_all(tree)
            if math.log(1 - uniforms[3]) < log_ratio + gain + evidence - self._own_evidence:
                self._variances[:], self._own_evidence = proposal, evidence
                if moves_own:
                    self._lifted, self._spare = self._spare, self._lifted
            else:
                take_all_back(tree)
                tree.sites[:] = before
                tree.variances[0] = on_tree

    def run(self, redraws: Bool[np.ndarray, " S"], is_kept: Bool[np.ndarray, " S"]) -> TreeDraw:
        self._send_sites()
        kept = [self.draw().at(None).at(np.arange(0))]
        for is_redrawn, is_wanted in zip(redraws, is_kept, strict=True):
            regraft(self._tree, self._rng.random((MOVES_A_TASK * TIPS, UNIFORMS)))
            self._move_share()
            self._deal()
            if is_wanted:
                kept.append(self.draw().at(None))
            if is_redrawn and self._block is not None:
                noise = self._rng.standard_normal(len(self._block.value))
                redraw_block(self._block, *self.draw().edges, self._variances, noise, self._sites)
                self._send_sites()
        return TreeDraw.joined(kept)

    def draw(self) -> TreeDraw:
        parents, lengths = np.empty(2 * TIPS - 2, np.int64), np.empty(2 * TIPS - 2)
        write_edges(self._tree, parents, lengths)
        count = len(self._tips)
        edges = Edges(count + np.append(self._tips, parents), np.append(np.zeros(count), lengths))
        return TreeDraw(edges, self._variances.copy())
