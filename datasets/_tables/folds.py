"""Dealing rows out at random, within their tasks or a task at a time."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from taskgrove.datasets._tasks.tasks import Tasks


def random_ranks(task: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's place, from 0, in a random order of its task's rows."""
    order, counts = np.lexsort((rng.random(len(task)), task)), np.bincount(task)
    return np.argsort(order) - (np.cumsum(counts) - counts)[task]


def folds_of_rows(data: "Tasks", count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, with each task spread evenly over the folds.

    An unlabelled row gets -1. So does a task's only labelled row: held out, it would leave a task
    that was never seen. Classes are not spread evenly: a task's training rate would then copy its
    held-out rate, which flatters separate fits.
    """
    task = data._task
    rows = np.lexsort((rng.random(len(task)), task))
    rows = rows[(data._labelled & (np.bincount(task, data._labelled)[task] > 1))[rows]]
    folds = np.full(len(task), -1)
    folds[rows] = np.arange(len(rows)) % count
    return folds


def folds_of_tasks(data: "Tasks", count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, which is -1 in a task with no labels."""
    folds, scored = np.full(len(data.tasks), -1), np.unique(data._task[data._labelled])
    folds[scored] = rng.permutation(len(scored)) % count
    return folds[data._task]


def part(data: "Tasks", rows: np.ndarray) -> "Tasks":
    """These rows, with the columns and levels of the whole, so that folds share compiled code."""
    result = copy.copy(data)
    present, result._task = np.unique(data._task[rows], return_inverse=True)
    result._schema = replace(data._schema, tasks=tuple(data.tasks[k] for k in present))
    result._frame, result._X, result._y = data._frame.iloc[rows], data._X[rows], data._y[rows]
    return result


def without_labels(data: "Tasks", rows: np.ndarray) -> "Tasks":
    """All the rows, with these unlabelled."""
    result, hidden = copy.copy(data), np.isin(np.arange(len(data)), rows)
    result._frame, result._y = data._frame.copy(), np.where(hidden, np.nan, data._y)
    result._frame.isetitem(1, data._frame.iloc[:, 1].astype(object).mask(hidden))
    return result
