"""The lines of a model that concern the shared block: shared weights, curves and groupings."""

from typing import Any

import numpy as np

from taskgrove._core import Array, EitherArray, Float, Int, jnp, namespace, numpyro
from taskgrove.datasets._terms import Block, Layout
from taskgrove.models._priors import (
    BLOCK_SCALE,
    HALF_NORMAL,
    OF_A_WEIGHT,
    WIDE,
    Quantity,
    Spec,
    closed_form,
    drawn,
    gathered,
    positive,
    prior_of,
    specs_of,
    standard_normal,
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


def block_sds(model: Any, layout: Layout) -> Quantity:
    """Declare each coefficient's sd: one for the shared weights, each curve and each grouping."""
    fields = {spec.part: name for name, spec in specs_of(model).items()}
    sds = [
        positive(fields[part], prior_of(model, fields[part]), count)
        for part, count in layout.counts.items()
        if count
    ]
    return gathered(sds, layout.owners())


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
    (sds,) = drawn(block_sds(model, layout))
    values = sds * standard_normal("block", layout.width)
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
