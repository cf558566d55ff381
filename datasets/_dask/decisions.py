"""From a survey to a schema and a scaling, by the rules and in the words of `Tasks.from_frame`."""

from dataclasses import replace

import numpy as np

from taskgrove._core import InputError, quoted
from taskgrove.datasets._columns import (
    MOST_BYTES,
    MOST_WEIGHTS,
    Column,
    describe,
    estimated_bytes,
    gap_sentence,
    judge_gaps,
    no_labels,
    numbers,
    positions,
    too_many_levels,
    too_wide,
    warn_of_distinct_levels,
    warn_of_lookalikes,
    warn_of_rounded_ids,
    warn_of_whole_numbers,
)
from taskgrove.datasets._dask.survey import NUMERIC, Contents, Survey
from taskgrove.datasets._dask.tallies import Moments, Tally
from taskgrove.datasets._encoding import (
    FOR_COUNTS,
    Roles,
    Scaling,
    Schema,
    Target,
    describe_target,
    with_target_scale,
)
from taskgrove.datasets._families import BINARY, COUNTS, SUCCESSES, family_named


def check_gaps(found: Survey, roles: Roles) -> None:
    """Refuse a table with no usable rows, and refuse or report those with gaps."""
    target = roles.target
    if not found.rows:
        raise InputError("The table has no rows.")
    if found.gaps:
        where = gap_sentence({k: str(found.gaps[k]) for k in roles.names if k in found.gaps})
        only_target = found.gaps.keys() == {target}
        incomplete = found.rows - found.kept
        judge_gaps(roles.missing, incomplete, found.rows, where, only_target, roles.na.explanation)
    if target not in found.columns:
        raise no_labels(target)


def schema_of(found: Survey, roles: Roles) -> Schema:
    task, target, features = roles.task, roles.target, roles.features or ()
    check_gaps(found, roles)
    for name in (task, target, *roles.groupings):
        _refuse_two_spellings(name, found.columns[name])
    kind = _target(found.columns[target], roles).choosing(*roles.na.notes)
    if roles.extras.sample_weight is not None:
        kind = _weighted(kind, found.columns[roles.extras.sample_weight], roles.relative_weights)
    columns = tuple(_column(name, found.columns[name]) for name in features)
    _check_size(task, found.columns[task].tally, columns)

    codes = replace(roles.na, notes=())
    schema = Schema(
        kind,
        task,
        found.columns[task].tally.labels,
        columns,
        named=True,
        codes=codes,
        missing=roles.missing,
    )
    levelled = [column.name for column in columns if column.levels is not None]
    for name in dict.fromkeys([task, *levelled, *roles.groupings]):
        tally = found.columns[name].tally
        warn_of_lookalikes(name, tally.labels)
        warn_of_rounded_ids(name, (entry.value for entry in tally.entries.values()))
    for column in columns:
        _warn_of_an_id(column, found.columns[column.name], found.kept)
    return schema


def _refuse_two_spellings(name: str, column: Contents) -> None:
    if column.kinds.keys() >= NUMERIC:
        raise InputError(
            f"Column {quoted(name)} holds booleans in {column.kinds['boolean']}, and numbers in "
            f"{column.kinds['number']}. Give it one type, with astype."
        )


def _target(column: Contents, roles: Roles) -> Target:
    name = roles.target
    tally = column.tally
    if roles.likelihood is None:
        binary = roles.positive is not None
    else:
        binary = family_named(roles.likelihood).target_kind == BINARY
    if binary and not tally.complete:
        raise InputError(
            f"A binary target has two values, but {quoted(name)} has over {tally.most}."
        )
    target = describe_target(
        tally.series(name),
        roles.likelihood,
        roles.positive,
        tally.counts,
        extras=roles.extras,
        categories=column.categories,
        link=roles.link,
    )
    if target.categories is not None:
        raise InputError(
            f"The target {quoted(name)} holds {len(target.categories)} classes, and the likelihood "
            "'categorical' needs the rows in memory. Compute the frame, or a sample of it, first."
        )
    if not target.is_binary:
        numbers(column.strays.series(name))
    _refuse_unnamed_counts(target, column)
    y = column.labelled
    is_share = target.kind == SUCCESSES and not column.whole and 0 <= y.low <= y.high <= 1
    return target.as_shares() if is_share else target


