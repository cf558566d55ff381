"""`fit`: from tasks and a model to a `Fit`."""

from typing import Any

from taskgrove._core import Progress, warn, whole_number
from taskgrove._fit.result import Fit
from taskgrove._fit.running import run_fit
from taskgrove._fit.setup import setup_for
from taskgrove.datasets._tables import Table
from taskgrove.datasets._tasks import Tasks, table_of
from taskgrove.inference._base import Method, checked_method
from taskgrove.models._zoo import Story, as_story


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
    story = as_story(model)
    table = table_of(data)
    return fit_table(table, story, checked_method(method), whole_number(seed, "seed", 0), progress)


def fit_table(
    table: Table, model: Story, method: Method, seed: int, progress: bool | Progress
) -> Fit:
    return Fit(run_fit(model, method, seed, setup_for(model, table), progress), table)


def prepare(data: Tasks) -> dict[str, Any]:
    """A model's arguments, in standardised units, for NumPyro: `mcmc.run(key, **prepare(data))`.

    X starts with a column of ones, and `task` holds positions in `data.tasks`. Unlabelled rows are
    left out, with a warning.
    """
    table = table_of(data).in_memory("prepare")
    if not table.rows.labelled.all():
        warn("A model's arguments hold the labelled rows only. taskgrove.fit uses the others too.")
    return table.design().arguments()
