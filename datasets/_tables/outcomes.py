"""Several outcomes of the same rows, each of which is a task."""

from dataclasses import replace

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._columns import Codes, find_gaps, gaps, label, numbers, respell, select
from taskgrove.datasets._encoding import Roles, Rows, Schema, rows_by_task
from taskgrove.datasets._families import CONTINUOUS

_LEAST_ROWS = 10
_OTHER_UNITS = 20.0  # a ratio of sds
_SAME_ROWS = 0.05  # sds, within which the features' means agree


def _free_name(name: str, frame: pd.DataFrame) -> str:
    while name.casefold() in [str(column).casefold() for column in frame.columns]:
        name += "_"
    return name


def melted(frame: pd.DataFrame, roles: Roles, codes: Codes) -> tuple[pd.DataFrame, Roles, Codes]:
    """A row for each outcome of each row; the roles in that frame; and the codes for missing, with
    any that the outcomes give away."""
    if roles.extras.se is not None:
        raise InputError("se= goes with one target, since each of several would have its own.")
    frame = respell(frame, roles.outcomes)
    outcomes = select(frame, roles.outcomes)
    codes = codes.searched(outcomes)
    outcomes = codes.masked(outcomes)
    used = set(roles.outcomes).intersection(roles.names)
    if used:
        raise InputError(f"Column {listing(used)} is used twice: it is one of the targets.")
    for name, values in outcomes.items():
        known = values[~gaps(values)]
        if known.nunique() < 2:
            raise InputError(f"The target {quoted(name)} never varies: nothing to learn.")
        if roles.missing == "error":
            _refuse_gaps(values, codes.explanation)
        if roles.likelihood is None and outcomes.nunique().max() > 2:
            numbers(known)  # so that an error names the user's column
    task, target = _free_name("target", frame), _free_name("value", frame)
    rest = frame.loc[:, [str(name) not in roles.outcomes for name in frame.columns]]
    long = pd.concat([rest] * outcomes.shape[1])
    long.insert(0, target, pd.concat([values for _, values in outcomes.items()]).array)
    long.insert(0, task, np.repeat(np.array(roles.outcomes, object), len(frame)))
    labels = tuple(map(label, roles.outcomes))
    return long, replace(roles, target=target, task=task, outcomes=labels), codes


def _refuse_gaps(values: pd.Series, explanation: str) -> None:
    incomplete, where = find_gaps(values.to_frame())
    if incomplete.any():
        raise InputError(
            f"{where} Fill them in, or use missing='drop' (on the command line, --missing drop), "
            f"which keeps those rows' other targets.{explanation}"
        )


def on_mixed_units(rows: Rows, schema: Schema) -> tuple[str, ...]:
    """A warning, where the tasks look like outcomes in different units that were melted by hand."""
    target = schema.target
    count = len(schema.tasks)
    if target.kind != CONTINUOUS or target.outcomes or len(rows) < _LEAST_ROWS * count:
        return ()
    sizes = np.maximum(np.bincount(rows.task, minlength=count), 1)
    with np.errstate(all="ignore"):
        centred = rows.y - (np.bincount(rows.task, rows.y, count) / sizes)[rows.task]
        sds = np.sqrt(np.bincount(rows.task, centred**2, count) / sizes)
        if sizes.min() < _LEAST_ROWS or not sds.max() > _OTHER_UNITS * sds.min() > 0:
            return ()
        means = np.array([rows.X[each].mean(0) for each in rows_by_task(rows.task, count)])
        if not means.size or (np.ptp(means, axis=0) > 2 * _SAME_ROWS * rows.X.std(0)).any():
            return ()
    least, most = (quoted(schema.tasks[k]) for k in (sds.argmin(), sds.argmax()))
    return (
        f"Column {quoted(target.name)} has an sd of {sds.min():.3g} in {least} and of "
        f"{sds.max():.3g} in {most}, on much the same rows. If the tasks are outcomes in different "
        "units, sharing will erase real effects. Give each a column of its own, and list those as "
        "target=[...] with no task=, which scales each by its own sd.",
    )
