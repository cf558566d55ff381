"""A user's frame, checked once, at the door."""

from dataclasses import replace

import pandas as pd

from taskgrove._core import InputError, quoted, warn
from taskgrove.datasets._columns import (
    Extremes,
    is_plain_whole,
    numbers,
    outlier_warnings,
    places_of_usable,
    to_spell,
    usable_rows,
    warn_of_an_id,
    warn_of_lookalikes,
    warn_of_rounded_ids,
)
from taskgrove.datasets._encoding import (
    Grouping,
    Roles,
    Schema,
    check_groupings,
    check_shared_size,
    counted,
    describe_target,
    nothing_counts,
    shared_features,
    smooth_features,
)
from taskgrove.datasets._tables.outcomes import melted, on_mixed_units
from taskgrove.datasets._tables.table import LocalTable, Origin, encoded


def checked_table(frame: pd.DataFrame, roles: Roles, *, named: bool = True) -> LocalTable:
    """`named` says whether the user named the columns."""
    if roles.outcomes:
        frame, roles = melted(frame, roles)
    given = frame
    frame = whole = roles.columns_of(frame)
    if not len(frame):
        raise InputError("The table has no rows.")
    roles = roles.among(frame.columns)
    groupings = tuple(Grouping(name, ()) for name in roles.groupings)
    structure = replace(shared_features(roles), groupings=groupings)
    frame, labelled = usable_rows(frame, roles.missing)
    target = describe_target(
        frame.iloc[labelled, 1],
        roles.likelihood,
        roles.positive,
        extras=roles.extras,
        order=roles.order,
    )
    table = encoded(frame, replace(target, outcomes=roles.outcomes), named, structure)
    if not len(counted(table.rows.only_labelled())):
        raise nothing_counts(target)
    if roles.smooth:
        smooth = smooth_features(table.frame[labelled], table.schema.columns, roles)
        table = table.with_structure(smooth=smooth)
    _check_block(table)
    _warn_of_labels(frame, table.schema)

    extremes = {name: Extremes.of(numbers(frame[name][labelled])) for name in table.schema.amounts}
    doubts = outlier_warnings(extremes, table.labelled_count)
    doubts += on_mixed_units(table.rows.only_labelled(), table.schema)
    for message in doubts:
        warn(message)
    return replace(
        table, doubts=doubts, origin=Origin(given.copy(deep=False), places_of_usable(whole, frame))
    )


def _check_block(table: LocalTable) -> None:
    schema = table.schema
    groupings = schema.structure.groupings
    if table.rows.levels is not None:
        check_groupings(schema.task_column, table.rows.task, groupings, table.rows.levels)
    if schema.structure.options:
        check_shared_size(table.scaling.layout(schema).width, groupings, schema.task_column)
    has_noise = schema.target.is_continuous and not schema.target.tells_noise_from_tasks
    for each in groupings:
        if len(each.levels) == len(table) and has_noise:
            raise InputError(
                f"The grouping {quoted(each.name)} differs in every row, so its effects cannot be "
                "told from the noise. If it is an ID of rows, leave it out."
            )


def _warn_of_labels(frame: pd.DataFrame, schema: Schema) -> None:
    levels = {each.name: each.levels for each in schema.columns if each.levels is not None}
    levels |= {each.name: each.levels for each in schema.structure.groupings}
    for name, labels in {schema.task_column: schema.tasks, **levels}.items():
        if is_plain_whole(frame[name]):
            continue
        warn_of_lookalikes(name, labels)
        warn_of_rounded_ids(name, to_spell(pd.factorize(frame[name])[1]))
    for column in schema.columns:
        warn_of_an_id(frame[column.name], column)
