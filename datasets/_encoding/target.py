"""The target column: what kind of thing it holds, and the columns that go with it."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove.datasets._columns import (
    AnyFrame,
    AnySeries,
    PlainSeries,
    distinct_values,
    factorise,
    label,
    numbers,
    parsed_numbers,
    positions,
    rows_named,
)
from taskgrove.datasets._encoding.categories import (
    are_words,
    categories_of,
    class_codes,
    may_be_slips,
)
from taskgrove.datasets._encoding.extras import NO_EXTRAS, Extras, refuse_rows
from taskgrove.datasets._encoding.ratings import first_rank, ranks_of, ratings_of
from taskgrove.datasets._families import (
    BINARY,
    CONTINUOUS,
    COUNTS,
    FAMILIES,
    POSITIVE,
    RATINGS,
    SUCCESSES,
    Family,
    Log,
    TargetKind,
    family_named,
    name_and_link,
    with_censoring,
    with_link,
)
from taskgrove.datasets._joint import CLASS, CLASSES, HURDLE, OPTIONS, ZERO, with_parts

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
    likelihood: str  # with any other link than its usual one, as in "logistic(probit)"
    classes: tuple[str, str] | None = None  # negative, then positive
    ratings: tuple[str, ...] | None = None  # from the lowest
    extras: Extras = NO_EXTRAS
    outcomes: tuple[str, ...] = ()  # where several columns were made the tasks, in the user's order
    is_chosen: bool = field(default=True, compare=False)  # whether the user named the likelihood
    # What the table was taken to be where the user did not say, as whole sentences.
    choices: tuple[str, ...] = field(default=(), compare=False)
    is_share: bool = field(default=False, compare=False)  # of the trials, in place of successes
    has_strays: bool = field(default=False, compare=False)  # beside two classes, as 9 among 0 and 1
    is_censored: bool = field(default=False, compare=False)  # whether any training row is
    relative_weights: bool = False  # rather than repeats
    weight_unit: float = field(default=1.0, compare=False)  # the weight that counts as one row
    categories: tuple[str, ...] | None = None  # three classes or more, which have no order
    others: tuple[str, ...] = ()  # the kind of each further formula, such as "zero"
    is_dispersion: bool = False  # whether it only names what a dispersion's predictor is the log of

    @classmethod
    def simulated(cls, likelihood: str, ratings: int, extras: Extras) -> Self:
        """That of a table which is drawn from a model."""
        kind = family_named(likelihood).target_kind
        levels = tuple(map(str, range(1, ratings + 1))) if kind == RATINGS else None
        return cls("y", likelihood, ("0", "1") if kind == BINARY else None, levels, extras)

    @property
    def family(self) -> Family:
        family = family_named(self.likelihood)
        if self.is_dispersion:
            return family.given(link=Log(f"log {self.name}"))
        return with_parts(with_censoring(family) if self.is_censored else family, self.others)

    @property
    def parts(self) -> tuple[str, ...]:
        """The kind of each predictor that a row has besides its first."""
        return self.others if self.categories is None else (CLASS,) * (len(self.categories) - 1)

    @property
    def labels(self) -> tuple[str, ...] | None:
        """Its classes or its ratings, in order, if it has those."""
        return self.ratings or self.classes or self.categories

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
        is_settled = self.is_chosen or self.extras.se or self.extras.censored or self.has_strays
        return self.kind == CONTINUOUS and not is_settled

    @property
    def may_scatter(self) -> bool:
        """Whether it is binomial only for want of another likelihood or link."""
        return self.likelihood == "binomial" and not (self.is_chosen or self.others)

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
        if self.kind in (COUNTS, POSITIVE) or self.likelihood != _first_for(self.kind):
            kind += f" ({self.likelihood})"
        extras = [f"{role} {quoted(column)}" for role, column in self.extras.columns.items()]
        return ", ".join([name, kind, *extras, *(f"a {OPTIONS[x]}" for x in self.others)])

    def choosing(self, *sentences: str, **changes: Any) -> Self:
        """The same target with these changes, and the sentences that tell the user of them."""
        if not (sentences or changes):
            return self
        return replace(self, choices=(*self.choices, *sentences), **changes)

    def as_counts(self, reason: str) -> Self:
        """The same target under the default likelihood for counts. `reason` is a clause."""
        subject = "Each target" if self.outcomes else quoted(self.name)
        return self.choosing(
            f"{subject} is taken for counts, since {reason}. The likelihood is {FOR_COUNTS!r}, "
            "whose effects are on the log of the mean; likelihood= names another.",
            likelihood=FOR_COUNTS,
        )

    def as_scattered(self, ratio: float) -> Self:
        """The same trials as beta-binomial, for having this many times a binomial's variance."""
        subject = "The targets vary" if self.outcomes else f"{quoted(self.name)} varies"
        return self.choosing(
            f"{subject} {ratio:.1f} times as much as independent trials would. So the likelihood "
            "is 'beta-binomial', under which each row has a chance of its own; likelihood= names "
            "another.",
            likelihood="beta-binomial",
        )

    def as_shares(self) -> Self:
        """The same target, read as each row's successes over its trials."""
        return self.choosing(
            f"{quoted(self.name)} is taken for the share of the trials in "
            f"{quoted(self.extras.trials)} that succeeded. Predictions count successes.",
            is_share=True,
        )

    def with_censored(self, sides: np.ndarray) -> Self:
        """Say how many rows are censored, given the side on which each one's true value lies."""
        column = quoted(self.extras.censored)
        counts = {"right": int((sides > 0).sum()), "left": int((sides < 0).sum())}
        if len(sides) in counts.values():
            raise InputError(
                f"{column} marks every row as censored on the same side, so nothing bounds "
                f"{quoted(self.name)} on the other: nothing to learn."
            )
        parts = [f"{count:,} as {side}-censored" for side, count in counts.items() if count]
        marked = " and ".join(parts) or "none as censored"
        return self.choosing(
            f"Of {len(sides):,} rows, {column} marks {marked}. Predictions are of the true value.",
            is_censored=bool(parts),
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

    def encode(self, frame: AnyFrame) -> np.ndarray:
        """The target of rows that have one, as numbers."""
        values = frame[self.name]
        if self.ratings is not None:
            return ranks_of(values, self.ratings)
        if self.categories is not None:
            return class_codes(values, self.categories)
        if self.classes is not None:
            codes, labels = factorise(values)
            return positions(labels, self.classes)[codes].astype(float)
        found = numbers(values)
        if self.is_share:
            return _successes(values, Extras(trials=self.extras.trials).encode(frame)["trials"])
        kind = self.kind
        is_own = found != 0 if ZERO in self.others or HURDLE in self.others else True
        if kind.excludes is not None and (strays := kind.excludes(found) & is_own).any():
            rule = kind.rule.format(likelihood=repr(self.family.name))
            refuse_rows(values, strays, rule, kind.remedy(found[strays]))
        return found.round() if self.family.is_discrete else found

    def encode_extras(self, frame: AnyFrame, y: np.ndarray) -> dict[str, Any]:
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


def _successes(shares: AnySeries, trials: np.ndarray) -> np.ndarray:
    """Multiply shares, which may have been rounded, by their trials."""
    exact = numbers(shares) * trials
    found = exact.round()
    rule = "A share of the trials comes to a whole number of successes"
    refuse_rows(shares, np.abs(exact - found) > _SHARE_ROUNDING * trials, rule, "Check the trials.")
    return found


def is_named_a_log(offset: str) -> bool:
    """Whether an offset is called something like `log(days)` or `log_days`."""
    return bool(_LOG.search(offset))


def _first_for(kind: TargetKind) -> str | None:
    return next((name for name, each in FAMILIES.items() if each.target_kind == kind), None)


def likelihood_for(likelihood: str | None, options: list[str]) -> str | None:
    """Return the name of the likelihood that was given, or that these options imply, if they go
    together. It is without any link."""
    if likelihood is not None:
        likelihood = name_and_link(likelihood)[0]
    if "censored" in options:
        with_censoring(FAMILIES[likelihood or "gaussian"])  # which refuses those without a density
        for option in options:
            if option not in ("censored", "offset", "sample_weight"):
                raise InputError(
                    f"Censoring does not go with {option}=. It takes offset= and sample_weight=."
                )
        return likelihood or "gaussian"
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
    return likelihood


def _linked(target: Target, likelihood: str | None, link: str | None) -> Target:
    """Give a target the link that was named: by `link`, or within the `likelihood`'s spelling."""
    spelled = None if likelihood is None else name_and_link(likelihood)[1]
    if None not in (spelled, link) and spelled != link:
        raise InputError(f"The likelihood {likelihood!r} names its link, so leave link= out.")
    link = link if spelled is None else spelled
    family = family_named(target.likelihood)
    if link is None:
        if str(likelihood).startswith("Gamma"):
            return target.choosing("The link is the log, where R's Gamma would take the inverse.")
        return target
    subject = f"The target {quoted(target.name)} has the likelihood {family.name!r}, which"
    return replace(
        target,
        likelihood=with_link(family, link, subject).spelling,
        is_chosen=target.is_chosen
        or family.has_identity_link,  # so that counts do not change the link
    )


def describe_target(
    values: AnySeries,
    likelihood: str | None,
    positive: object,
    counts: np.ndarray | None = None,
    *,
    extras: Extras = NO_EXTRAS,
    order: tuple[str, ...] | None = None,
    categories: tuple[str, ...] = (),
    link: str | None = None,
) -> Target:
    """A target with two values is binary, unless `likelihood` or an option says otherwise.

    `counts` are the rows of each value, where each is given once. `categories` are in the
    column's own order, if it has one.
    """
    found = _unlinked(
        PlainSeries.of(values), likelihood, positive, counts, extras, order, categories
    )
    return _linked(found, likelihood, link)


def _has_more_than(values: PlainSeries, count: int) -> bool:
    """Say whether a column with no gaps has over so many different values."""
    is_known = values.is_numeric and len(set(values.array[:_FIRST_ROWS].tolist())) > count
    return is_known or len(distinct_values(values)[1]) > count


def _unlinked(
    values: PlainSeries,
    likelihood: str | None,
    positive: object,
    counts: np.ndarray | None,
    extras: Extras,
    order: tuple[str, ...] | None,
    categories: tuple[str, ...],
) -> Target:
    name = str(values.name)
    is_chosen = likelihood is not None
    likelihood = likelihood_for(likelihood, [*extras.columns, *["order"] * (order is not None)])
    likelihood = _without_trials(values, likelihood) if extras.trials is None else likelihood
    kind = None if likelihood is None else family_named(likelihood).target_kind
    found = Target(name, likelihood or "gaussian", extras=extras, is_chosen=is_chosen)
    if kind == COUNTS and not is_chosen:
        found = found.as_counts("it has an exposure")
    is_varied = _has_more_than(values, _NEARLY_BINARY)
    many = values.is_numeric and (is_varied or _has_more_than(values, 2))
    labels = () if many and kind != CLASSES else factorise(values)[1]
    if kind == CLASSES and len(labels) == 2:  # which are the same model
        likelihood, kind = "logistic", BINARY
        positive = categories_of(values, categories)[1] if positive is None else positive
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
    if kind == CLASSES:
        return replace(found, categories=categories_of(values, categories))
    if len(labels) > 2 and values.dtype.kind not in "mM" and are_words(labels):
        return _with_categories(found, values, counts, categories, is_free=kind is None)
    if likelihood is not None or is_varied:
        return found
    rows = np.sort(values.to_pandas().value_counts() if counts is None else counts)
    if len(rows) <= _NEARLY_BINARY and rows[:-2].sum() < 0.02 * rows.sum():
        warn(
            "The target is not taken for two classes, though it is nearly binary: "
            f"{_census(values, counts)}. Correct the strays, or confirm by naming a likelihood, "
            "such as 'gaussian' or 'poisson'."
        )
        # Rare counts run 0, 1, 2, with no gap.
        return replace(found, has_strays=parsed_numbers(values).max() >= len(rows))
    return found


def _with_categories(
    target: Target,
    values: AnySeries,
    counts: np.ndarray | None,
    declared: tuple[str, ...],
    *,
    is_free: bool,
) -> Target:
    """Take a target of words for classes, unless an option says otherwise or one is a slip."""
    categories = categories_of(values, declared) if is_free else ()
    if not is_free or may_be_slips(values, counts):
        raise InputError(
            f"A target holds numbers or classes, but {_census(values, counts)}. If each is a class "
            "of its own, use the likelihood 'categorical'. If these are ratings, use the "
            "likelihood 'ordinal', with their order=."
        )
    return target.choosing(
        f"{quoted(target.name)} is taken for {len(categories)} classes with no order, under the "
        "likelihood 'categorical'. For ratings, name the likelihood 'ordinal', with their order=.",
        likelihood="categorical",
        categories=categories,
    )


def _without_trials(values: PlainSeries, likelihood: str | None) -> str | None:
    """Read R's binomial, for a target of two classes, as one trial a row."""
    if likelihood is None or FAMILIES[likelihood].target_kind != SUCCESSES:
        return likelihood
    one_trial = FAMILIES[likelihood].one_trial
    if one_trial is None or _has_more_than(values, 2):
        raise InputError(
            f"The likelihood {likelihood!r} needs trials=, the column of how many trials each "
            "row's successes are out of. For one trial a row, use 'logistic'."
        )
    return one_trial.name


def _census(values: AnySeries, counts: np.ndarray | None) -> str:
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
    elif not pd.isna(amounts := pd.to_numeric(np.array(labels, object), errors="coerce")).any():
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
