"""`fit`: from tasks and a model to a `Fit`."""

from typing import Any

from taskgrove._core import Progress, warn, whole_number
from taskgrove._fit.result import Fit
from taskgrove._run import fit_record
from taskgrove.datasets._tables import Table
from taskgrove.datasets._tasks import Tasks, table_of
from taskgrove.inference._base import Method, checked_method
from taskgrove.models._zoo import AnyModel, as_model


def fit(
    data: Tasks,
    model: str | AnyModel = "weight-diffusion",
    method: str | Method = "em",
    seed: int = 0,
    *,
    progress: bool = True,
) -> Fit:
    """Fit one model for each task, sharing strength as the model says.

    Args:
        data: The training rows.
        model: "weight-diffusion", "scale-diffusion", "yu", "xue", "matrix-stick-breaking",
            "independent", "pooled", "feda" or "bickel"; an object from `taskgrove.models`; or, for
            "nuts", a NumPyro model of your own.
        method: "em", "nuts", "laplace-em" or "hard-em", or an object from `taskgrove.inference`.
        seed: The same seed gives the same answer.
        progress: Whether a fit that takes more than a few seconds shows progress on stderr.

    Returns:
        The fitted model, with its weights, predictions and diagnostics.

    Raises:
        InputError: If the method cannot fit the model, or the fit would not fit in memory.

    Examples:
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
        >>> fit = tg.fit(data, "yu")
        >>> fit
        <Fit: yu by em; 1,092 rows, 3 tasks, 7 weights; ...>
        >>> list(fit.weights.columns)
        ['intercept', 'workingday', 'temp', 'hum', 'windspeed', 'rain', 'day']

        More people ride at eight on a working day, and fewer at noon:

        >>> (fit.weights["workingday"] > 0).to_dict()
        {'8': True, '12': False, '17': True}
    """
    model = as_model(model)
    table = table_of(data)
    return fit_table(table, model, checked_method(method), whole_number(seed, "seed", 0), progress)


def fit_table(
    table: Table, model: AnyModel, method: Method, seed: int, progress: bool | Progress
) -> Fit:
    return Fit(fit_record(table, model, method, seed, progress), table)


def prepare(data: Tasks) -> dict[str, Any]:
    """A model's arguments, in standardised units, for NumPyro: `mcmc.run(key, **prepare(data))`.

    Unlabelled rows are left out, with a warning.

    Args:
        data: The rows, which must be in memory.

    Returns:
        A dict of `X`, `task`, `y`, `num_tasks` and `likelihood`. `X` starts with a column of ones,
            and `task` holds positions in `data.tasks`. A table with `varying=`, `groupings=` or
            `smooth=` adds `block`, for the models that take those. It may also add `offset`,
            `trials`, `sample_weight`, `se` and `rating_shares`. Counts always have an offset, which
            centres them.

    Examples:
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
        >>> arguments = tg.prepare(data)
        >>> sorted(arguments)
        ['X', 'likelihood', 'num_tasks', 'task', 'y']
        >>> arguments["X"].shape, arguments["num_tasks"]
        ((1092, 7), 3)
    """
    table = table_of(data).in_memory("prepare")
    if not table.rows.labelled.all():
        warn("A model's arguments hold the labelled rows only. taskgrove.fit uses the others too.")
    if table.schema.target.extras.se:
        warn("Beside se, a model that is called directly still has its noise. Set that to 1e-6.")
    return table.design().arguments()
