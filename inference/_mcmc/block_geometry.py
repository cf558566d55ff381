"""Coordinates for a model's shared block, in the manner of `geometry`.

The sampler's noise becomes a draw of the block from its posterior on a star, with the weights
integrated out. On a star that is exact, and on a tree it is near. The weights are then drawn given
the block.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from taskgrove._core import Array, Float
from taskgrove.datasets._terms import Block, Layout
from taskgrove.inference._base import over_noise
from taskgrove.inference._gaussian import Diffusion, Site
from taskgrove.models._zoo import Hyperparameters, correlated


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["cross_precision", "sites"],
    meta_fields=["layout"],
)
@dataclass(frozen=True, eq=False)
class BlockSurrogate:
    """What the block adds to the tasks' sites, at a noise of 1."""

    cross_precision: Float[Array, "K D P"]
    sites: Site  # each task's on the block, or under one noise their sum
    layout: Layout


def block_columns(X: Array, block: Block) -> Float[Array, "N P"]:
    layout = block.layout
    curves = block.basis.shape[1]
    places = jnp.arange(len(X))[:, None], block.levels - curves
    of_levels = jnp.zeros((len(X), layout.term_count - curves)).at[places].add(block.level_columns)
    return jnp.hstack([X[:, layout.shared_places()], block.basis, of_levels])


def block_surrogate(
    arguments: dict[str, Any],
    own: Float[Array, "N D"],
    Z: Float[Array, "N P"],
    precision: Array,
    shift: Array,
    by_task: bool,
) -> BlockSurrogate:
    """From the features that vary, the block's columns, and each row's site on f. `by_task` is for
    tasks that have their own noises."""
    layout = arguments["block"].layout

    def task_sums(multiples: Array) -> Array:
        task = jnp.asarray(arguments["task"])
        return jax.ops.segment_sum(Z * multiples[:, None], task, arguments["num_tasks"])

    cross_precision = jax.lax.map(task_sums, own.T * precision).swapaxes(0, 1)
    if not by_task:
        whole = Site((Z.T * precision @ Z)[None], (shift @ Z)[None])
        return BlockSurrogate(cross_precision, whole, layout)
    grams = jax.lax.map(task_sums, Z.T * precision).swapaxes(0, 1)
    return BlockSurrogate(cross_precision, Site(grams, task_sums(shift)), layout)


def draw_block(
    diffusion: Diffusion,
    surrogate: BlockSurrogate,
    hyper: Hyperparameters,
    depth: Array,
    noise: Float[Array, " P"],
) -> tuple[Array, Array, Diffusion]:
    """The model's standard normal site, the log Jacobian, and the tasks' sites given the block.

    The star's edges are of length `depth`.
    """

    def on_standard(loadings: Array) -> Array:
        """Turn loadings on β into loadings on the model's standard normal site."""
        scaled = loadings * hyper.block_sds
        return correlated(scaled, hyper.level_factors, surrogate.layout, transposed=True)

    variance = jnp.broadcast_to(hyper.noise**2, len(surrogate.cross_precision))
    cross_precision = on_standard(surrogate.cross_precision) / variance[:, None, None]
    sites, root_factor = diffusion.whitened_in_jax()
    identity = jnp.eye(len(root_factor))

    # With h as a last column beside C, one product gives both the precision and the shift.
    columns = jnp.concatenate([hyper.step_factor.T @ cross_precision, sites.shift[..., None]], 2)
    gains = jnp.linalg.inv(identity + depth * sites.precision)
    lifted = gains @ columns
    at_root = root_factor.T @ lifted.sum(0)
    root_precision = identity + root_factor.T @ (gains @ sites.precision).sum(0) @ root_factor
    explained = depth * jnp.einsum("kdp,kdq->pq", columns, lifted)
    explained += at_root.T @ jnp.linalg.solve(root_precision, at_root)

    whole = Site(*(part.sum(0) for part in over_noise(surrogate.sites, hyper.noise)))
    precision = on_standard(on_standard(whole.precision).T) - explained[:-1, :-1]
    shift = on_standard(whole.shift) - explained[:-1, -1]
    lower = jnp.linalg.cholesky(jnp.eye(len(shift)) + precision)
    half = solve_triangular(lower, shift, lower=True)
    standard = solve_triangular(lower, half + noise, lower=True, trans=1)
    given = diffusion.sites._replace(shift=diffusion.sites.shift - cross_precision @ standard)
    return standard, -jnp.log(lower.diagonal()).sum(), diffusion._replace(sites=given)
