"""The kinds of target, which say how a family's column is read. A family may define its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class TargetKind(NamedTuple):
    """Continuous targets are standardised, classes and ratings are read from their labels, and any
    other keeps its numbers."""

    words: str
    option: str | None = None  # that goes with this kind only, and chooses it if none is named
    excludes: Callable[[np.ndarray], np.ndarray] | None = None  # the numbers that it cannot hold
    rule: str = ""  # what it can hold, as a message begins
    remedy: str = ""  # where those that it cannot hold have fractions


def not_counts(values: np.ndarray) -> np.ndarray:
    """Mark what is negative, or is further from a whole number than rounding could put it."""
    return (values < 0) | (np.abs(values - values.round()) > 1e-9)


CONTINUOUS = TargetKind("continuous", "se")
HEAVY_TAILED = TargetKind("continuous with heavy tails")
BINARY = TargetKind("binary")
RATINGS = TargetKind("ordered ratings", "order")
COUNTS = TargetKind(
    "counts",
    "exposure",
    not_counts,
    "Counts are whole numbers from 0",
    "For a rate, give the count itself, with exposure=.",
)
SUCCESSES = TargetKind(
    "successes out of trials",
    "trials",
    not_counts,
    "Successes are whole numbers from 0",
    "A share of the trials lies from 0 to 1 in every row.",
)
