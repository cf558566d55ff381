"""A user's frame, checked once, at the door."""

from dataclasses import replace

import pandas as pd

from taskgrove._core import InputError, warn
from taskgrove.datasets._encoding import (
    Extremes,
    Roles,
    Schema,
    describe_target,
    numbers,
    outlier_warnings,
    to_spell,
    usable_rows,
    warn_of_an_id,
    warn_of_lookalikes,
    warn_of_rounded_ids,
)
from taskgrove.datasets._tables.table import LocalTable, encoded


def checked_table(frame: pd.DataFrame, roles: Roles, *, named: bool = True) -> LocalTable:
    """`named` says whether the user named the columns."""
    frame = roles.columns_of(frame)
    if not len(frame):
        raise InputError("The table has no rows.")
    frame, labelled = usable_rows(frame, roles.missing)
    target = describe_target(frame.iloc[labelled, 1], roles.likelihood, roles.positive)
    table = encoded(frame, target, named)
    _warn_of_labels(frame, table.schema)

    extremes = {name: Extremes.of(numbers(frame[name][labelled])) for name in table.schema.amounts}
    doubts = outlier_warnings(extremes, table.labelled_count)
    for message in doubts:
        warn(message)
    return replace(table, doubts=doubts)


def _warn_of_labels(frame: pd.DataFrame, schema: Schema) -> None:
    levels = {each.name: each.levels for each in schema.columns if each.levels is not None}
    for name, labels in {schema.task_column: schema.tasks, **levels}.items():
        warn_of_lookalikes(name, labels)
        warn_of_rounded_ids(name, to_spell(pd.factorize(frame[name])[1]))
    for column in schema.columns:
        warn_of_an_id(frame[column.name], column)
