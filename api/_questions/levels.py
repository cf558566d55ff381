"""Each task's level at the average row, or at chosen values of some columns."""

from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted
from taskgrove._estimates import ranked_tasks
from taskgrove._questions.averages import Averager
from taskgrove._questions.cells import Settings, cells_of, settings_of, typical_rows
from taskgrove._questions.inputs import columns_read, predictor_steps
from taskgrove._questions.inquiry import Inquiry
from taskgrove._questions.scales import Scale
from taskgrove.inference._base import Loadings, TermLoadings

_MOST_ROWS = 5000  # over which the tasks' own curves are averaged


def _columns_at(inquiry: Inquiry, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Return the means over the rows of the model's dense columns and of its levels' columns."""
    record = inquiry.record
    scaling = record.scaling
    if not settings:  # where a task's own curve has a mean of zero
        features = scaling.mixed(scaling.standard_columns(scaling.centre[None]))[0]
        curves = [term.mean_columns for term in scaling.smooths if not term.is_by_task]
        return np.concatenate([features, *curves]), np.zeros(sum(record.layout.level_sizes))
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
    frame, weights = cells.rows.thinned(_MOST_ROWS)
    return jet[1:] / scaling.target_unit, weights @ inquiry.design(frame).block.level_columns


def _loadings(inquiry: Inquiry, at: Any) -> Loadings:
    """Describe each task's predictor at one row, with its own curves and no other level."""
    if isinstance(at, str) and at != "average":
        raise InputError(f"at is 'average', or a dict such as {{'age': 40}}, not {quoted(at)}.")
    record = inquiry.record
    layout = record.layout
    count = len(record.schema.tasks)
    dense, of_levels = _columns_at(inquiry, {} if isinstance(at, str) else settings_of(inquiry, at))
    x, z = np.split(np.tile(dense, (count, 1)), [len(record.schema.weight_names)], 1)
    # The tasks' own curves are the last groupings, whose levels are the tasks.
    own = layout.level_places()[len(record.schema.structure.groupings) :]
    places = np.hstack([np.zeros((count, 0), int), *own])
    values = np.tile(of_levels[len(of_levels) - places.shape[1] :], (count, 1))
    on_terms = TermLoadings(z, places, values) if layout.has_terms else None
    return Loadings(layout, np.arange(count), x, on_terms)


def task_levels(inquiry: Inquiry, at: Any, prob: float) -> pd.DataFrame:
    """Tabulate each task's predictor at one row, with its rank."""
    record = inquiry.record
    loadings = _loadings(inquiry, at)
    found = record.posterior.linear(loadings)
    centres, units = record.scaling.outcome_scales(record.schema.tasks)
    comparable = record.scaling.user_predictors(found.mean)
    sds = units * record.scaling.target_unit * found.sd
    draws = loadings.at(record.draws["weights"], record.draws.get("terms")).T
    return ranked_tasks(record, centres + units * comparable, sds, comparable, draws, prob)
