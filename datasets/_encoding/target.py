"""The target column: what kind of thing it holds, and the columns that go with it."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove.datasets._columns import (
    factorise,
    label,
    numbers,
    parsed_numbers,
    positions,
    rows_named,
)
from taskgrove.datasets._encoding.extras import NO_EXTRAS, Extras, refuse_rows
from taskgrove.datasets._encoding.ratings import first_rank, ranks_of, ratings_of
from taskgrove.datasets._families import (
    BINARY,
    CONTINUOUS,
    COUNTS,
    FAMILIES,
    RATINGS,
    SUCCESSES,
    Family,
    TargetKind,
    family_named,
    not_counts,
)

FOR_COUNTS = "negative-binomial"  # unless another is named, since few counts are Poisson
_POSITIVE_WORDS = {"yes", "y", "true", "t", "positive", "pos", "+", "+1", "success", "pass", "on"}
_NEARLY_BINARY = 4  # different values
_FIRST_ROWS = 100  # which mostly show that there are more
_LARGEST_OFFSET = 50.0  # on the scale of a link
_SHARE_ROUNDING = 0.00501  # how far a share that is written to two places may be from the truth
_LOG = re.compile(r"(?<![a-z])(log(?!in|it|ist|.?odds)|ln(?![a-z]))", re.IGNORECASE)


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
    is_share: bool = field(default=False, compare=False)  # of the trials, in place of successes
    has_strays: bool = field(default=False, compare=False)  # beside two classes, as 9 among 0 and 1
    relative_weights: bool = False  # rather than repeats
    weight_unit: float = field(default=1.0, compare=False)  # the weight that counts as one row

    @classmethod
    def simulated(cls, likelihood: str, ratings: int, extras: Extras) -> Self:
        """That of a table which is drawn from a model."""
        kind = family_named(likelihood).target_kind
        levels = tuple(map(str, range(1, ratings + 1))) if kind == RATINGS else None
        return cls("y", likelihood, ("0", "1") if kind == BINARY else None, levels, extras)

    @property
    def family(self) -> Family:
        return family_named(self.likelihood)

    @property
    def kind(self) -> TargetKind:
        return self.family.target_kind

    @property
    def is_binary(self) -> bool:
        return self.classes is not None

    @property
    def is_continuous(self) -> bool:
        """Whether it is on the predictor's own scale, and so is standardised."""
        return self.family.has_identity_link

    @property
    def may_be_counts(self) -> bool:
        """Whether it is Gaussian only for want of another likelihood."""
        return self.kind == CONTINUOUS and not (self.is_chosen or self.extras.se or self.has_strays)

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
        kind = (
            self.kind.words if self.classes is None else f"positive class {quoted(self.positive)}"
        )
        kind += f" ({self.likelihood})" * (self.kind == COUNTS)
        extras = [f"{role} {quoted(column)}" for role, column in self.extras.columns.items()]
        return ", ".join([name, kind, *extras])

    def choosing(self, *sentences: str, **changes: Any) -> Self:
        """The same target with these changes, and the sentences that tell the user of them."""
        return replace(self, choices=(*self.choices, *sentences), **changes)

    def as_counts(self, reason: str) -> Self:
        """The same target under the default likelihood for counts. `reason` is a clause."""
        subject = "Each target" if self.outcomes else quoted(self.name)
        return self.choosing(
            f"{subject} is taken for counts, since {reason}. The likelihood is {FOR_COUNTS!r}, "
            "whose effects are on the log of the mean; likelihood= names another.",
            likelihood=FOR_COUNTS,
        )

    def as_shares(self) -> Self:
        """The same target, read as each row's successes over its trials."""
        return self.choosing(
            f"{quoted(self.name)} is taken for the share of the trials in "
            f"{quoted(self.extras.trials)} that succeeded. Predictions count successes.",
            is_share=True,
        )

    def weighted(self, relative: bool | None, are_whole: bool) -> Self:
        """Settle what the weights mean. `relative` is what the user said, if anything."""
        if relative is not None:
            return replace(self, relative_weights=bool(relative))
        meaning = "whole numbers, so each is taken for that many repeats of its row"
        if not are_whole:
            meaning = "not whole numbers, so they are taken as relative, and scaled to a mean of 1"
        return self.choosing(
            f"The weights in {quoted(self.extras.sample_weight)} are {meaning}; "
            f"relative_weights={are_whole} says otherwise.",
            relative_weights=not are_whole,
        )

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """The target of rows that have one, as numbers."""
        values = frame[self.name]
        if self.ratings is not None:
            return ranks_of(values, self.ratings)
        if self.classes is not None:
            codes, labels = factorise(values)
            return positions(labels, self.classes)[codes].astype(float)
        found = numbers(values)
        if self.is_share:
            return _successes(values, Extras(trials=self.extras.trials).encode(frame)["trials"])
        kind = self.kind
        if kind.excludes is not None and (strays := kind.excludes(found)).any():
            has_fractions = not_counts(np.abs(found[strays])).any()
            refuse_rows(values, strays, kind.rule, kind.remedy if has_fractions else "")
        return found.round() if self.family.is_discrete else found

    def encode_extras(self, frame: pd.DataFrame, y: np.ndarray) -> dict[str, Any]:
        """As fields of `Rows`."""
        extras = self.extras
        found = extras.encode(frame)
        if "sample_weight" in found:
            found["sample_weight"] = found["sample_weight"] / self.weight_unit
        if extras.trials is not None and (y > found["trials"]).any():
            rule = f"There cannot be more successes than the trials in {quoted(extras.trials)}"
            refuse_rows(frame[self.name], y > found["trials"], rule)
        if extras.offset is not None and not self.is_continuous:
            values = frame[extras.offset]
            rule = f"This likelihood's offset is in logs, and so within ±{_LARGEST_OFFSET:g}"
            remedy = "For the size that a count is out of, use exposure=." * (self.kind == COUNTS)
            refuse_rows(values, np.abs(numbers(values)) > _LARGEST_OFFSET, rule, remedy)
        return found


