"""Which tasks of a fit are unrelated to the rest."""

import numpy as np

from taskgrove._core.errors import listing
from taskgrove._state.record import Record
from taskgrove.inference._base.joints import GivenAssignments, OnTrees
from taskgrove.inference._em.relatedness import unrelated
from taskgrove.inference._runtime.precision import numerics
from taskgrove.models._zoo.names import zoo_name

_SHARING_WEIGHTS = ("weight-diffusion", "yu", "feda", "xue", "matrix-stick-breaking")


def unrelated_tasks(record: Record) -> tuple[str, ...] | None:
    """None where the question does not arise, or the fit holds no sites."""
    joint, values = record.posterior.joint, record.posterior.hyperparameters
    if zoo_name(record.model) not in _SHARING_WEIGHTS:
        return None
    if not isinstance(joint, OnTrees | GivenAssignments):
        return None
    with numerics():
        apart = (
            values["edge_lengths"] > 1 if "edge_lengths" in values else unrelated(joint.diffusion)
        )
    return None if apart is None else tuple(record.schema.tasks[k] for k in np.flatnonzero(apart))


def on_unrelated(record: Record, tasks: tuple[str, ...]) -> str:
    outcome = "This fit does not set them apart, so they weigh on the others."
    if "edge_lengths" in record.posterior.hyperparameters:
        outcome = "They were set apart, so that they do not harm the others."
    return (
        f"Tasks that look unrelated to the rest: {listing(tasks, 8)}. The other tasks' slopes do "
        f"not fit their rows. {outcome} Check them for swapped columns, flipped labels or "
        "far more noise."
    )
