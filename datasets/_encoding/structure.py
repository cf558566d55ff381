"""Which features are shared by all tasks or have curves, and which columns are groupings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted, suggestion, warn
from taskgrove.datasets._columns import Column, factorise, positions
from taskgrove.datasets._encoding.roles import AUTO, Roles

MOST_SHARED = 5000  # columns, whose precision is dense
_LEAST_VALUES = 3  # distinct ones, without which a curve is a line
_LEAST_VALUES_UNASKED = 6


@dataclass(frozen=True)
class Grouping:
    """A column of labels besides the task's. Each level has an intercept."""

    name: str
    levels: tuple[str, ...]

    @classmethod
    def of(cls, values: pd.Series) -> "Grouping":
        return cls(str(values.name), factorise(values)[1])

    def encode(self, values: pd.Series) -> np.ndarray:
        """Each row's place among the levels, or -1 for a new one."""
        codes, labels = factorise(values)
        known = positions(labels, self.levels)
        unseen = [text for text, place in zip(labels, known, strict=True) if place < 0]
        if unseen:
            warn(
                f"Levels of {quoted(self.name)} not seen in training: {listing(unseen)}. Their "
                "rows get no effect from it, and a wider interval."
            )
        return known[codes]


@dataclass(frozen=True)
class Structure:
    """By columns' names."""

    shared: tuple[str, ...] = ()
    # Whether that list is final. Otherwise a fit shares what is constant within every task.
    settled: bool = False
    smooth: tuple[str, ...] = ()
    groupings: tuple[Grouping, ...] = ()

    @property
    def options(self) -> list[str]:
        """Those that ask for more than weights which all vary by task."""
        used = {
            "varying=": self.settled and self.shared,
            "groupings=": self.groupings,
            "smooth=": self.smooth,
        }
        return [name for name, value in used.items() if value]

    @property
    def parts(self) -> frozenset[str]:
        """The kinds of term that it has, which say which of a model's priors are used."""
        present = {"shared": self.shared, "curves": self.smooth, "groupings": self.groupings}
        return frozenset(name for name, value in present.items() if value)


def _among_features(option: str, names: Sequence[str], roles: Roles) -> None:
    features = roles.features or ()
    others = {roles.target: "the target", roles.task: "the task"}
    others |= dict.fromkeys(roles.groupings, "a grouping")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{option} names {quoted(name)} twice. Name it once.")
        if name in features:
            continue
        hint = suggestion(name, features) if features else "There are none."
        if name in others:
            hint = f"It is {others[name]}, so leave it out here."
        raise InputError(f"{option} names {quoted(name)}, which is not a feature. {hint}")


def shared_features(roles: Roles) -> Structure:
    """`roles` names its features."""
    if roles.varying is None:
        return Structure()
    features = roles.features or ()
    # The intercept always varies, and may be named.
    named = [name for name in roles.varying if name != "intercept" or name in features]
    _among_features("varying", named, roles)
    shared = tuple(name for name in features if name not in roles.varying)
    return Structure(shared, settled=True)


def curved_features(frame: pd.DataFrame, columns: Sequence[Column]) -> tuple[str, ...]:
    """Those that get a curve unasked."""
    amounts = (column.name for column in columns if column.levels is None)
    return tuple(name for name in amounts if frame[name].nunique() >= _LEAST_VALUES_UNASKED)


def smooth_features(
    frame: pd.DataFrame, columns: Sequence[Column], roles: Roles
) -> tuple[str, ...]:
    if roles.smooth == AUTO:
        found = curved_features(frame, columns)
        if not found:
            warn(
                f"No feature holds {_LEAST_VALUES_UNASKED} different numbers or more, so "
                "smooth='auto' adds no curve."
            )
        return found
    _among_features("smooth", roles.smooth, roles)
    chosen = [column for column in columns if column.name in roles.smooth]
    for column in chosen:
        if column.levels is not None or frame[column.name].nunique() < _LEAST_VALUES:
            raise InputError(
                f"A curve needs a feature of {_LEAST_VALUES} different numbers or more, and "
                f"{quoted(column.name)} is not one. Leave it out of smooth."
            )
    return tuple(column.name for column in chosen)


def check_groupings(
    task_column: str, task: np.ndarray, groupings: Sequence[Grouping], levels: np.ndarray
) -> None:
    """`task` and `levels` are each row's codes."""
    for each in groupings:
        if len(each.levels) == 1:
            raise InputError(
                f"The grouping {quoted(each.name)} is {quoted(each.levels[0])} in every row, so it "
                "groups nothing. Leave it out of groupings."
            )
    codes = {task_column: task} | {each.name: levels[:, g] for g, each in enumerate(groupings)}
    for (name, first), (other, second) in combinations(codes.items(), 2):
        count = first.max() + 1
        if second.max() + 1 == count and len(np.unique(first * count + second)) == count:
            kind = "task column" if name == task_column else "grouping"
            raise InputError(
                f"The grouping {quoted(other)} splits the rows just as the {kind} {quoted(name)} "
                "does, so their effects cannot be told apart. Leave it out of groupings."
            )


def check_shared_size(width: int, groupings: Sequence[Grouping], task_column: str) -> None:
    """`width` counts the shared weights, the curves' coefficients and the levels."""
    if width <= MOST_SHARED:
        return
    remedy = "Use fewer curves or shared features."
    largest = max(groupings, key=lambda each: len(each.levels), default=None)
    if largest is not None and len(largest.levels) > width / 4:
        remedy = (
            f"The grouping {quoted(largest.name)} has {len(largest.levels):,} levels. Make it the "
            f"task, which may have far more, and {quoted(task_column)} a grouping; or merge its "
            "rare levels."
        )
    raise InputError(
        f"The groupings' levels, the curves and the shared weights come to {width:,} columns, and "
        f"the limit is {MOST_SHARED:,}. {remedy}"
    )
