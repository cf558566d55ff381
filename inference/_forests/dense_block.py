"""A small shared block β, whose cross precision goes up the trees as more columns of shifts.

`BlockPosterior` serves one tree, and a block of any size. A small block is better held dense, since
one call then serves many trees. The equations are the same, and β is in units of its prior's sds.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from taskgrove._core import Float
from taskgrove.inference._gaussian import BlockDiffusion, Diffusion, Passes, Site, sandwiched
from taskgrove.models._trees import Edges

_MOST_WORK = 2e7  # multiplications for one tree, past which sparse products and BLAS are quicker
# Unless the block is so narrow that it adds little to each step of the passes themselves.
_MOST_A_WEIGHT, _MOST_IF_NARROW = 4, 48
_FEW_SIDES = 6  # columns, up to which one product for all the tasks is quicker than one for each


def is_small(model: BlockDiffusion) -> bool:
    """Say whether a block is best held dense."""
    is_narrow = model.width <= min(_MOST_A_WEIGHT * len(model.step_factor), _MOST_IF_NARROW)
    return is_narrow or model.work <= _MOST_WORK


class DenseBlock(NamedTuple):
    """The sites exp(h_k·w_k - w_k·J_k w_k / 2 - w_k·C_k β), and what else is known of β."""

    precision: Float[np.ndarray, "K D D"]
    columns: Float[np.ndarray, "K D 1+P"]  # [h C]
    site: Site  # on β alone, with its prior
    sds: Float[np.ndarray, " P"]
    root_factor: Float[np.ndarray, "D D"]

    @classmethod
    def of(cls, model: BlockDiffusion) -> "DenseBlock":
        """Lay out the sites of a model's block."""
        own, cross, site, _ = model.split()
        prior = model.prior.part(0, model.width)
        sds = prior.sds
        columns = np.zeros((*own.sites.shift.shape, 1 + len(sds)))
        columns[..., 0] = own.sites.shift
        columns[cross.tasks, :, 1 + cross.columns] = cross.values * sds[cross.columns, None]
        precision = sds[:, None] * site.precision * sds
        prior.add_inverse_correlation(precision)
        on_block = Site(precision, sds * site.shift)
        return cls(own.sites.precision, columns, on_block, sds, own.root_factor)

    @classmethod
    def none(cls, diffusion: Diffusion) -> "DenseBlock":
        """Lay out a diffusion's sites beside a block of no coefficients."""
        precision, shift = map(np.asarray, diffusion.sites)
        site = Site(np.zeros((0, 0)), np.zeros(0))
        return cls(
            precision, shift[..., None], site, np.zeros(0), np.asarray(diffusion.root_factor)
        )

    def whitened(self, factors: Float[np.ndarray, "C D D"]) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each F, the `precision` and `columns` of the same sites on u = F⁻¹ w."""
        tasks, size, sides = self.columns.shape
        precision = sandwiched(self.precision, factors)
        if sides > _FEW_SIDES:
            return precision, factors.mT[:, None] @ self.columns
        columns = self.columns.mT.reshape(-1, size) @ factors
        return precision, columns.reshape(-1, tasks, sides, size).mT

    def on(self, trees: Edges, step_factors: Float[np.ndarray, "C D D"]) -> Passes:
        """Make ready the passes over a stack of trees, each with its own Cholesky factor of Λ."""
        roots = [dtrsm(1.0, factor, self.root_factor, lower=True) for factor in step_factors]
        return Passes.empty(*self.whitened(step_factors), trees, np.array(roots))
