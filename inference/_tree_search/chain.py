"""One Markov chain on the coalescent tree of the tasks, and on its share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taskgrove._core import Bool, Float, bare_kernel
from taskgrove.inference._base import require_finite
from taskgrove.inference._forests import DenseBlock
from taskgrove.inference._gaussian import BlockDiffusion, BlockPosterior, Diffusion, Site, whiten
from taskgrove.inference._tree_search.block_draws import BlockState, redraw_block
from taskgrove.inference._tree_search.first_tree import draw_on_star, first_parents
from taskgrove.inference._tree_search.regrafting import UNIFORMS, regraft
from taskgrove.inference._tree_search.share import SHARE_UNIFORMS, SharePrior, move_share
from taskgrove.inference._tree_search.tree_state import TreeState, send_all, write_edges
from taskgrove.models._trees import Edges, with_variances

MOVES_A_TASK = 3  # in a sweep
SHARE_MOVES = 6  # likewise


class TreeDraw(NamedTuple):
    """One state of a chain, or a stack of them."""

    edges: Edges  # of the coalescent tree
    variances: Float[np.ndarray, "... 2"]  # m λ and m (1 - λ)

    @classmethod
    def joined(cls, stacks: "Sequence[TreeDraw]") -> "TreeDraw":
        """Put one stack after another."""
        edges = Edges(*map(np.concatenate, zip(*(each.edges for each in stacks), strict=True)))
        return cls(edges, np.concatenate([each.variances for each in stacks]))

    def at(self, places: int | np.ndarray | None) -> "TreeDraw":
        """Index a stack, or with None make one of a single state."""
        parents, lengths = self.edges
        return TreeDraw(Edges(parents[places], lengths[places]), self.variances[places])

    def stretched(self, leaf_units: Float[np.ndarray, " K"]) -> Edges:
        """Return the tree on which the weights diffuse."""
        on_tree, own = self.variances[..., :1], self.variances[..., 1:]
        return with_variances(self.edges, on_tree, own, leaf_units)

    @property
    def share(self) -> Float[np.ndarray, "..."]:
        """The tree's share λ."""
        return self.variances[..., 0] / self.variances.sum(-1)


class Frame(NamedTuple):
    """A diffusion in coordinates u where Λ is the identity, and the root's prior is diagonal."""

    diffusion: Diffusion  # in the weights' own coordinates
    basis: Float[np.ndarray, "D D"]  # the weights are basis · u
    root_sds: Float[np.ndarray, " D"]
    sites: Site  # on u

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, diffusion: Diffusion) -> "Frame":
        """Whiten by Λ's factor, and turn to the left singular vectors of the root's."""
        root_factor = diffusion.whitened_root()
        require_finite(root_factor)
        axes, sds, _ = np.linalg.svd(root_factor)
        basis = diffusion.step_factor @ axes
        sites = whiten(Site(*map(np.asarray, diffusion.sites)), basis)
        require_finite(*sites)
        return cls(diffusion, basis, sds, sites)


@bare_kernel
def _sweep(
    tree: TreeState,
    prior: SharePrior,
    block: BlockState | None,
    for_moves: Float[np.ndarray, "S moves 5"],
    for_shares: Float[np.ndarray, "S moves 4"],
    for_block: Float[np.ndarray, "S P"],
    redraws: Bool[np.ndarray, " S"],
    draws: TreeDraw,
) -> None:
    """Make S sweeps, and write the state after each into the `draws`."""
    is_stale = True  # since the sites may have changed
    for sweep in range(len(redraws)):
        if is_stale:
            send_all(tree)
        is_stale = redraws[sweep]
        regraft(tree, for_moves[sweep])
        move_share(tree, prior, for_shares[sweep])
        parents, lengths = draws.edges.parents[sweep], draws.edges.lengths[sweep]
        write_edges(tree, parents, lengths)
        draws.variances[sweep, 0], draws.variances[sweep, 1] = tree.variances[0], tree.variances[1]
        if block is not None and redraws[sweep]:
            sites = tree.messages[len(tree.terms) :]
            redraw_block(block, parents, lengths, tree.variances, for_block[sweep], sites)


class Chain:
    """It starts at the Greedy-Rate1 tree of a draw of the weights on the star.

    Args:
        frame: The diffusion, with any shared block at its mean.
        prior: That of the tree's share and of Λ's multiplier.
        rng: The chain's own source of chance.
        block: A small shared block, for the chain to draw as it goes.
    """

    def __init__(
        self,
        frame: Frame,
        prior: SharePrior,
        rng: np.random.Generator,
        block: DenseBlock | None = None,
    ) -> None:
        leaves, size = frame.sites.shift.shape
        noise = rng.standard_normal((leaves + 1, size))
        with np.errstate(all="ignore"):
            points = draw_on_star(frame.sites, frame.root_sds, noise)
            require_finite(np.square(points).sum() * leaves)
        # Its own heights are those of noisy points, and far from what the prior expects.
        expected = 2 / np.arange(leaves - 1, 0, -1) - 2 / leaves
        parents = first_parents(points)
        heights = np.append(np.zeros(leaves), expected)
        edges = Edges(parents, heights[parents] - heights[:-1])
        self._draw = TreeDraw(edges, prior.first_variances())
        self._tree = TreeState.of(parents, expected, size)
        self._tree.variances[:] = self._draw.variances
        self._prior = prior
        self._rng = rng
        self._dense = block
        self._sites = self._tree.sites
        self.take(frame)

    @property
    def tree(self) -> TreeState:
        """The present tree, with its messages."""
        return self._tree

    def take(self, frame: Frame) -> None:
        """Go on from the present tree, under this Λ."""
        self._frame = frame
        self._tree.sds[1] = frame.root_sds
        size = len(frame.basis)
        self._sites[:, :, :size], self._sites[:, :, size] = frame.sites
        self._block = None
        if self._dense is not None:
            self._block = BlockState.of(self._dense, frame.basis, frame.root_sds, self.draw().edges)

    def run(self, redraws: Bool[np.ndarray, " S"], is_kept: Bool[np.ndarray, " S"]) -> TreeDraw:
        """Make S sweeps, after some of which the small block is drawn. Returns the kept states."""
        count, edges = len(redraws), len(self._tree.changed) - 1
        trees = Edges(np.empty((count, edges), np.int64), np.empty((count, edges)))
        draws = TreeDraw(trees, np.empty((count, 2)))
        for_moves = self._rng.random((count, MOVES_A_TASK * len(self._tree.ranked), UNIFORMS))
        for_shares = self._rng.random((count, SHARE_MOVES, SHARE_UNIFORMS))
        for_block = self._rng.standard_normal((count, len(self._dense.sds) if self._dense else 0))
        _sweep(
            self._tree, self._prior, self._block, for_moves, for_shares, for_block, redraws, draws
        )
        self._draw = draws.at(-1)
        return draws.at(is_kept)

    def draw(self) -> TreeDraw:
        """Return the present state."""
        return self._draw

    def redraw_large_block(self, block: BlockDiffusion) -> None:
        """Take Gibbs's step for a large block, given the tree. It moves the tasks' shifts."""
        basis = self._frame.basis
        block = block._replace(step_factor=self._frame.diffusion.step_factor)
        edges = self.draw().stretched(np.ones(len(self._sites)))
        noise = self._rng.standard_normal((1, block.width))
        (values,) = BlockPosterior(block, edges).draw_block(noise)
        self._sites[:, :, len(basis)] = block.split().given(values).sites.shift @ basis
