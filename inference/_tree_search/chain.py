"""One Markov chain on the coalescent tree of the tasks, and on its share."""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float
from taskgrove.inference._gaussian import (
    BlockDiffusion,
    BlockPosterior,
    Diffusion,
    whitened_draws,
)
from taskgrove.inference._tree_search.greedy_loops import greedy_tree
from taskgrove.inference._tree_search.regrafting import UNIFORMS, regraft, send_all, tree_state
from taskgrove.inference._tree_search.share import (
    SHARE_UNIFORMS,
    SharePrior,
    move_share,
)
from taskgrove.models._trees import Edges, star, with_variances

MOVES_A_TASK = 3  # in a sweep
SHARE_MOVES = 6  # likewise


class TreeDraw(NamedTuple):
    edges: Edges  # of the coalescent tree
    variances: Float[np.ndarray, " 2"]  # m λ and m (1 - λ)

    def stretched(self, leaf_units: Float[np.ndarray, " K"]) -> Edges:
        """The tree on which the weights diffuse."""
        return with_variances(self.edges, self.variances[0], self.variances[1], leaf_units)

    @property
    def share(self) -> float:
        return float(self.variances[0] / self.variances.sum())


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
        self._tree = tree_state(*diffusion.whitened(), parents, expected)
        self._tree.variances[:] = prior.first_variances()
        send_all(self._tree)
        self._prior = prior
        self._rng = rng

    def sweep(self) -> None:
        tree = self._tree
        moves = MOVES_A_TASK * len(tree.sites)
        regraft(tree, self._rng.random((moves, UNIFORMS)))
        move_share(tree, self._prior, self._rng.random((SHARE_MOVES, SHARE_UNIFORMS)))

    def draw(self) -> TreeDraw:
        tree = self._tree
        order = np.argsort(tree.height, kind="stable")
        parents = np.argsort(order)[tree.parent[order[:-1]]]
        heights = tree.height[order]
        return TreeDraw(Edges(parents, heights[parents] - heights[:-1]), tree.variances.copy())

    def redraw_block(self, block: BlockDiffusion) -> None:
        """Gibbs's step for a shared block, given the chain's tree. It moves the tasks' shifts."""
        edges = self.draw().stretched(np.ones(len(block.sites.shift)))
        noise = self._rng.standard_normal((1, block.width))
        (values,) = BlockPosterior(block, edges).draw_block(noise)
        self._take_shifts(block.split().given(values).sites.shift @ block.step_factor)

    def take(self, diffusion: Diffusion) -> None:
        """Go on from the present tree, under another Λ."""
        sites, self._tree.root_factor[:] = diffusion.whitened()
        self._take_precisions(sites.precision)
        self._take_shifts(sites.shift)

    def _take_precisions(self, precisions: Float[np.ndarray, "K D D"]) -> None:
        self._tree.sites[:, :, : precisions.shape[1]] = precisions

    def _take_shifts(self, shifts: Float[np.ndarray, "K D"]) -> None:
        self._tree.sites[:, :, shifts.shape[1]] = shifts
        send_all(self._tree)
