"""A loaded fit's training rows, read again from a frame or a file as they were at first."""

import os
from typing import Any

from taskgrove._core import user_path
from taskgrove.datasets._columns import as_levels, respell
from taskgrove.datasets._encoding import Roles, Schema
from taskgrove.datasets._readers import FileOptions
from taskgrove.datasets._tables import Table, checked_table
from taskgrove.datasets._tasks import local_frame, table_at, table_by_formula


def _target_options(schema: Schema) -> dict[str, Any]:
    """Return the options under which a file's target is read as the fit's was."""
    target = schema.target
    columns = {role: step for role, step in schema.extra_steps.items() if step.kind == "column"}
    in_formula = "" if schema.formula is None else schema.formula.text
    options: dict[str, Any] = {role: step.words[0] for role, step in columns.items()}
    # A formula's own offset() and cbind() are read from its text.
    for role, call in (("offset", "offset("), ("trials", "cbind(")):
        if call in in_formula.replace(" ", ""):
            options.pop(role, None)
    if target.extras.sample_weight:
        options["relative_weights"] = target.relative_weights
    return options | {
        "likelihood": target.likelihood,
        "positive": target.positive,
        "order": target.ratings,
        "missing": "drop",
        "na": schema.codes,
    }


def read_again(schema: Schema, data: Any, how: FileOptions) -> Table:
    """Read a frame or a file as the table with this schema was read."""
    options = _target_options(schema)
    if schema.formula is not None:
        task = {"task": schema.task_column} if schema.has_tasks else {}
        return table_by_formula(schema.formula.text, data, how, options | task)
    outcomes = list(schema.target.outcomes)
    roles = Roles.of(
        outcomes or schema.target.name,
        None if outcomes else schema.task_column,
        [column.name for column in schema.columns],
        groupings=[each.name for each in schema.structure.groupings],
        smooth=schema.structure.smooth,
        **options,
    )
    levelled = [column.name for column in schema.columns if column.levels is not None]
    if isinstance(data, str | os.PathLike):
        return table_at(user_path(data), roles, levelled, how)
    return checked_table(as_levels(respell(local_frame(data), levelled), levelled), roles)
