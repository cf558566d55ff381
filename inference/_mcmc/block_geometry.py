"""Coordinates for a model's shared block, in the manner of `geometry`.

The sampler's noise becomes a draw of the block from its posterior on a star, with the weights
integrated out. On a star that is exact, and on a tree it is near. The weights are then drawn given
the block. The finest nested levels are left out of that, and are drawn last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from taskgrove._core import Array, Float, Int
from taskgrove.datasets._terms import Block, Layout
from taskgrove.inference._base import over_noise
from taskgrove.inference._gaussian import Diffusion, Site
from taskgrove.inference._mcmc.level_geometry import Levels, LevelSurrogate
from taskgrove.models._zoo import Hyperparameters, correlated, factors_of_bars


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["cross_precision", "sites", "levels"],
    meta_fields=["layout"],
)
@dataclass(frozen=True, eq=False)
class BlockSurrogate:
    """What the block adds to the tasks' sites, at a noise of 1."""

    cross_precision: Float[Array, "K D P"]
    sites: Site  # each task's on the block, or under one noise their sum
    levels: LevelSurrogate | None
    layout: Layout


def _dense_places(layout: Layout) -> Int[np.ndarray, " P"]:
    """Return the places in β of all but the finest nested levels."""
    return np.delete(np.arange(layout.width), layout.finest_nested.ravel())


def _of_finest(layout: Layout) -> np.ndarray:
    """Say which of a row's levels' coefficients belong to the finest nested grouping."""
    of_first_levels = layout.term_places(np.zeros((1, len(layout.groupings)), int))[0]
    return np.isin(len(layout.shared) + of_first_levels, layout.finest_nested)


def _dense_columns(X: Array, block: Block) -> Float[Array, "N P"]:
    layout = block.layout
    kept = ~_of_finest(layout)
    dense = _dense_places(layout)
    first = jnp.hstack([X[:, layout.shared_places()], block.basis])
    columns = jnp.pad(first, [(0, 0), (0, len(dense) - first.shape[1])])
    if not kept.any():
        return columns
    places = jnp.searchsorted(dense, len(layout.shared) + block.levels[:, kept])
    return columns.at[jnp.arange(len(X))[:, None], places].add(block.level_columns[:, kept])


def block_surrogate(
    arguments: dict[str, Any],
    own: Float[Array, "N D"],
    whitened: Callable[[Array], Array],
    precision: Array,
    shift: Array,
    by_task: bool,
) -> BlockSurrogate:
    """Sum the rows' sites on f, given the features that vary. The block's columns are `whitened`
    as those were. `by_task` is for tasks that have their own noises."""
    block = arguments["block"]
    layout = block.layout
    task = jnp.asarray(arguments["task"])
    Z = whitened(_dense_columns(jnp.asarray(arguments["X"]), block))

    def task_sums(multiples: Array) -> Array:
        return jax.ops.segment_sum(Z * multiples[:, None], task, arguments["num_tasks"])

    levels = None
    if layout.nested_count:
        count, size = layout.finest_nested.shape
        kept = _of_finest(layout)
        level = (len(layout.shared) + block.levels[:, kept.argmax()] - layout.dense_width) // size
        others = jnp.column_stack([precision[:, None] * jnp.hstack([own, Z]), shift])
        levels = LevelSurrogate.of(
            level, count, whitened(block.level_columns[:, kept]), others, precision, task
        )
    cross_precision = jax.lax.map(task_sums, own.T * precision).swapaxes(0, 1)
    if by_task:
        sites = Site(jax.lax.map(task_sums, Z.T * precision).swapaxes(0, 1), task_sums(shift))
    else:
        sites = Site((Z.T * precision @ Z)[None], (shift @ Z)[None])
    return BlockSurrogate(cross_precision, sites, levels, layout)