def _refuse_unnamed_counts(target: Target, column: Contents) -> None:
    """Ask for a likelihood wherever rows in memory might get one that Dask does not serve."""
    y = column.labelled
    is_like_counts = column.whole and y.low >= 0 and (y.sd > y.mean or target.extras.offset)
    if (target.kind == COUNTS and not target.is_chosen) or (
        target.may_be_counts and is_like_counts
    ):
        raise InputError(
            f"The target {quoted(target.name)} looks like counts. Their default likelihood, "
            f"{FOR_COUNTS!r}, needs the rows in memory, and this table's stay on Dask. Name "
            "likelihood='poisson', or likelihood='gaussian' if they are no counts (on the command "
            "line, --likelihood). Or use a sample that fits in memory."
        )


def _weighted(target: Target, weights: Contents, relative: bool | None) -> Target:
    target = target.weighted(relative, weights.whole)
    moments = weights.labelled
    counting = moments.rows - weights.extremes.counts.get(0.0, 0)
    if not (target.relative_weights and moments.mean > 0):
        return target
    return replace(target, weight_unit=moments.mean * moments.rows / counting)


def _column(name: str, column: Contents) -> Column:
    tally = column.tally
    strays = column.strays
    if column.kinds.keys() != {"category"}:
        if column.kinds.keys() <= NUMERIC or not (strays.entries or column.whole):
            return Column(name)
        seen = tally._replace(entries=tally.entries | strays.entries | tally.entries)
        if describe(seen.series(name), seen.counts).levels is None:
            return Column(name)
    if not tally.complete:
        raise _too_large(too_many_levels(name, f"over {tally.most:,}"))
    rows = np.array([tally.entries[level].rows for level in tally.labels])
    first = next((place for place in positions(column.order, tally.labels) if place >= 0), 0)
    return Column(name, tally.labels, tuple((rows / rows.sum()).tolist()), int(first))


def _too_large(cause: str) -> InputError:
    return InputError(
        f"This table is too large, however few its rows: the limits are {MOST_WEIGHTS:,} weights, "
        f"and {MOST_BYTES / 1e9:.0f} GB for the tasks' matrices. {cause}"
    )


def _check_size(task_column: str, tasks: Tally, columns: tuple[Column, ...]) -> None:
    count = len(tasks.entries)
    weights = 1 + sum(column.width for column in columns)
    fits = weights <= MOST_WEIGHTS and estimated_bytes(0, count, weights) <= MOST_BYTES
    if fits and tasks.complete:
        return
    widest = too_wide({column.name: column.width for column in columns}, weights)
    if widest:
        raise _too_large(widest)
    many = f"{count:,}" if tasks.complete else f"over {count:,}"
    raise _too_large(
        f"It has {many} tasks of {weights:,} weights. Check "
        f"that the task column {quoted(task_column)} is not an ID of rows, or use fewer features."
    )


def _warn_of_an_id(column: Column, contents: Contents, rows: int) -> None:
    if column.levels is not None:
        warn_of_distinct_levels(column, rows)
    elif contents.whole:
        tally = contents.tally
        span = contents.numbers.high - contents.numbers.low
        # Past the tally's limit, a column in which no repeat was seen is taken to have none.
        count = len(tally.entries) if tally.complete or tally.repeats else rows
        warn_of_whole_numbers(
            column.name, count, rows, span, None if tally.complete else tally.most
        )


def feature_moments(found: Survey, schema: Schema) -> list[Moments]:
    """Of each encoded feature, over the rows that have a target."""
    moments = []
    for column in schema.columns:
        contents = found.columns[column.name]
        if column.levels is None:
            moments.append(contents.labelled)
            continue
        counts = [contents.tally.entries[level].labelled for level in column.levels]
        total = sum(counts)
        for count in counts:
            ones = Moments(count, 1, 0, 1, 1)
            zeros = Moments(total - count, 0, 0, 0, 0)
            moments.append(zeros.merge(ones))
    return moments


def scaling_from(features: list[Moments], of_target: dict[str, Moments]) -> Scaling:
    """`of_target` are those of its `target_columns`."""
    pairs = np.array([each.centre_and_unit() for each in features], float)
    centre, unit = pairs.reshape(-1, 2).T
    scales = {name: each.centre_and_unit() for name, each in of_target.items()}
    return with_target_scale(Scaling(centre, unit, 0.0, 1.0), scales)
