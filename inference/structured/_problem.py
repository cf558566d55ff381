"""What every routine is given, and what it returns."""

from typing import Any, NamedTuple

import numpy as np


class Problem(NamedTuple):
    """A batch, and the rows of it that play each part. Rows with no structure play none."""

    batch: Any
    labelled: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    origins: np.ndarray | None  # for contrastive estimation: the positive behind each negative


class Solution(NamedTuple):
    weights: np.ndarray  # the last is the companion task's bias
    objective: np.ndarray  # at the start, and after each round
    draws: dict[str, np.ndarray]  # by "group/name", from NUTS