def _on_standard(
    hyper: Hyperparameters, layout: Layout, kept: Int[np.ndarray, " P"]
) -> Callable[[Array], Array]:
    """Return what turns loadings on some whole levels or terms of β into loadings on the model's
    standard normal site."""
    bars = [
        (np.searchsorted(kept, places[np.isin(places[:, 0], kept)]), factor.T)
        for places, factor in factors_of_bars(hyper.level_factors, layout)
        if places[0, 0] in kept
    ]
    return lambda loadings: correlated(loadings * hyper.block_sds[kept], bars)


def draw_block(
    diffusion: Diffusion,
    surrogate: BlockSurrogate,
    hyper: Hyperparameters,
    depth: Array,
    noise: Float[Array, " P"],
) -> tuple[Callable[[Array], Array], Array, Diffusion]:
    """Return the model's standard normal site as a function of the tasks' weights; the log
    Jacobian; and the tasks' sites given the block. The star's edges are of length `depth`."""
    layout = surrogate.layout
    dense = _dense_places(layout)
    on_standard = _on_standard(hyper, layout, dense)
    variance = jnp.broadcast_to(hyper.noise**2, len(surrogate.cross_precision))
    cross_precision = on_standard(surrogate.cross_precision) / variance[:, None, None]
    precision, shift = (part.sum(0) for part in over_noise(surrogate.sites, hyper.noise))
    whole = Site(on_standard(on_standard(precision).T), on_standard(shift))
    if surrogate.levels is None:
        block, log_jacobian, given = _draw_dense(diffusion, cross_precision, whole, depth, noise)
        return lambda _: block, log_jacobian, given

    finest = layout.finest_nested
    count, size = diffusion.sites.shift.shape
    ties = surrogate.levels.ties
    ties = ties.at[..., size:-1].set(on_standard(ties[..., size:-1]))
    factor = _on_standard(hyper, layout, finest[0])(jnp.eye(finest.shape[1]))
    levels = Levels.of(surrogate.levels._replace(ties=ties), factor, variance)
    by_task, of_block = levels.explained(count, size)
    precision, shift = diffusion.sites
    block, log_jacobian, given = _draw_dense(
        diffusion._replace(sites=Site(precision - by_task[..., :size], shift - by_task[..., -1])),
        cross_precision - by_task[..., size:-1],
        Site(whole.precision - of_block[:, :-1], whole.shift - of_block[:, -1]),
        depth,
        noise[dense],
    )

    def with_levels(weights: Array) -> Array:
        drawn = levels.draw(weights, block, noise[finest])
        return jnp.concatenate([block[: finest[0, 0]], drawn, block[finest[0, 0] :]])

    return with_levels, log_jacobian + levels.log_jacobian, given


def _draw_dense(
    diffusion: Diffusion, cross_precision: Array, whole: Site, depth: Array, noise: Array
) -> tuple[Array, Array, Diffusion]:
    """Draw a block whose prior is standard normal, with the weights integrated out."""
    sites, root_factor = diffusion.whitened_in_jax()
    identity = jnp.eye(len(root_factor))

    # With h as a last column beside C, one product gives both the precision and the shift.
    columns = jnp.concatenate(
        [diffusion.step_factor.T @ cross_precision, sites.shift[..., None]], 2
    )
    gains = jnp.linalg.inv(identity + depth * sites.precision)
    lifted = gains @ columns
    at_root = root_factor.T @ lifted.sum(0)
    root_precision = identity + root_factor.T @ (gains @ sites.precision).sum(0) @ root_factor
    explained = depth * jnp.einsum("kdp,kdq->pq", columns, lifted)
    explained += at_root.T @ jnp.linalg.solve(root_precision, at_root)

    precision = whole.precision - explained[:-1, :-1]
    shift = whole.shift - explained[:-1, -1]
    lower = jnp.linalg.cholesky(jnp.eye(len(shift)) + precision)
    half = solve_triangular(lower, shift, lower=True)
    standard = solve_triangular(lower, half + noise, lower=True, trans=1)
    given = diffusion.sites._replace(shift=diffusion.sites.shift - cross_precision @ standard)
    return standard, -jnp.log(lower.diagonal()).sum(), diffusion._replace(sites=given)
