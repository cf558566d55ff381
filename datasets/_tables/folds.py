"""Dealing rows out at random, within their tasks or a task at a time."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted, whole_number
from taskgrove.datasets._columns import gaps, parsed_numbers, rows_named, select, vector
from taskgrove.datasets._tables.table import LocalTable


def random_ranks(task: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's place, from 0, in a random order of its task's rows."""
    order = np.lexsort((rng.random(len(task)), task))
    counts = np.bincount(task)
    return np.argsort(order) - (np.cumsum(counts) - counts)[task]


def folds_of_rows(table: LocalTable, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, with each task spread evenly over the folds.

    An unlabelled row gets -1. So does a task's only labelled row: held out, it would leave a task
    that was never seen. Classes are not spread evenly: a task's training rate would then copy its
    held-out rate, which flatters separate fits.
    """
    task = table.rows.task
    rows = np.lexsort((rng.random(len(task)), task))
    rows = rows[(table.rows.labelled & (np.bincount(task, table.rows.labelled)[task] > 1))[rows]]
    folds = np.full(len(task), -1)
    folds[rows] = np.arange(len(rows)) % count
    return folds


def folds_of_tasks(table: LocalTable, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, which is -1 in a task with no labels."""
    folds = np.full(len(table.schema.tasks), -1)
    scored = np.unique(table.rows.task[table.rows.labelled])
    folds[scored] = rng.permutation(len(scored)) % count
    return folds[table.rows.task]


def _moments(values: pd.Series) -> np.ndarray:
    """Each row's place among the different times, in order."""
    name = quoted(values.name)
    empty = gaps(values)
    if empty.any():
        raise InputError(f"The time {name} is missing in {rows_named(values, empty)}.")
    is_ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered
    if not (
        is_ordered or values.dtype.kind in "iufbMm" or isinstance(values.dtype, pd.PeriodDtype)
    ):
        amounts = pd.Series(parsed_numbers(values))
        dates = pd.to_datetime(values.astype(str), format="ISO8601", errors="coerce", utc=True)
        if amounts.isna().any() and dates.isna().any():
            raise InputError(
                f"The time {name} has no certain order, with values such as "
                f"{listing(values[dates.isna()].unique(), 3)}. Give numbers, dates, or text such "
                "as 2024-03-31."
            )
        values = dates if amounts.isna().any() else amounts
    return pd.factorize(values, sort=True)[0]


def folds_of_time(table: LocalTable, time: Any, count: int) -> np.ndarray:
    """Each row's period, among those that the later half of the times is cut into, or else -1.

    `time` is a column's name, or a value for each row.
    """
    if not np.isscalar(time):
        values = vector(time, "time", table.frame).rename("time")
    elif table.origin is None:
        values = select(table.frame, [time]).iloc[:, 0]
    else:
        values = table.origin.columns([str(time)]).iloc[:, 0]
    moments = _moments(values)
    scored = np.unique(moments[table.rows.labelled])
    if len(scored) < 2:
        raise InputError(
            f"The time {quoted(values.name)} never changes, so there is no next period."
        )
    later = scored[-(len(scored) // 2) :]
    starts = [period[0] for period in np.array_split(later, min(count, len(later)))]
    return np.searchsorted(starts, moments, side="right") - 1


def split_within_tasks(table: LocalTable, train: float, seed: int) -> tuple[LocalTable, LocalTable]:
    """As `Tasks.split` describes."""
    labelled = table.rows.labelled
    task = table.rows.task[labelled]
    counts = np.bincount(task)
    if isinstance(train, Real) and 0 < train < 1:
        kept = np.maximum(np.round(train * counts), 1)
    else:
        kept = np.full(len(counts), whole_number(train, "train, if not a share,", 1))
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    chosen = ~labelled
    chosen[labelled] = random_ranks(task, rng) < kept[task]
    if chosen.all():
        raise InputError(f"train={train} leaves no row to hold out.")
    whole = table.seen_from(chosen)
    return whole.take(chosen), whole.take(~chosen)


def held_out_rows(task: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of about this share of each task's rows, which never takes a task's last row."""
    counts = np.bincount(task)
    # Rounded at random, so that small tasks together still give their share.
    wanted = np.minimum(np.floor(share * counts + rng.random(len(counts))), counts - 1)
    return random_ranks(task, rng) < wanted[task]
