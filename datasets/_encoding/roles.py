"""Which column is the target, which the task, and which are the features."""

from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeGuard

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing
from taskgrove.datasets._columns import (
    AnyFrame,
    Codes,
    PlainFrame,
    check_missing,
    label,
    names_of,
    places_of_names,
    spellings,
)
from taskgrove.datasets._encoding.coding import Coding
from taskgrove.datasets._encoding.extras import NO_EXTRAS, Extras
from taskgrove.datasets._encoding.target import likelihood_for
from taskgrove.datasets._joint import HURDLE, OPTIONS, ZERO
from taskgrove.datasets._series import Autoregression
from taskgrove.datasets._terms import Grouping, Smooth

AUTO = "auto"


@dataclass(frozen=True)
class Roles:
    """Which column does what, and how the target and any gaps are read."""

    target: str
    task: str
    features: tuple[str, ...] | None = None  # None for all the other columns
    likelihood: str | None = None  # as the user named it
    link: str | None = None
    are_times: bool = False  # whether a formula's Surv() says so of the target
    positive: object = None
    missing: str = "error"
    varying: tuple[str, ...] | None = None  # None for all that can
    coding: Coding | None = None  # that a formula gives its fixed part and the task's bars
    groupings: tuple[str, ...] = ()
    smooth: tuple[str, ...] | str = ()  # or `AUTO`
    smooths: tuple[Smooth, ...] = ()  # that a formula calls for
    sloped: tuple[Grouping, ...] = ()  # those of the groupings to which a formula gives slopes
    autoregression: Autoregression | None = None  # likewise
    reused: tuple[str, ...] = ()  # the features that a formula also makes the task or a grouping
    extras: Extras = NO_EXTRAS
    order: tuple[str, ...] | None = None  # of ratings
    outcomes: tuple[str, ...] = ()  # columns to make the tasks, in place of `target` and `task`
    na: Codes = field(default_factory=Codes)
    relative_weights: bool | None = None
    zero_formula: str | None = None
    hurdle_formula: str | None = None
    dispersion_formula: str | None = None

    def __post_init__(self) -> None:
        part_formulas(vars(self))  # which refuses any that is not one
        check_missing(self.missing)
        options = [*self.extras.columns, *["order"] * (self.order is not None)]
        likelihood_for(self.likelihood, options)  # which refuses those that do not go together
        if self.outcomes and self.extras.censored is not None:
            raise InputError(
                "censored= goes with one target, since each of several would have its own."
            )
        if not isinstance(self.relative_weights, bool | np.bool_ | None):
            raise InputError(f"relative_weights is True or False, not {self.relative_weights!r}.")
        if self.relative_weights and self.extras.sample_weight is None:
            raise InputError("relative_weights= goes with sample_weight=, the column of weights.")

    @classmethod
    def of(
        cls,
        target: Any,
        task: Hashable | None,
        features: Any,
        *,
        varying: Any = None,
        groupings: Any = None,
        smooth: Any = None,
        order: Any = None,
        na: Any = None,
        **options: Any,
    ) -> Self:
        """From a user's arguments."""
        outcomes = _outcomes(target, task)
        chosen = None if features is None else tuple(column_names(features))
        is_auto = smooth is None or (isinstance(smooth, str) and smooth == AUTO)
        return cls(
            "" if outcomes else str(target),
            "" if outcomes else str(task),
            chosen,
            varying=None if varying is None else _listed("varying", varying),
            groupings=_listed("groupings", groupings),
            smooth=AUTO if is_auto else _listed("smooth", smooth),
            extras=Extras.named_in(options),
            order=None if order is None else _ratings(order),
            outcomes=outcomes,
            na=Codes.of(na),
            **{name: value for name, value in options.items() if name not in Extras._fields},
        )

    @property
    def part_formulas(self) -> dict[str, str]:
        """By kind, the formula of each further predictor."""
        return part_formulas(vars(self))

    @property
    def grouping_terms(self) -> list[Grouping]:
        """The groupings, which have no levels yet."""
        sloped = {term.name: term for term in self.sloped}
        return [sloped.get(name) or Grouping(name) for name in self.groupings]

    @property
    def names(self) -> tuple[str, ...]:
        """The task, the target, the other features, the terms' own columns, and any extras."""
        features = (name for name in self.features or () if name not in self.reused)
        return (self.task, self.target, *features, *self._last)

    @property
    def _last(self) -> tuple[str, ...]:
        readers: tuple[Smooth | Grouping, ...] = (*self.smooths, *self.sloped)
        covariates = [name for term in readers for name in term.covariates]
        in_time = self.autoregression.own_columns(self.task) if self.autoregression else ()
        return (*self.groupings, *covariates, *in_time, *self.extras.columns.values())

    def _places_among(self, columns: Iterable[Hashable]) -> dict[str, int]:
        """Find its columns among a table's, in the order of `names`."""
        names = self.names
        curved = () if self.smooth == AUTO else self.smooth
        present = spellings(columns, [*names, *(self.varying or ()), *curved])
        if self.features is None:
            others = dict.fromkeys(name for name in present if name not in names)
            names = (self.task, self.target, *others, *self._last)
        if len(set(names)) < len(names):
            repeated = [name for place, name in enumerate(names) if name in names[:place]]
            raise InputError(
                f"Column {listing(repeated)} is used twice. A column is the "
                "target, or the task, or one feature, or one grouping"
                + "".join(f", or the {role}" for role in self.extras.columns)
                + "."
            )
        return places_of_names(present, names)

    def columns_of(self, frame: AnyFrame) -> PlainFrame:
        """Take its columns out of a frame, in the order of `names`."""
        return PlainFrame.at(frame, self._places_among(names_of(frame)))

    def among(self, columns: Iterable[Hashable]) -> Self:
        """The same roles, with the features named, in a table of these columns."""
        names = list(self._places_among(columns))
        if self.features is not None:
            return self
        return replace(self, features=tuple(names[2 : len(names) - len(self._last)]))


