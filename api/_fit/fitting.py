"""`fit`: from tasks and a model to a `Fit`."""

from typing import Any

from taskgrove._core import InputError, Progress, warn, whole_number
from taskgrove._fit.result import Fit
from taskgrove._run import fit_record
from taskgrove.datasets._stacks import stacked
from taskgrove.datasets._tables import Table
from taskgrove.datasets._tasks import as_tasks, check_order, table_of
from taskgrove.inference._base import Method, checked_method
from taskgrove.models._zoo import AnyModel, as_model


def fit(
    data: Any,
    model: str | AnyModel = "weight-diffusion",
    method: str | Method = "em",
    seed: int = 0,
    *,
    formula: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Fit:
    """Fit one model for each task, sharing strength as the model says.

    Args:
        data: The training rows: a frame, the path of a file, or `Tasks`.
        model: "weight-diffusion", "scale-diffusion", "yu", "xue", "matrix-stick-breaking",
            "independent", "pooled", "feda" or "bickel"; an object from `taskgrove.models`; or, for
            "nuts", a NumPyro model of your own.
        method: "em", "nuts", "laplace-em" or "hard-em", or an object from `taskgrove.inference`.
        seed: The same seed gives the same answer.
        formula: In lme4's syntax, such as `"y ~ x + (x | site)"`, where `data` is a table.
        progress: Whether a fit that takes more than a few seconds shows progress on stderr.
        **options: Where `data` is a table, any option of `Tasks.from_formula`, such as
            `likelihood` or `task`. Without a formula, any of `Tasks.from_frame` or `from_file`.

    Returns:
        The fitted model, with its weights, predictions and diagnostics.

    Raises:
        InputError: If the table or the formula cannot be read, the method cannot fit the model, or
            the fit would not fit in memory.

    Examples:
        >>> import taskgrove as tg
        >>> frame = tg.datasets.load_frame("bikeshare", tasks=[8, 12, 17])
        >>> fit = tg.fit(frame, formula="log_bikers ~ temp + rain + (temp | hr)")
        >>> list(fit.effects.index)
        ['intercept', 'temp', 'rain']

        Without a formula, every feature's weight varies by task:

        >>> fit = tg.fit(frame, "yu", target="log_bikers", task="hr")
        >>> fit
        <Fit: yu by em; 1,092 rows, 3 tasks, 7 weights; ...>
        >>> list(fit.weights.columns)
        ['intercept', 'workingday', 'temp', 'hum', 'windspeed', 'rain', 'day']

        More people ride at eight on a working day, and fewer at noon:

        >>> (fit.weights["workingday"] > 0).to_dict()
        {'8': True, '12': False, '17': True}
    """
    check_order("fit", formula, data, model)
    chosen = as_model(model), checked_method(method), whole_number(seed, "seed", 0)
    return fit_table(table_of(as_tasks(data, formula, options)), *chosen, progress)


def fit_table(
    table: Table, model: AnyModel, method: Method, seed: int, progress: bool | Progress
) -> Fit:
    return Fit(fit_record(table, model, method, seed, progress), table)


def prepare(data: Any, *, formula: str | None = None, **options: Any) -> dict[str, Any]:
    """A model's arguments, in standardised units, for NumPyro: `mcmc.run(key, **prepare(data))`.

    Unlabelled rows are left out, with a warning.

    Args:
        data: The rows, as for `fit`. They must be in memory.
        formula: In lme4's syntax, such as `"y ~ x + (x | site)"`, where `data` is a table.
        **options: Where `data` is a table, any option of `Tasks.from_formula`, such as
            `likelihood` or `task`. Without a formula, any of `Tasks.from_frame` or `from_file`.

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
    table = table_of(as_tasks(data, formula, options)).in_memory("prepare")
    if not table.schema.coding.is_one_block:
        raise InputError(
            f"prepare does not serve a formula with {' and '.join(table.schema.coding.options)}. "
            "Use taskgrove.fit with the method 'nuts'."
        )
    if not table.rows.labelled.all():
        warn("A model's arguments hold the labelled rows only. taskgrove.fit uses the others too.")
    if table.schema.target.extras.se:
        warn("Beside se, a model that is called directly still has its noise. Set that to 1e-6.")
    return stacked(table.design()).arguments()
