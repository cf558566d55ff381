"""Gibbs's step for a small shared block β, given a chain's tree, as loops on the host."""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, bare_kernel
from taskgrove.inference._forests import DenseBlock
from taskgrove.inference._gaussian import Passes, factorise, pass_up, perturbed_solve
from taskgrove.models._trees import Edges


class BlockState(NamedTuple):
    """A `DenseBlock` in the coordinates of a chain, with room to work in."""

    passes: Passes  # over one tree
    precision: Float[np.ndarray, "P P"]  # of β's own site, less the identity
    shift: Float[np.ndarray, " P"]
    lower: Float[np.ndarray, "P P"]
    value: Float[np.ndarray, " P"]

    @classmethod
    def of(
        cls, block: DenseBlock, basis: np.ndarray, root_sds: np.ndarray, like: Edges
    ) -> "BlockState":
        """Make it for the weights basis · u, and for trees of the size of this one."""
        tree = Edges(like.parents[None].copy(), like.lengths[None].copy())
        passes = Passes.empty(*block.whitened(basis[None]), tree, np.diag(root_sds)[None])
        precision, shift = block.site
        identity = np.eye(len(shift))
        return cls(passes, precision - identity, shift.copy(), identity, np.zeros(len(shift)))


@bare_kernel
def redraw_block(
    block: BlockState,
    parents: np.ndarray,
    lengths: np.ndarray,
    variances: np.ndarray,
    noise: Float[np.ndarray, " P"],
    sites: Float[np.ndarray, "K D W"],
) -> None:
    """Draw β on the tree of a `TreeDraw`, and set each task's shift to h - C β."""
    passes, value = block.passes, block.value
    _, leaves, size, _ = passes.columns.shape
    for node in range(len(parents)):
        passes.parents[0, node] = parents[node]
        own = variances[1] if node < leaves else 0.0
        passes.lengths[0, node] = variances[0] * lengths[node] + own
    pass_up(passes)

    gram = passes.gram[0]
    for i in range(len(value)):
        value[i] = block.shift[i] - gram[1 + i, 0]
    # Σ⁻¹ - I is written over the corner of the `gram`, whose entries have been read by then.
    for i in range(len(value)):
        for j in range(len(value)):
            gram[i, j] = block.precision[i, j] - gram[1 + i, 1 + j]
    factorise(gram, 1.0, block.lower)
    perturbed_solve(block.lower, value, noise, 1.0)

    for task in range(leaves):
        for i in range(size):
            columns = passes.columns[0, task, i]
            shift = columns[0]
            for j in range(len(value)):
                shift -= columns[1 + j] * value[j]
            sites[task, i, size] = shift