def part_formulas(options: Mapping[str, Any]) -> dict[str, str]:
    """Return by kind the formulas among some options. As in glmmTMB, ~ 0 adds no extra zeros."""
    found = {kind: options[name] for kind, name in OPTIONS.items() if options.get(name) is not None}
    for kind, text in found.items():
        if not isinstance(text, str) or not text.lstrip().startswith("~"):
            raise InputError(
                f"{OPTIONS[kind]} takes a formula with nothing before its ~, such as '~ 1' or "
                f"'~ age + (1 | site)', not {text!r}."
            )
    if "".join(found.get(ZERO, "").split()) == "~0":
        del found[ZERO]
    if ZERO in found and HURDLE in found:
        raise InputError(
            "zero_formula= adds extra zeros, and hurdle_formula= gives all the zeros their own "
            "part. Give one or the other."
        )
    return found


def check_task_column(task: object) -> None:
    if _is_list_of_names(task):
        raise InputError(
            f"task takes one column's name, not a list. For a task for each combination of "
            f"{listing(task)}, join those columns into one first, as in frame['task'] = "
            "frame[names].astype(str).agg(' / '.join, axis=1). For one label a row, use "
            "Tasks.from_arrays."
        )


def _outcomes(target: Any, task: object) -> tuple[str, ...]:
    """The several targets that are to be the tasks, if any."""
    check_task_column(task)
    if task is None and isinstance(target, list | tuple | pd.Index):
        names = column_names(target)
        if len(set(names)) < max(len(names), 2):
            raise InputError(
                f"A list of targets needs two different columns or more, each once, not {names}."
            )
        return tuple(names)
    if _is_list_of_names(target):
        raise InputError(
            "Beside task=, target takes one column's name. With a list, the table is melted and "
            "each target is a task, so leave task= out. For further labels, use groupings=."
        )
    if not isinstance(target, Hashable) or not isinstance(task, Hashable):
        raise InputError("target and task name columns. For values, use Tasks.from_arrays.")
    if task is None:
        raise InputError(
            "Name the column that says which task a row belongs to, with task=. Or give a list of "
            "targets, each of which is then a task."
        )
    return ()


def _ratings(order: Any) -> tuple[str, ...]:
    if isinstance(order, str | Set | Mapping) or not isinstance(order, Iterable):
        raise InputError("order takes a list of the ratings, from the lowest.")
    return tuple(map(label, order))


def _is_list_of_names(value: object) -> TypeGuard[list[str]]:
    """Values for every row would repeat, or be more than a few."""
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        return False
    return len(set(value)) == len(value) < 20


def _listed(option: str, names: Any) -> tuple[str, ...]:
    """The columns that an option names."""
    if names is None:
        return ()
    if isinstance(names, list | tuple) and all(type(name) is str for name in names):
        return tuple(names)
    holds_values = isinstance(names, Mapping | pd.Series | pd.DataFrame | bool)
    if not holds_values and (np.isscalar(names) or isinstance(names, Iterable)):
        given = list(names) if isinstance(names, Iterable) and not np.isscalar(names) else [names]
        if all(isinstance(name, Hashable) for name in given):
            return tuple(column_names(given))
    auto = ", or 'auto'" if option == "smooth" else ""
    raise InputError(
        f"{option} takes a list of columns' names{auto}, not {type(names).__name__}. In an array, "
        "the columns are called x0, x1 and so on."
    )


def column_names(names: Any) -> list[str]:
    """The names of some columns, or of one."""
    return [str(name) for name in ([names] if np.isscalar(names) else names)]
