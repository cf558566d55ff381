"""The lines of a model that concern the shared block: shared weights, curves and groupings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from taskgrove._core import Array, EitherArray, Float, Int, jnp, namespace, numpyro
from taskgrove.datasets._terms import Block, Layout
from taskgrove.models._priors import (
    BLOCK_SCALE,
    CORRELATION_PRIOR,
    HALF_NORMAL,
    LKJ,
    OF_A_WEIGHT,
    WIDE,
    Quantity,
    Spec,
    closed_form,
    correlation_factor,
    drawn,
    field_of,
    gathered,
    positive,
    prior_of,
    specs_of,
    standard_normal,
    weak_lkj,
)

SHARED_SCALE = Spec(
    BLOCK_SCALE,
    "the size of a shared weight",
    part="shared",
    units=OF_A_WEIGHT,
    usual=WIDE,
)
# Its density rises without bound at 0, so that a curve which is not needed costs next to nothing.
CURVE_SCALE = Spec(
    BLOCK_SCALE,
    "how far a curve bends",
    part="curves",
    units="",
    usual=closed_form("Gamma", 0.5, 1.0),
)
GROUPING_SCALE = Spec(
    BLOCK_SCALE,
    "how far a grouping's levels differ",
    part="groupings",
    units="",
    usual=HALF_NORMAL,
)
GROUPING_CORRELATION = Spec(
    CORRELATION_PRIOR, "how a level's intercept and slopes vary together", part="level_correlations"
)


def _block_sds(model: Any, layout: Layout) -> Quantity:
    """Declare each coefficient's sd: one for the shared weights, one for each curve, and one for
    each column of a grouping."""
    fields = {spec.part: name for name, spec in specs_of(model).items()}
    sds = [
        positive(fields[part], prior_of(model, fields[part]), count)
        for part, count in layout.counts.items()
    ]
    return gathered(sds, layout.owners())


def correlation_names(layout: Layout) -> list[str]:
    """Name the correlation matrix of each bar that has one."""
    return [f"grouping_correlation_{number}" for number in range(len(layout.correlated_bars))]


def correlation_priors(model: Any, layout: Layout) -> dict[str, Any]:
    """Return the prior on each of those matrices, by its name."""
    prior = field_of(model, "grouping_correlation")
    named = zip(correlation_names(layout), layout.correlated_bars, strict=True)
    return {name: weak_lkj(bar.shape[1]) if prior == LKJ() else prior for name, bar in named}


def _level_factors(model: Any, layout: Layout) -> Quantity | None:
    priors = correlation_priors(model, layout)
    sizes = [bar.shape[1] for bar in layout.correlated_bars]
    factors = list(map(correlation_factor, priors, priors.values(), sizes))
    return gathered(factors, np.arange(np.square(sizes).sum())) if factors else None


def block_priors(model: Any, layout: Layout) -> dict[str, Any]:
    """Declare the block's part of the `Hyperparameters`."""
    return {"block_sds": _block_sds(model, layout), "level_factors": _level_factors(model, layout)}


def factors_of_bars(flat: Any, layout: Layout) -> list[tuple[Int[np.ndarray, "L Q"], Any]]:
    """Pair the places of each bar that has several coefficients with its correlations' factor."""
    found = []
    start = 0
    for places in layout.correlated_bars:
        size = places.shape[1]
        found.append((places, flat[start : (start := start + size**2)].reshape(size, size)))
    return found


def correlated(values: Array, bars: Sequence[tuple[np.ndarray, Array]]) -> Array:
    """Multiply each level's coefficients, along the last axis, by their bar's factor."""
    for places, factor in bars:
        values = values.at[..., places].set(values[..., places] @ factor.T)
    return values


def _level_sds(values: Mapping[str, np.ndarray], layout: Layout) -> Float[np.ndarray, "*S Q"]:
    """Return the sd of each column of the groupings, and then of the tasks' own curves."""
    parts = [values["grouping_scale"]] if "groupings" in layout.counts else []
    if count := layout.task_curves:
        parts.append(
            np.repeat(values["curve_scale"][..., -count:], layout.level_sizes[-count:], -1)
        )
    return np.concatenate(parts, -1)


def level_covariance(
    values: Mapping[str, np.ndarray], layout: Layout
) -> Float[np.ndarray, "*S Q Q"]:
    """Return the covariance of the coefficients of a new level of each grouping.

    The hyperparameters' `values` may be draws.
    """
    if not layout.level_shapes:
        return np.zeros((0, 0))
    sds = _level_sds(values, layout)
    found = np.ones((*sds.shape, 1)) * np.eye(sds.shape[-1])
    names = iter(correlation_names(layout))
    start = 0
    for size in (size for shape in layout.level_shapes for size in shape.bars):
        own = slice(start, start := start + size)
        if size > 1:
            found[..., own, own] = values.get(next(names), np.eye(size))
    return sds[..., :, None] * found * sds[..., None, :]


def varying_size(X: Any, block: Block | None) -> int:
    """How many of a task's weights are its own."""
    return X.shape[1] - (0 if block is None else len(block.layout.shared))


def with_block(
    model: Any, own: Float[Array, "K D"], block: Block | None
) -> tuple[Array, Float[EitherArray, " N"] | float]:
    """Draw the block. Returns all the tasks' weights, and what the terms add to each row."""
    if block is None:
        return numpyro.deterministic("weights", own), 0.0
    layout = block.layout
    sds, factors = drawn(*block_priors(model, layout).values())
    values = sds * correlated(
        standard_normal("block", layout.width), factors_of_bars(factors, layout)
    )
    shared, terms = jnp.split(values, [len(layout.shared)])
    weights = numpyro.deterministic("weights", all_weights(own, shared, layout.shared_places()))
    if not layout.has_terms:
        return weights, 0.0
    return weights, block.times(numpyro.deterministic("terms", terms))


def all_weights(own: Any, shared: Any, places: Int[np.ndarray, " S"]) -> Any:
    """With the shared weights at these places. Their leading axes broadcast against `own`'s."""
    xp = namespace(own)
    tiled = xp.broadcast_to(shared, (*own.shape[:-1], len(places)))
    both = xp.concatenate([own, tiled], -1)
    order = np.append(np.delete(np.arange(both.shape[-1]), places), places)
    return both[..., np.argsort(order)]
