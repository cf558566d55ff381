"""Dealing rows out at random, within their tasks or a task at a time."""

from numbers import Real

import numpy as np

from taskgrove._core import InputError, whole_number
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
