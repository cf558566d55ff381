"""Which terms a table has, and how the options varying=, groupings= and smooth= ask for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted, suggestion, warn
from taskgrove.datasets._columns import Column
from taskgrove.datasets._encoding.coding import Coding
from taskgrove.datasets._encoding.roles import AUTO, Roles
from taskgrove.datasets._series import Autoregression
from taskgrove.datasets._terms import (
    Curve,
    Grouping,
    SharedWeights,
    Smooth,
    SplineCurve,
    Surface,
    Term,
)

MOST_SHARED = 5000  # columns, whose precision is dense
_LEAST_VALUES_UNASKED = 6  # distinct ones, for a feature to get a curve


def _in_order(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Sort terms as β holds them: shared weights, then dense columns, and then levels."""
    return tuple(sorted(terms, key=lambda x: (isinstance(x, Grouping), isinstance(x, Smooth))))


@dataclass(frozen=True)
class Structure:
    """A table's terms, in β's order. What they learn from its rows is in its `Scaling`."""

    terms: tuple[Term, ...] = ()
    # Whether the shared weights are final. Otherwise a fit shares what is constant in every task.
    settled: bool = False
    autoregression: Autoregression | None = None  # of the residuals
    # None where all features are fixed effects, and those not shared are one bar with an intercept.
    coding: Coding | None = None

    @property
    def shared(self) -> tuple[str, ...]:
        """The features whose weights do not vary by task."""
        shared = [term for term in self.terms if isinstance(term, SharedWeights)]
        return tuple(name for term in shared for name in term.features)

    @property
    def smooths(self) -> tuple[Smooth, ...]:
        return tuple(term for term in self.terms if isinstance(term, Smooth))

    @property
    def curves(self) -> tuple[Curve, ...]:
        return tuple(term for term in self.terms if isinstance(term, Curve))

    @property
    def surfaces(self) -> tuple[Surface, ...]:
        return tuple(term for term in self.terms if isinstance(term, Surface))

    @property
    def smooth(self) -> tuple[str, ...]:
        """The names of the curves."""
        return tuple(term.name for term in self.curves)

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return tuple(term for term in self.terms if isinstance(term, Grouping))

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns of numbers that terms read, and that are no features."""
        readers: tuple[Smooth | Grouping, ...] = (*self.smooths, *self.groupings)
        return tuple(name for term in readers for name in term.covariates)

    @property
    def options(self) -> list[str]:
        """The options by which the user asked for more than weights which all vary by task."""
        asked = [x for x in self.terms if self.settled or not isinstance(x, SharedWeights)]
        options = list(dict.fromkeys(term.option for term in asked))
        options = options if self.coding is None else self.coding.options or options
        return options if self.autoregression is None else [*options, self.autoregression.name]

    @property
    def parts(self) -> frozenset[str]:
        """The parts of a model that its terms use."""
        return frozenset(part for term in self.terms for part in term.parts)

    def changed(
        self,
        *,
        shared: Sequence[str] | None = None,
        smooth: Sequence[str] | None = None,
        settled: bool | None = None,
    ) -> Self:
        """Share other features, or name other curves. A curve that is new is a spline."""
        terms = list(self.terms)
        if shared is not None:
            terms = [term for term in terms if not isinstance(term, SharedWeights)]
            has_intercept = self.coding is not None and self.coding.shares_intercept
            if shared or has_intercept:
                terms.append(SharedWeights(features=tuple(shared), has_intercept=has_intercept))
        if smooth is not None:
            curves = {term.name: term for term in self.curves}
            terms = [term for term in terms if not isinstance(term, Curve)]
            terms += [curves.get(name) or SplineCurve(name) for name in smooth]
        is_settled = self.settled if settled is None else settled
        return replace(self, terms=_in_order(terms), settled=is_settled)

    def with_levels_of(self, frame: pd.DataFrame, task: np.ndarray) -> Self:
        """Give each grouping the levels that these rows have, and any ar() their series."""
        terms = [
            x.with_levels_of(frame, task) if isinstance(x, Grouping) else x for x in self.terms
        ]
        in_time = self.autoregression and self.autoregression.learned(frame)
        return replace(self, terms=tuple(terms), autoregression=in_time)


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


def structure_of(roles: Roles) -> Structure:
    """List the terms that some roles, which name their features, ask for.

    The groupings have no levels yet, and smooth="auto" has no curves.
    """
    features = roles.features or ()
    terms = [*roles.smooths, *roles.grouping_terms]
    if roles.smooth != AUTO:
        _among_features("smooth", roles.smooth, roles)
        terms += [SplineCurve(name) for name in features if name in roles.smooth]
    structure = Structure(
        _in_order(terms), autoregression=roles.autoregression, coding=roles.coding
    )
    if roles.varying is None:
        return structure
    # The intercept always varies, and may be named.
    named = [name for name in roles.varying if name != "intercept" or name in features]
    _among_features("varying", named, roles)
    shared = [name for name in features if name not in roles.varying]
    return structure.changed(shared=shared, settled=True)


def curved_features(frame: pd.DataFrame, columns: Sequence[Column]) -> tuple[str, ...]:
    """Name the features that have enough different numbers to get a curve unasked."""
    amounts = (column.name for column in columns if column.levels is None)
    return tuple(name for name in amounts if frame[name].nunique() >= _LEAST_VALUES_UNASKED)


def automatic_curves(frame: pd.DataFrame, columns: Sequence[Column]) -> tuple[str, ...]:
    """Name the features that smooth="auto" stands for, and warn if there are none."""
    found = curved_features(frame, columns)
    if not found:
        warn(
            f"No feature holds {_LEAST_VALUES_UNASKED} different numbers or more, so "
            "smooth='auto' adds no curve."
        )
    return found


def check_shared_size(width: int, groupings: Sequence[Grouping], task_column: str) -> None:
    """Refuse a shared block whose dense part, which holds no nested levels, is too wide."""
    if width <= MOST_SHARED:
        return
    remedy = "Use fewer curves or shared features."
    sizes = {x: len(x.levels) * len(x.column_names) for x in groupings if not x.is_nested}
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if largest is not None and sizes[largest] > width / 4:
        count = len(largest.column_names)
        each = f", of {count} coefficients each" if count > 1 else ""
        remedy = (
            f"The grouping {quoted(largest.name)} has {len(largest.levels):,} levels{each}. Make "
            f"it the task, which may have far more, and {quoted(task_column)} a grouping; or merge "
            "its rare levels."
        )
    raise InputError(
        f"The groupings' levels, the curves and the shared weights come to {width:,} columns, and "
        f"the limit is {MOST_SHARED:,}. {remedy}"
    )
