"""Which tasks of a fit are unrelated to the rest."""

import numpy as np

from taskgrove._core import listing
from taskgrove._state.record import Record
from taskgrove.inference._em import unrelated
from taskgrove.inference._runtime import numerics
from taskgrove.models._zoo import traits_of


def unrelated_tasks(record: Record) -> tuple[str, ...] | None:
    """Name them, or return None where the question does not arise or the fit holds no sites."""
    if not traits_of(record.model).has_common_weights or record.whole.layout.task_bars is not None:
        return None
    lengths = record.posterior.adjustments.edge_lengths
    diffusion = record.posterior.joint.diffusion
    if diffusion is None:
        return None
    with numerics():
        apart = unrelated(diffusion) if lengths is None else lengths > 1
    return None if apart is None else tuple(record.schema.tasks[k] for k in np.flatnonzero(apart))


def on_unrelated(record: Record, tasks: tuple[str, ...]) -> str:
    outcome = "This fit does not set them apart, so they weigh on the others."
    if record.posterior.adjustments.edge_lengths is not None:
        outcome = "They were set apart, so that they do not harm the others."
    return (
        f"Tasks that look unrelated to the rest: {listing(tasks, 8)}. The other tasks' slopes do "
        f"not fit their rows. {outcome} Check them for swapped columns, flipped labels or "
        "far more noise."
    )
