"""Rows with several predictors, as the rows of one that `geometry` sums into its sites.

A row's site (P, h) on its R predictors, with P = L L', is that of R rows of unit precision. The
j-th has each column times L[r, j], for that column's predictor r, and the shift (L⁻¹ h)_j.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from taskgrove._core import Array, Float
from taskgrove.datasets._families import Family
from taskgrove.datasets._terms import Stack

_LEAST_CURVATURE = 1e-4
_FIRST_CURVATURE = 0.2  # in every predictor, before there are any draws


def _expanded(likelihood: Family, y: Array, f: Float[Array, "N R"]) -> tuple[Array, Array]:
    """Return each row's gradient, and minus its Hessian. The rows are independent."""
    gradient = jax.grad(lambda f: likelihood.distribution(f).log_prob(y).sum())
    slope, change = jax.linearize(gradient, f)
    directions = jnp.broadcast_to(jnp.eye(f.shape[1])[:, None], (f.shape[1], *f.shape))
    return slope, -jax.vmap(change)(directions).swapaxes(0, 1)


def _sites(
    arguments: dict[str, Any], values: dict[str, Array], likelihood: Family
) -> tuple[Array, Array]:
    """Return each row's L and L⁻¹ h. Negative curvature is cut off, which only slows the chain."""
    stack: Stack = arguments["stack"]
    X, block = jnp.asarray(arguments["X"]), arguments.get("block")
    identity = jnp.tile(jnp.eye(stack.count), (len(X), 1, 1))
    if arguments.get("y") is None or "weights" not in values:
        size = 0.0 if arguments.get("y") is None else np.sqrt(_FIRST_CURVATURE)
        return size * identity, jnp.zeros((len(X), stack.count))
    f = (X * values["weights"][arguments["task"]]) @ stack.members(stack.of_weights)
    if "terms" in values and block is not None:
        f += block.times(values["terms"])
    offset = jnp.asarray(arguments.get("offset", 0.0))[..., None] * identity[0, 0]
    y = jnp.asarray(arguments["y"]).astype(int if likelihood.is_discrete else float)
    slope, curvature = _expanded(likelihood, y, f + offset)
    sizes, axes = jnp.linalg.eigh(curvature)
    roots = jnp.sqrt(jnp.maximum(jnp.maximum(sizes, jnp.abs(sizes) / 4), _LEAST_CURVATURE))
    shift = jnp.einsum("nr,nrj->nj", slope, axes) / roots + roots * jnp.einsum(
        "nr,nrj->nj", f, axes
    )
    weights = jnp.sqrt(jnp.asarray(arguments.get("sample_weight", 1.0)))[..., None]
    return axes * (weights * roots)[:, None], weights * shift


def as_single_rows(
    arguments: dict[str, Any], values: dict[str, Array], likelihood: Family
) -> tuple[dict[str, Any], Float[Array, " NR"]]:
    """Return the arguments of those rows, and their shifts."""
    stack: Stack = arguments["stack"]
    factors, shift = _sites(arguments, values, likelihood)

    def spread(columns: Any, owners: tuple[int, ...]) -> Array:
        each = factors[:, np.array(owners, int)].mT * jnp.asarray(columns)[:, None]
        return each.reshape(shift.size, len(owners))

    found = {
        "X": spread(arguments["X"], stack.of_weights),
        "task": jnp.repeat(jnp.asarray(arguments["task"]), stack.count),
        "num_tasks": arguments["num_tasks"],
    }
    if (block := arguments.get("block")) is not None:
        found["block"] = replace(
            block,
            basis=spread(block.basis, stack.of_basis),
            levels=jnp.repeat(jnp.asarray(block.levels), stack.count, 0),
            level_columns=spread(block.level_columns, stack.of_levels),
        )
    return found, shift.ravel()
