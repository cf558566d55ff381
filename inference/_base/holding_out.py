"""Rows set aside, for choices that the fit's own rows would flatter."""

import numpy as np

from taskgrove.datasets._tables.folds import random_ranks


def held_out_rows(task: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of about this share of each task's rows, which never takes a task's last row."""
    counts = np.bincount(task)
    # Rounded at random, so that small tasks together still give their share.
    wanted = np.minimum(np.floor(share * counts + rng.random(len(counts))), counts - 1)
    return random_ranks(task, rng) < wanted[task]
