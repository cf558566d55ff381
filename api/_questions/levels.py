"""Each task's level at the average row, or at chosen values of some columns."""

from typing import Any

import numpy as np
import pandas as pd

from taskgrove._answers import ranked_tasks
from taskgrove._core import Float, InputError, quoted
from taskgrove._questions.averages import Averager
from taskgrove._questions.cells import cells_of, settings_of, typical_rows
from taskgrove._questions.inputs import columns_read, predictor_steps
from taskgrove._questions.inquiry import Inquiry
from taskgrove._questions.scales import Scale
from taskgrove.inference._base import Loadings, TermLoadings


def _average_row(inquiry: Inquiry, at: Any) -> Float[np.ndarray, " P"]:
    """Return the mean of the model's columns over the rows, with the user's columns set `at`."""
    record = inquiry.record
    scaling = record.scaling
    if isinstance(at, str) and at != "average":
        raise InputError(f"at is 'average', or a dict such as {{'age': 40}}, not {quoted(at)}.")
    settings = {} if isinstance(at, str) else settings_of(inquiry, at)
    if not settings:
        features = scaling.mixed(scaling.standard_columns(scaling.centre[None]))[0]
        return np.concatenate([features, *(term.mean_columns for term in scaling.smooths)])
    for name in settings.keys() - set(columns_read(predictor_steps(record.schema))):
        raise InputError(
            f"A task's level leaves the offset out, so leave {quoted(name)} out of at=."
        )
    cells = cells_of(inquiry, [], settings, typical_rows(inquiry))
    averager = Averager(inquiry, Scale(""))
    jet = averager.jets(cells)[0, 0]
    if np.isnan(averager.estimate(jet[None]).mean[0]):
        raise InputError(
            "The level at those values is not estimable, since it needs a combination of the "
            "features that no training row has."
        )
    return jet[1:] / scaling.target_unit


def task_levels(inquiry: Inquiry, at: Any, prob: float) -> pd.DataFrame:
    """Tabulate each task's predictor at one row, with its rank."""
    record = inquiry.record
    count = len(record.schema.tasks)
    x, z = np.split(_average_row(inquiry, at), [len(record.schema.weight_names)])
    on_terms = TermLoadings.of_matrix(np.tile(z, (count, 1))) if z.any() else None
    found = record.posterior.linear(
        Loadings(record.layout, np.arange(count), np.tile(x, (count, 1)), on_terms)
    )
    centres, units = record.scaling.outcome_scales(record.schema.tasks)
    comparable = record.scaling.user_predictors(found.mean)
    sds = units * record.scaling.target_unit * found.sd
    # What the curves add is the same in every task, and so changes no rank.
    draws = record.draws["weights"] @ x
    return ranked_tasks(record, centres + units * comparable, sds, comparable, draws, prob)
