"""A user's frame, checked once, at the door."""

from dataclasses import replace

import numpy as np

from taskgrove._core import InputError, Int, quoted, warn
from taskgrove.datasets._columns import (
    AnyFrame,
    PlainFrame,
    declared_order,
    distinct_values,
    extremes_of,
    is_plain_whole,
    numbers,
    outlier_warnings,
    parsed_numbers,
    usable_rows,
    warn_of_an_id,
    warn_of_lookalikes,
    warn_of_rounded_ids,
)
from taskgrove.datasets._encoding import (
    Extras,
    Roles,
    Schema,
    Target,
    check_shared_size,
    counted,
    describe_target,
    nothing_counts,
    structure_of,
)
from taskgrove.datasets._families import not_counts
from taskgrove.datasets._tables.counts import reason_for_counts
from taskgrove.datasets._tables.nesting import on_nesting
from taskgrove.datasets._tables.outcomes import melted, on_mixed_units
from taskgrove.datasets._tables.parts import default_beside_zeros, with_parts_checked
from taskgrove.datasets._tables.table import LocalTable, Origin, encoded
from taskgrove.datasets._tables.trials import excess_scatter
from taskgrove.datasets._terms import check_groupings


def checked_table(given: AnyFrame, roles: Roles, *, named: bool = True) -> LocalTable:
    """Check a user's frame, which is then the table's `origin`, or the columns that a formula made.

    `named` says whether the user named the columns.
    """
    codes = roles.na.with_bare_na(given)
    if roles.outcomes:
        given, roles, codes = melted(given, roles, codes)
    frame = roles.columns_of(given)
    if not len(frame):
        raise InputError("The table has no rows.")
    roles = roles.among(frame.columns) if roles.features is None else roles
    codes.check_columns([*frame.columns, *roles.outcomes])
    # Several targets have been searched one by one.
    labels = [roles.task, *roles.groupings, *([roles.target] if roles.outcomes else [])]
    labels += roles.autoregression.own_columns(roles.task) if roles.autoregression else ()
    codes = codes.searched(frame, labels)
    frame = codes.masked(frame)
    frame, labelled, places = usable_rows(frame, roles.target, roles.missing, codes.explanation)
    known = frame.take(labelled)
    target = _target(known, roles).choosing(*codes.notes)
    if (in_time := roles.autoregression) is not None:
        in_time.check_target(target.likelihood, target.family.is_conjugate, target.extras.columns)
    table = encoded(frame, target, named, structure_of(roles), roles.features)
    if not len(counted(table.rows.only_labelled())):
        raise nothing_counts(target)
    table = table if in_time else _with_counts(table)
    task, levels = table.rows.task[:, None], table.rows.levels
    check_terms(table, task if levels is None else np.hstack([task, levels]), len(table))
    table = _with_scatter(table)
    schema = replace(table.schema, codes=codes.without_notes(), missing=roles.missing)
    _warn_of_labels(frame, schema)

    rows = table.rows.only_labelled()
    extremes = {name: extremes_of(known[name]) for name in schema.amounts}
    doubts = outlier_warnings(extremes, len(rows))
    doubts += on_mixed_units(rows, schema)
    doubts += on_nesting(rows, schema)
    for message in doubts:
        warn(message)
    origin = None if isinstance(given, PlainFrame) else Origin(given.copy(deep=False), places)
    return replace(table, schema=schema, doubts=doubts, origin=origin)


def _target(labelled: PlainFrame, roles: Roles) -> Target:
    """Decide what the target and its weights are, as far as their own columns say."""
    values = labelled[roles.target]
    extras = roles.extras
    beside, implied = "Beside its zeros", default_beside_zeros(values, roles)
    if roles.are_times and roles.likelihood is None and (parsed_numbers(values) >= 0).all():
        beside, implied = "As a time to an event", "weibull"
    target = describe_target(
        values,
        implied or roles.likelihood,
        roles.positive,
        extras=extras,
        order=roles.order,
        categories=declared_order(values),
        link=roles.link,
    )
    if implied is not None:
        target = target.choosing(
            f"{beside}, {quoted(target.name)} has the likelihood {implied!r}; likelihood= names "
            "another."
        )
    if extras.censored is not None:
        target = target.with_censored(Extras(censored=extras.censored).encode(labelled)["censored"])
    if extras.trials is not None:
        y = numbers(values)
        if 0 <= y.min() <= y.max() <= 1 and not_counts(y).any():
            target = target.as_shares()
    if extras.sample_weight is not None:
        are_whole = not not_counts(numbers(labelled[extras.sample_weight])).any()
        target = target.weighted(roles.relative_weights, are_whole)
    target = replace(target, outcomes=roles.outcomes) if roles.outcomes else target
    return with_parts_checked(target, labelled, roles)


def _with_counts(table: LocalTable) -> LocalTable:
    """Take the target for counts, if no likelihood was named and the rows say so."""
    target = table.schema.target
    reason = reason_for_counts(table.rows.only_labelled(), target)
    if reason is None:
        return table
    target = target.as_counts(reason)
    y = table.rows.y.round()
    y.flags.writeable = False
    target.encode_extras(table.columns, y)  # which refuses an offset that cannot be a log
    return replace(
        table, schema=replace(table.schema, target=target), rows=replace(table.rows, y=y)
    )


def _with_scatter(table: LocalTable) -> LocalTable:
    """Take trials for beta-binomial, if no likelihood or link was named and the rows say so."""
    target = table.schema.target
    if not target.may_scatter or (ratio := excess_scatter(table.design())) is None:
        return table
    return replace(table, schema=replace(table.schema, target=target.as_scattered(ratio)))


def check_terms(table: LocalTable, ties: Int[np.ndarray, "M 1+G"], rows: int) -> None:
    """Refuse terms that cannot be fitted. The table may be a sample of one with so many `rows`,
    whose `ties` hold each pair of a task and a level, or of two levels, that it has."""
    schema = table.schema
    groupings = schema.structure.groupings
    for term in schema.structure.smooths:
        term.check(table.frame.loc[table.rows.labelled, list(term.variables)])
    if schema.structure.autoregression is not None:
        schema.structure.autoregression.check(table.frame[table.rows.labelled], schema.task_column)
    if schema.target.ratings is not None and not schema.coding.fixed.has_constant:
        raise InputError(
            "The cut points of ratings stand for an intercept, so it cannot be left out. Take the "
            "0 or the -1 out of the formula's fixed part."
        )
    if groupings:
        check_groupings(schema.task_column, ties[:, 0], groupings, ties[:, 1:])
    if schema.structure.options:
        # The curves count at their usual size, which spares a pilot fit here.
        check_shared_size(schema.layout.dense_width, groupings, schema.task_column)
    has_noise = schema.target.is_continuous and not schema.target.tells_noise_from_tasks
    for each in groupings:
        if len(each.levels) == rows and has_noise:
            raise InputError(
                f"The grouping {quoted(each.name)} differs in every row, so its effects cannot be "
                "told from the noise. If it is an ID of rows, leave it out."
            )


def _warn_of_labels(frame: PlainFrame, schema: Schema) -> None:
    levels = {each.name: each.levels for each in schema.columns if each.levels is not None}
    levels |= {each.name: each.levels for each in schema.structure.groupings}
    for name, labels in {schema.task_column: schema.tasks, **levels}.items():
        if is_plain_whole(frame[name]):
            continue
        warn_of_lookalikes(name, labels)
        warn_of_rounded_ids(name, distinct_values(frame[name])[1])
    for column in schema.columns:
        warn_of_an_id(frame[column.name], column)
