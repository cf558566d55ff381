"""Which terms a table has, and how the options varying=, groupings= and smooth= ask for them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np

from taskgrove._core import InputError, quoted, suggestion
from taskgrove.datasets._columns import AnyFrame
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
    TaskCurve,
    Term,
)

MOST_SHARED = 5000  # columns, whose precision is dense


def _in_order(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Sort terms as β holds them: shared weights, dense columns, levels, and tasks' curves."""

    def rank(term: Term) -> int:
        if isinstance(term, Smooth):
            return 3 if term.is_by_task else 1
        return 2 * isinstance(term, Grouping)

    return tuple(sorted(terms, key=rank))


class Search(StrEnum):
    """Whether a table's smooth terms are to be found from its rows."""

    OFF = "off"  # it has just those that were named
    WANTED = "wanted"  # it has none yet
    DONE = "done"  # all that it has were found


@dataclass(frozen=True)
class Structure:
    """A table's terms, in β's order. What they learn from its rows is in its `Scaling`."""

    terms: tuple[Term, ...] = ()
    # Whether the shared weights are final. Otherwise a fit shares what is constant in every task.
    settled: bool = False
    autoregression: Autoregression | None = None  # of the residuals
    # None where all features are fixed effects, and those not shared are one bar with an intercept.
    coding: Coding | None = None
    search: Search = Search.OFF

    @cached_property
    def shared(self) -> tuple[str, ...]:
        """The features whose weights do not vary by task."""
        shared = [term for term in self.terms if isinstance(term, SharedWeights)]
        return tuple(name for term in shared for name in term.features)

    @cached_property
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

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        return tuple(term for term in self.terms if isinstance(term, Grouping))

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The columns of numbers that terms read, and that are no features."""
        readers: tuple[Smooth | Grouping, ...] = (*self.smooths, *self.groupings)
        return tuple(name for term in readers for name in term.covariates)

    @property
    def options(self) -> list[str]:
        """The options by which the user asked for more than weights which all vary by task."""
        asked = [
            x for x in self.as_asked().terms if self.settled or not isinstance(x, SharedWeights)
        ]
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
        search: Search | None = None,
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
        return replace(
            self, terms=_in_order(terms), settled=is_settled, search=search or self.search
        )

    def without(self, features: Collection[str]) -> Self:
        """Leave some features out, with every term that reads one."""
        terms = [
            x
            for x in self.terms
            if not isinstance(x, Smooth) or set(features).isdisjoint(x.variables)
        ]
        left = replace(
            self, terms=tuple(terms), coding=self.coding and self.coding.without(features)
        )
        return left.changed(shared=[name for name in self.shared if name not in features])

    @property
    def found(self) -> tuple[Smooth, ...]:
        """The terms that were found unasked."""
        return self.smooths if self.search is Search.DONE else ()

    def with_found(self, found: Iterable[Smooth]) -> Self:
        """Take these terms as all that were found."""
        terms = _in_order([*self.as_asked().terms, *found])
        return replace(self, terms=terms, search=Search.DONE)

    def as_asked(self) -> Self:
        """Return it as it was before any search."""
        if self.search is not Search.DONE:
            return self
        terms = tuple(term for term in self.terms if not isinstance(term, Smooth))
        return replace(self, terms=terms, search=Search.WANTED)

    def without_nesting(self) -> Self:
        """Keep every grouping's levels in the dense block, as rows with several predictors need."""
        terms = (replace(x, is_nested=False) if isinstance(x, Grouping) else x for x in self.terms)
        return replace(self, terms=tuple(terms))

    def with_levels_of(self, frame: AnyFrame, task: np.ndarray) -> Self:
        """Give each grouping the levels that these rows have, and any ar() their series."""
        if not (self.groupings or self.autoregression):
            return self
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
    for term in roles.smooths:
        if term.is_by_task and term != TaskCurve.of(term.variables[0], roles.task):
            raise InputError(
                f"Only the task, which is {quoted(roles.task)}, can have a curve for each level. "
                f"For {quoted(term.name)}, put that grouping's bar first, or name it by task=."
            )
    if roles.smooth != AUTO:
        _among_features("smooth", roles.smooth, roles)
        terms += [SplineCurve(name) for name in features if name in roles.smooth]
    search = Search.WANTED if roles.smooth == AUTO else Search.OFF
    structure = Structure(_in_order(terms), False, roles.autoregression, roles.coding, search)
    if roles.varying is None:
        return structure
    # The intercept always varies, and may be named.
    named = [name for name in roles.varying if name != "intercept" or name in features]
    _among_features("varying", named, roles)
    shared = [name for name in features if name not in roles.varying]
    return structure.changed(shared=shared, settled=True)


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
