"""`fit`: from tasks and a model to a `Fit`."""

from typing import Any

from taskgrove._core.errors import warn, whole_number
from taskgrove._fit.result import Fit
from taskgrove._fit.running import record_of, table_for
from taskgrove.datasets import Tasks
from taskgrove.datasets._dask.table import require_memory
from taskgrove.datasets._encoding.scaling import require_tasks, standardise
from taskgrove.inference._base.methods import Method, checked_method
from taskgrove.models._zoo.names import Story, model_named


def fit(
    data: Tasks,
    model: str | Story = "weight-diffusion",
    method: str | Method = "em",
    seed: int = 0,
    *,
    progress: bool = True,
) -> Fit:
    """Fit one model for each task, sharing strength as the model says.

    Args:
        model: "weight-diffusion", "scale-diffusion", "yu", "xue", "matrix-stick-breaking",
            "independent", "pooled", "feda" or "bickel"; an object from `taskgrove.models`; or, for
            "nuts", a NumPyro model of your own.
        method: "em", "nuts", "laplace-em" or "hard-em", or an object from `taskgrove.inference`.
        seed: The same seed gives the same answer.
        progress: Whether a fit that takes more than a few seconds shows progress on stderr.
    """
    story = model_named(model) if isinstance(model, str) else model
    table, routine = table_for(story, data), checked_method(method)
    return Fit(record_of(story, routine, whole_number(seed, "seed", 0), table, progress), data)


def prepare(data: Tasks) -> dict[str, Any]:
    """A model's arguments, in standardised units, for NumPyro: `mcmc.run(key, **prepare(data))`.

    X starts with a column of ones, and `task` holds positions in `data.tasks`. Unlabelled rows are
    left out, with a warning.
    """
    require_tasks(data)
    require_memory(data, "prepare")
    if not data._labelled.all():
        warn("A model's arguments hold the labelled rows only. taskgrove.fit uses the others too.")
    return standardise(data)[0]._asdict()