def _successes(shares: pd.Series, trials: np.ndarray) -> np.ndarray:
    """Multiply shares, which may have been rounded, by their trials."""
    exact = numbers(shares) * trials
    found = exact.round()
    rule = "A share of the trials comes to a whole number of successes"
    refuse_rows(shares, np.abs(exact - found) > _SHARE_ROUNDING * trials, rule, "Check the trials.")
    return found


def is_named_a_log(offset: str) -> bool:
    """Whether an offset is called something like `log(days)` or `log_days`."""
    return bool(_LOG.search(offset))


def likelihood_for(likelihood: str | None, options: list[str]) -> str | None:
    """Return the likelihood that was named, or that these options imply, if they go together."""
    if likelihood is not None:
        family_named(likelihood)
    for option in options:
        served = [name for name, each in FAMILIES.items() if each.target_kind.option == option]
        if not served:  # since it goes with all
            continue
        if likelihood is None:
            likelihood = FOR_COUNTS if option == COUNTS.option else served[0]
        if likelihood not in served:
            raise InputError(
                f"{option}= goes with the likelihood {' or '.join(map(repr, served))}, not "
                f"{likelihood!r}."
            )
    if likelihood is not None and family_named(likelihood).one_trial and "trials" not in options:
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
    categories: tuple[str, ...] = (),
) -> Target:
    """A target with two values is binary, unless `likelihood` or an option says otherwise.

    `counts` are the rows of each value, where each is given once. `categories` are in the
    column's own order, if it has one.
    """
    name = str(values.name)
    is_chosen = likelihood is not None
    likelihood = likelihood_for(likelihood, [*extras.columns, *["order"] * (order is not None)])
    kind = None if likelihood is None else family_named(likelihood).target_kind
    found = Target(name, likelihood or "gaussian", extras=extras, is_chosen=is_chosen)
    if kind == COUNTS and not is_chosen:
        found = found.as_counts("it has an exposure")
    is_varied = values.iloc[:_FIRST_ROWS].nunique() > _NEARLY_BINARY
    many = types.is_numeric_dtype(values) and (is_varied or values.nunique() > 2)
    labels = () if many else factorise(values)[1]
    is_relative = extras.trials or extras.exposure  # so that equal counts are unequal rates
    if len(labels) == 1 and not (is_relative and labels[0] != "0"):
        raise InputError(
            f"The target {quoted(name)} is {quoted(labels[0])} in every row: nothing to learn."
        )
    if len(labels) == 2 and kind in (None, BINARY):
        if kind is None and positive is None:
            _refuse_events_or_counts(name, labels, extras.offset)
        binary = replace(found, likelihood=likelihood or "logistic")
        return _with_classes(binary, labels, positive, categories)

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
            "The target is not taken for two classes, though it is nearly binary: "
            f"{_census(values, counts)}. Correct the strays, or confirm by naming a likelihood, "
            "such as 'gaussian' or 'poisson'."
        )
        # Rare counts run 0, 1, 2, with no gap.
        return replace(found, has_strays=parsed_numbers(values).max() >= len(rows))
    return found


def _census(values: pd.Series, counts: np.ndarray | None) -> str:
    codes, labels = factorise(values)
    rarest = int(np.bincount(codes, counts).argmin())
    return (
        f"{quoted(values.name)} has {len(labels):,} values: {listing(labels)}. "
        f"The rarest is {quoted(labels[rarest])}, in {rows_named(values, codes == rarest)}"
    )


def _refuse_events_or_counts(name: str, labels: tuple[str, ...], offset: str | None) -> None:
    if offset is not None and is_named_a_log(offset) and all(map(str.isdecimal, labels)):
        raise InputError(
            f"The target {quoted(name)} is only ever {' or '.join(labels)}, and its offset "
            f"{quoted(offset)} is a log. For a rate of events, name likelihood='poisson'. For the "
            "odds of two classes, name likelihood='logistic' (on the command line, --likelihood)."
        )


def _with_classes(
    target: Target, labels: tuple[str, ...], positive: object, categories: tuple[str, ...]
) -> Target:
    """Make a target binary, and choose which of its two labels is the positive class."""
    low, high = labels
    name = quoted(target.name)
    reason = None
    if positive is not None:
        chosen = label(positive)
        if chosen not in labels:
            raise InputError(
                f"The positive class {quoted(chosen)} is not a value of {name}, "
                f"which has {quoted(low)} and {quoted(high)}."
            )
    elif set(labels) <= set(categories):
        chosen, reason = max(labels, key=categories.index), "the second of its two categories"
    elif not (amounts := pd.to_numeric(pd.Series(labels), errors="coerce")).isna().any():
        chosen = labels[amounts.argmax()]
    elif len(words := [text for text in labels if text.casefold() in _POSITIVE_WORDS]) == 1:
        chosen = words[0]
    else:
        chosen, reason = high, "the later of its two labels"
        warn(
            f"The positive class of {name} is taken to be {quoted(high)}. Set `positive` to choose."
        )
    if reason is not None:
        target = target.choosing(
            f"The positive class of {name} is {quoted(chosen)}, {reason}; "
            "positive= names the other."
        )
    classes = (low, high) if chosen == high else (high, low)
    return replace(target, classes=classes)
