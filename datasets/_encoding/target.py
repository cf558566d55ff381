"""The target column: what kind of thing it holds, and the columns that go with it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing, quoted, suggestion, warn
from taskgrove.datasets._columns import factorise, label, numbers, positions, rows_named
from taskgrove.datasets._encoding.extras import NO_EXTRAS, Extras, not_counts, refuse_rows
from taskgrove.datasets._encoding.ratings import first_rank, ranks_of, ratings_of

CONTINUOUS = "continuous"
HEAVY_TAILED = "continuous with heavy tails"
BINARY = "binary"
COUNTS = "counts"
SUCCESSES = "successes out of trials"
RATINGS = "ordered ratings"
# How each likelihood's target is read. That is needed before the models, and so JAX, are imported.
TARGET_KINDS = {
    "gaussian": CONTINUOUS,
    "logistic": BINARY,
    "poisson": COUNTS,
    "negative-binomial": COUNTS,
    "binomial": SUCCESSES,
    "student-t": HEAVY_TAILED,
    "ordinal": RATINGS,
}
# The options that go with one kind of target only. Without a likelihood, they choose its first.
_KINDS_OF_OPTIONS = {"trials": SUCCESSES, "exposure": COUNTS, "se": CONTINUOUS, "order": RATINGS}
_POSITIVE_WORDS = {"yes", "y", "true", "t", "positive", "pos", "+", "+1", "success", "pass", "on"}
_NEARLY_BINARY = 4  # different values
_FIRST_ROWS = 100  # which mostly show that there are more
_LARGEST_OFFSET = 50.0  # on the scale of a link


@dataclass(frozen=True)
class Target:
    name: str
    likelihood: str
    classes: tuple[str, str] | None = None  # negative, then positive
    ratings: tuple[str, ...] | None = None  # from the lowest
    extras: Extras = NO_EXTRAS
    outcomes: tuple[str, ...] = ()  # where several columns were made the tasks, in the user's order
    is_chosen: bool = field(default=True, compare=False)  # whether the user named the likelihood
    # What the table was taken to be where the user did not say, as whole sentences.
    choices: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def simulated(cls, likelihood: str, ratings: int, extras: Extras) -> Self:
        """That of a table which is drawn from a model."""
        kind = TARGET_KINDS[likelihood]
        levels = tuple(map(str, range(1, ratings + 1))) if kind == RATINGS else None
        return cls("y", likelihood, ("0", "1") if kind == BINARY else None, levels, extras)

    @property
    def kind(self) -> str:
        return TARGET_KINDS[self.likelihood]

    @property
    def is_binary(self) -> bool:
        return self.classes is not None

    @property
    def is_continuous(self) -> bool:
        return self.kind in (CONTINUOUS, HEAVY_TAILED)

    @property
    def tells_noise_from_tasks(self) -> bool:
        """Whether one row says how far a task differs, since its own scatter is known."""
        return self.kind in (COUNTS, SUCCESSES) or self.extras.se is not None

    @property
    def positive(self) -> str | None:
        return None if self.classes is None else self.classes[1]

    @property
    def first_rank(self) -> int:
        return 0 if self.ratings is None else first_rank(self.ratings)

    def __str__(self) -> str:
        name = (
            f"targets {listing(self.outcomes)}" if self.outcomes else f"target {quoted(self.name)}"
        )
        kind = self.kind if self.classes is None else f"positive class {quoted(self.positive)}"
        kind += f" ({self.likelihood})" * (self.kind == COUNTS)
        extras = [f"{role} {quoted(column)}" for role, column in self.extras.columns.items()]
        return ", ".join([name, kind, *extras])

    def encode(self, values: pd.Series) -> np.ndarray:
        if self.ratings is not None:
            return ranks_of(values, self.ratings)
        if self.classes is not None:
            codes, labels = factorise(values)
            return positions(labels, self.classes)[codes].astype(float)
        found = numbers(values)
        if self.is_continuous:
            return found
        rule, remedy = "Counts", "For a rate, give the count itself, with exposure=."
        if self.kind == SUCCESSES:
            rule, remedy = "Successes", "For a share, give the number of successes itself."
        is_fraction = (not_counts(np.abs(found))).any()
        refuse_rows(
            values,
            not_counts(found),
            f"{rule} are whole numbers from 0",
            remedy * bool(is_fraction),
        )
        return found.round()

    def encode_extras(self, frame: pd.DataFrame, y: np.ndarray) -> dict[str, Any]:
        """As fields of `Rows`."""
        extras = self.extras
        found = extras.encode(frame)
        if extras.trials is not None and (y > found["trials"]).any():
            rule = f"There cannot be more successes than the trials in {quoted(extras.trials)}"
            refuse_rows(frame[self.name], y > found["trials"], rule)
        if extras.offset is not None and not self.is_continuous:
            values = frame[extras.offset]
            rule = f"This likelihood's offset is in logs, and so within ±{_LARGEST_OFFSET:g}"
            remedy = "For the size that a count is out of, use exposure=." * (self.kind == COUNTS)
            refuse_rows(values, np.abs(numbers(values)) > _LARGEST_OFFSET, rule, remedy)
        return found


def check_likelihood(likelihood: object) -> None:
    if not isinstance(likelihood, str) or likelihood not in TARGET_KINDS:
        hint = suggestion(str(likelihood), TARGET_KINDS)
        raise InputError(f"There is no likelihood {likelihood!r}. {hint}")


def likelihood_for(likelihood: str | None, options: list[str]) -> str | None:
    """The one that was named, or else that these options imply. They must go together."""
    if likelihood is not None:
        check_likelihood(likelihood)
    for option in options:
        kind = _KINDS_OF_OPTIONS.get(option)
        served = [name for name, each in TARGET_KINDS.items() if kind in (each, None)]
        if likelihood is None and kind is not None:
            likelihood = served[0]
        if likelihood is not None and likelihood not in served:
            raise InputError(
                f"{option}= goes with the likelihood {' or '.join(map(repr, served))}, not "
                f"{likelihood!r}."
            )
    if likelihood is not None and TARGET_KINDS[likelihood] == SUCCESSES and "trials" not in options:
        raise InputError(
            f"The likelihood {likelihood!r} needs trials=, the column of how many trials each "
            "row's successes are out of. For one trial a row, use 'logistic'."
        )
    return likelihood


def describe_target(
    values: pd.Series,
    likelihood: str | None,
    positive: object,
    counts: np.ndarray | None = None,
    *,
    extras: Extras = NO_EXTRAS,
    order: tuple[str, ...] | None = None,
) -> Target:
    """A target with two values is binary, unless `likelihood` says otherwise.

    `counts` are the rows of each value, where each is given once.
    """
    name = str(values.name)
    kind = None if likelihood is None else TARGET_KINDS[likelihood]
    found = Target(name, likelihood or "gaussian", extras=extras, is_chosen=likelihood is not None)
    is_varied = values.iloc[:_FIRST_ROWS].nunique() > _NEARLY_BINARY
    many = types.is_numeric_dtype(values) and (is_varied or values.nunique() > 2)
    labels = () if many else factorise(values)[1]
    is_relative = extras.trials or extras.exposure  # so that equal counts are unequal rates
    if len(labels) == 1 and not (is_relative and labels[0] != "0"):
        raise InputError(
            f"The target {quoted(name)} is {quoted(labels[0])} in every row: nothing to learn."
        )
    if len(labels) == 2 and kind in (None, BINARY):
        classes = _classes(name, labels, positive)
        return replace(found, likelihood=likelihood or "logistic", classes=classes)

    if kind == BINARY or positive is not None:
        if kind not in (None, BINARY):
            raise InputError("A positive class goes with the logistic likelihood only.")
        raise InputError(f"A binary target has two values, but {_census(values, counts)}.")
    if kind == RATINGS:
        return replace(found, ratings=ratings_of(values, order))
    if 2 < len(labels) <= 10 and pd.to_numeric(pd.Series(labels), errors="coerce").isna().all():
        raise InputError(
            f"A target holds numbers or two classes, but {_census(values, counts)}. If these are "
            "ratings, use the likelihood 'ordinal', with their order=."
        )
    if likelihood is not None or is_varied:
        return found
    rows = np.sort(values.value_counts() if counts is None else counts)
    if len(rows) <= _NEARLY_BINARY and rows[:-2].sum() < 0.02 * rows.sum():
        warn(
            "The target is taken to be continuous, though it is nearly binary: "
            f"{_census(values, counts)}. Correct the strays, or confirm with the likelihood "
            "'gaussian'."
        )
    return found


def _census(values: pd.Series, counts: np.ndarray | None) -> str:
    codes, labels = factorise(values)
    rarest = int(np.bincount(codes, counts).argmin())
    return (
        f"{quoted(values.name)} has {len(labels):,} values: {listing(labels)}. "
        f"The rarest is {quoted(labels[rarest])}, in {rows_named(values, codes == rarest)}"
    )


def _classes(name: str, labels: tuple[str, ...], positive: object) -> tuple[str, str]:
    low, high = labels
    if positive is not None:
        chosen = label(positive)
        if chosen not in labels:
            raise InputError(
                f"The positive class {quoted(chosen)} is not a value of {quoted(name)}, "
                f"which has {quoted(low)} and {quoted(high)}."
            )
    elif not (amounts := pd.to_numeric(pd.Series(labels), errors="coerce")).isna().any():
        chosen = labels[amounts.argmax()]
    elif len(words := [text for text in labels if text.casefold() in _POSITIVE_WORDS]) == 1:
        chosen = words[0]
    else:
        chosen = high
        warn(
            f"The positive class of {quoted(name)} is taken to be {quoted(high)}. Set `positive` "
            "to choose."
        )
    return (low, high) if chosen == high else (high, low)
