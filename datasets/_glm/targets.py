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
    remedy: Callable[[np.ndarray], str] = lambda strays: ""  # for those that it cannot hold


def not_counts(values: np.ndarray) -> np.ndarray:
    """Mark what is negative, or is further from a whole number than rounding could put it."""
    return (values < 0) | (np.abs(values - values.round()) > 1e-9)


def _for_fractions(remedy: str) -> Callable[[np.ndarray], str]:
    return lambda strays: remedy if not_counts(np.abs(strays)).any() else ""


def _for_amounts(strays: np.ndarray) -> str:
    if (strays < 0).any():
        return "For numbers of either sign, use the likelihood 'gaussian' or 'student-t'."
    return (
        "For amounts that may be zero, use the likelihood 'tweedie', or give the zeros a part of "
        "their own with hurdle_formula='~ 1'."
    )


def _for_proportions(strays: np.ndarray) -> str:
    if (strays < 0).any():
        return _for_amounts(strays)
    if (strays > 1).any():
        return "Divide a percentage by 100. For amounts with no top, use the likelihood 'gamma'."
    return (
        "For shares of some trials, name those with trials=, and use the likelihood "
        "'beta-binomial'. Zeros can have a part of their own, with hurdle_formula='~ 1'."
    )


CONTINUOUS = TargetKind("continuous", "se")
HEAVY_TAILED = TargetKind("continuous with heavy tails")
BINARY = TargetKind("binary")
RATINGS = TargetKind("ordered ratings", "order")
COUNTS = TargetKind(
    "counts",
    "exposure",
    not_counts,
    "Counts are whole numbers from 0",
    _for_fractions(
        "For a rate, give the count itself, with exposure=. For amounts, use the likelihood "
        "'gamma' or 'tweedie'."
    ),
)
SUCCESSES = TargetKind(
    "successes out of trials",
    "trials",
    not_counts,
    "Successes are whole numbers from 0",
    _for_fractions("A share of the trials lies from 0 to 1 in every row."),
)
POSITIVE = TargetKind(
    "positive amounts",
    None,
    lambda y: y <= 0,
    "Under the likelihood {likelihood}, amounts are above 0",
    _for_amounts,
)
AMOUNTS = TargetKind(
    "amounts from zero",
    None,
    lambda y: y < 0,
    "Under the likelihood {likelihood}, amounts are 0 or more",
    _for_amounts,
)
PROPORTIONS = TargetKind(
    "proportions",
    None,
    lambda y: (y <= 0) | (y >= 1),
    "Under the likelihood {likelihood}, proportions lie strictly between 0 and 1",
    _for_proportions,
)
