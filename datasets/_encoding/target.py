"""The target column: continuous or binary, and which class is positive."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing, quoted, suggestion, warn
from taskgrove.datasets._columns import factorise, label, numbers, positions, rows_named

CONTINUOUS = "continuous"
BINARY = "binary"
# How each likelihood's target is read. That is needed before the models, and so JAX, are imported.
TARGET_KINDS = {"gaussian": CONTINUOUS, "logistic": BINARY}
_POSITIVE_WORDS = {"yes", "y", "true", "t", "positive", "pos", "+", "+1", "success", "pass", "on"}


@dataclass(frozen=True)
class Target:
    name: str
    likelihood: str
    classes: tuple[str, str] | None = None  # negative, then positive

    @classmethod
    def simulated(cls, likelihood: str) -> Self:
        """That of a table which is drawn from a model."""
        return cls("y", likelihood, ("0", "1") if TARGET_KINDS[likelihood] == BINARY else None)

    @property
    def is_binary(self) -> bool:
        return self.classes is not None

    @property
    def positive(self) -> str | None:
        return None if self.classes is None else self.classes[1]

    def __str__(self) -> str:
        kind = "continuous" if self.classes is None else f"positive class {quoted(self.positive)}"
        return f"target {quoted(self.name)}, {kind}"

    def encode(self, values: pd.Series) -> np.ndarray:
        if self.classes is None:
            return numbers(values)
        codes, labels = factorise(values)
        return positions(labels, self.classes)[codes].astype(float)


def check_likelihood(likelihood: object) -> None:
    if not isinstance(likelihood, str) or likelihood not in TARGET_KINDS:
        hint = suggestion(str(likelihood), TARGET_KINDS)
        raise InputError(f"There is no likelihood {likelihood!r}. {hint}")


def describe_target(
    values: pd.Series, likelihood: str | None, positive: object, counts: np.ndarray | None = None
) -> Target:
    """A target with two values is binary, unless `likelihood` says otherwise.

    `counts` are the rows of each value, where each is given once.
    """
    name = str(values.name)
    kind = None if likelihood is None else TARGET_KINDS[likelihood]
    many = types.is_numeric_dtype(values) and values.nunique() > 2
    labels = () if many else factorise(values)[1]
    if len(labels) == 1:
        raise InputError(
            f"The target {quoted(name)} is {quoted(labels[0])} in every row: nothing to learn."
        )
    if len(labels) == 2 and kind != CONTINUOUS:
        return Target(name, likelihood or "logistic", _classes(name, labels, positive))

    if kind == BINARY or positive is not None:
        if kind == CONTINUOUS:
            raise InputError("A positive class goes with the logistic likelihood only.")
        raise InputError(f"A binary target has two values, but {_census(values, counts)}.")
    if 2 < len(labels) <= 10 and pd.to_numeric(pd.Series(labels), errors="coerce").isna().all():
        raise InputError(f"A target holds numbers or two classes, but {_census(values, counts)}.")
    rows = np.sort(values.value_counts() if counts is None else counts)
    if likelihood is None and len(rows) <= 4 and rows[:-2].sum() < 0.02 * rows.sum():
        warn(
            "The target is taken to be continuous, though it is nearly binary: "
            f"{_census(values, counts)}. Correct the strays, or confirm with the likelihood "
            "'gaussian'."
        )
    return Target(name, likelihood or "gaussian")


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
