"""A frame or a file, read as a fit's training rows were at first."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from taskgrove._core import user_path
from taskgrove.datasets._columns import as_levels, parsed_numbers, respell
from taskgrove.datasets._dask import frame_table, is_dask
from taskgrove.datasets._encoding import Roles, Schema, Search
from taskgrove.datasets._readers import FileOptions
from taskgrove.datasets._tables import LocalTable, Table
from taskgrove.datasets._tasks import (
    Tasks,
    local_frame,
    table_at,
    table_by_formula,
    table_in,
    table_of,
)


def _target_options(schema: Schema) -> dict[str, Any]:
    """Return the options under which a file's target is read as the fit's was."""
    target = schema.target
    columns = {role: step for role, step in schema.extra_steps.items() if step.kind == "column"}
    options: dict[str, Any] = {role: step.words[0] for role, step in columns.items()}
    if schema.formula is not None:  # whose own offset, trials and censoring are read from its text
        from taskgrove.datasets._grammar import parsed  # slow

        terms = parsed(schema.formula.text)
        own = {"offset": terms.offsets, "trials": terms.trials, "censored": terms.censoring}
        options = {role: name for role, name in options.items() if not own.get(role)}
    if target.extras.sample_weight:
        options["relative_weights"] = target.relative_weights
    # Rising numbers order themselves, and more rows may then bring another rating.
    is_rising = pd.Series(parsed_numbers(pd.Series(target.ratings))).is_monotonic_increasing
    return (
        options
        | schema.part_formulas
        | {
            "likelihood": target.likelihood,
            "positive": target.positive,
            "order": None if is_rising else target.ratings,
            "missing": schema.missing,
            "na": schema.codes,
        }
    )


def read_again(schema: Schema, data: Any, how: FileOptions) -> Table:
    """Read a frame or a file as the table with this schema was read. `Tasks` are as they are."""
    if isinstance(data, Tasks):
        return table_of(data)
    table = _read(schema, data, how)
    if not isinstance(table, LocalTable):
        return table
    # What was passed on as an option, the user may never have named. So the reasons are kept.
    old, new = schema.target, table.schema.target
    choices = tuple(dict.fromkeys([*old.choices, *new.choices]))
    target = replace(new, is_chosen=old.is_chosen, choices=choices)
    return replace(table, schema=replace(table.schema, target=target))


def _read(schema: Schema, data: Any, how: FileOptions) -> Table:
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
        smooth=schema.structure.smooth if schema.structure.search is Search.OFF else None,
        **options,
    )
    levelled = [column.name for column in schema.columns if column.levels is not None]
    if isinstance(data, str | os.PathLike):
        return table_at(user_path(data), roles, levelled, how)
    if is_dask(data):
        return frame_table(data, roles)
    return table_in(as_levels(respell(local_frame(data), levelled), levelled), roles)
