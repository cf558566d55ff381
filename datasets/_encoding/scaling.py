"""Standardised units, in which the default priors mean the same for any table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import Float, Int
from taskgrove.datasets._encoding.design import Design, Rows
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._terms import (
    INTERCEPT,
    SLOPES,
    Grouping,
    Layout,
    Smooth,
    TaskBars,
    Term,
    with_intercept,
)

_CHUNK = 16_000  # rows, for which a term's columns are made at once


def _columns_of(terms: list[Smooth], numbers: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """Put some terms' columns side by side, without holding them twice."""
    found = np.empty((count, sum(term.width for term in terms)))
    for start in range(0, count, _CHUNK):
        rows = slice(start, start + _CHUNK)
        made = [term.columns(*(numbers[x][rows] for x in term.variables)) for term in terms]
        np.concatenate(made, 1, found[rows])
    return found


def _differs_by_target(schema: Schema) -> bool:
    """Say whether there are several targets, each with its own parameter of the family."""
    return bool(schema.target.outcomes) and schema.target.family.differs_by_target


def _likelihood_of(rows: Rows, schema: Schema) -> str:
    """Held-out rows may be censored, though none of the training rows was."""
    is_censored = schema.target.is_censored or (rows.censored is not None and rows.censored.any())
    target = schema.target
    return (replace(target, is_censored=True) if is_censored else target).family.spelling


class Companions(NamedTuple):
    """The other columns of a formula that move with a curve's variable, such as x:arm or I(x^2).

    Their values are standardised means over the training rows, with the variable set to each point
    of the curve's grid.
    """

    places: Int[np.ndarray, " C"]  # among the weights and then γ
    values: Float[np.ndarray, "points C"]


class Scaling(NamedTuple):
    """x = centre + unit · standardised x, and likewise for the predictor and a continuous target.

    Any other target keeps its values, and the predictor's centre becomes part of the offset.
    """

    centre: np.ndarray
    unit: np.ndarray
    target_centre: float
    target_unit: float
    smooths: tuple[Smooth, ...] = ()  # the schema's, with the bases that they have learned
    # Where the tasks are outcomes, each one's own centre and unit, which are applied first.
    by_outcome: Mapping[str, tuple[float, float]] = {}
    rating_shares: tuple[float, ...] = ()
    sampling_variance: float = 0.0  # in the predictor, of a typical count or row with an se
    # T, where a model sees the standardised columns mixed, as X·T. See `basis`.
    basis: np.ndarray | None = None
    task_bars: TaskBars | None = None  # in that basis
    companions: Mapping[str, Companions] = {}  # by curve
    level_bases: Mapping[str, np.ndarray] = {}  # likewise T, for each grouping that has slopes
    level_means: Mapping[str, np.ndarray] = {}  # of the columns Z·T of each of those
    others: tuple["Scaling", ...] = ()  # of each further formula, such as the zeros'
    root: np.ndarray | None = None  # in those, R, where R'R is the columns' second moments

    def learned(self, schema: Schema) -> Schema:
        """Return the schema with each smooth term as it was learned from the training rows."""
        if not (schema.structure.smooths or schema.others):
            return schema
        learned: dict[Term, Term] = {term: term for term in self.smooths}
        terms = [learned[x] if isinstance(x, Smooth) else x for x in schema.structure.terms]
        structure = replace(schema.structure, terms=tuple(terms))
        others = tuple(map(Scaling.learned, self.others, schema.others))
        return replace(schema, structure=structure, others=others)

    def layout(self, schema: Schema) -> Layout:
        layout = self.learned(schema).layout
        return layout if self.task_bars is None else replace(layout, task_bars=self.task_bars)

    def spans(self, schema: Schema) -> dict[Term, slice]:
        """Return each term, as it was learned, with its part of γ."""
        learned = self.learned(schema)
        return dict(zip(learned.structure.terms, learned.layout.spans(), strict=True))

    def scale_at(self, place: int) -> tuple[float, float]:
        """Return the centre and the unit of the feature whose weight has this place."""
        return float(self.centre[place - SLOPES.start]), float(self.unit[place - SLOPES.start])

    def standard_columns(self, features: Float[np.ndarray, "N D-1"]) -> Float[np.ndarray, "N D"]:
        """Standardise some rows' features, and add the intercept's column."""
        X = with_intercept(features)
        X[:, SLOPES] -= self.centre  # in place, to save two copies of a large table
        X[:, SLOPES] /= self.unit
        return X

    def standardise(self, rows: Rows, schema: Schema) -> Design:
        origin, unit = self.target_scale(schema, rows.task)
        extras = rows.extras()
        extras |= {name: extras[name] / unit for name in extras.keys() & {"offset", "se"}}
        if self.target_centre and not schema.target.is_continuous:
            extras["offset"] = extras.get("offset", np.zeros(len(rows))) + self.target_centre
        numbers = schema.numbers(rows)
        shared = [term for term in self.smooths if not term.is_by_task]
        by_task = [_columns_of([x], numbers, len(rows)) for x in self.smooths if x.is_by_task]
        levels = [*([] if rows.levels is None else rows.levels.T), *[rows.task] * len(by_task)]
        return Design(
            self.mixed(self.standard_columns(rows.X)),
            rows.task.copy(),
            (rows.y - origin) / unit,
            len(schema.tasks),
            _likelihood_of(rows, schema),
            self.layout(schema),
            self._shares,
            _differs_by_target(schema),
            schema.target.parts,
            others=tuple(map(Scaling.standardise, self.others, rows.others, schema.parted)),
            levels=np.column_stack(levels) if by_task else rows.levels,
            series=rows.series,
            times=rows.times,
            basis=_columns_of(shared, numbers, len(rows)) if shared else None,
            level_columns=self._level_columns(schema, numbers, by_task, len(rows)),
            **extras,
        )

    def level_basis(self, grouping: Grouping) -> Float[np.ndarray, "Q Q"]:
        """Return the T that takes a level's coefficients from the model's columns to the user's."""
        return self.level_bases.get(grouping.name, np.ones((1, 1)))

    def level_mean(self, grouping: Grouping) -> Float[np.ndarray, " Q"]:
        """Return the mean training row of a grouping's columns, as the model sees them."""
        return self.level_means.get(grouping.name, np.ones(1))

    def _level_columns(
        self,
        schema: Schema,
        numbers: Mapping[str, np.ndarray],
        by_task: list[np.ndarray],
        rows: int,
    ) -> Float[np.ndarray, "N Q"] | None:
        if not (self.level_bases or by_task):
            return None
        groupings = schema.structure.groupings
        return np.hstack(
            [x.columns(numbers, rows) @ self.level_basis(x) for x in groupings] + by_task
        )

    def mixed(self, X: np.ndarray) -> np.ndarray:
        """Rows of standardised columns, as the model sees them: X·T."""
        return X if self.basis is None else X @ self.basis

    def unmixed(self, weights: np.ndarray) -> np.ndarray:
        """The model's weights, along the last axis, as those of the standardised columns: T·w."""
        return weights if self.basis is None else weights @ self.basis.T

    def without_rows(self, schema: Schema) -> Design:
        shape = len(schema.weight_names), len(schema.tasks), schema.target.family.spelling
        empty = Design.empty(*shape, self.layout(schema))
        by_target = _differs_by_target(schema)
        if schema.structure.autoregression is not None:
            empty = replace(empty, series=np.zeros(0, int), times=np.zeros(0))
        others = tuple(map(Scaling.without_rows, self.others, schema.parted))
        return replace(
            empty,
            parts=schema.target.parts,
            others=others,
            rating_shares=self._shares,
            tasks_are_targets=by_target,
        )

    @property
    def _shares(self) -> np.ndarray | None:
        return np.array(self.rating_shares) if self.rating_shares else None

    def outcome_scales(self, tasks: Sequence[str]) -> np.ndarray:
        """The tasks' own centres and units, as two rows. They are 0 and 1 but for outcomes."""
        if not self.by_outcome:
            return np.outer([0.0, 1.0], np.ones(len(tasks)))
        return np.transpose([self.by_outcome.get(task, (0.0, 1.0)) for task in tasks])

    def target_scale(self, schema: Schema, task: np.ndarray) -> tuple[Any, Any]:
        """y = origin + unit · standardised y, for the rows of these tasks."""
        if self.by_outcome:
            origins, units = self.outcome_scales(schema.tasks)[:, task]
            return origins, units
        origin = self.target_centre if schema.target.is_continuous else schema.target.first_rank
        return origin, self.target_unit

    def user_predictors(self, values: np.ndarray) -> np.ndarray:
        return self.target_centre + self.target_unit * values

    def _loadings(self) -> tuple[np.ndarray, np.ndarray]:
        """The intercept at x = 0 in terms of the standardised weights, and each weight's unit."""
        origin = with_intercept(-self.centre / self.unit)
        return origin, self.target_unit / with_intercept(self.unit)

    def user_loadings(self) -> np.ndarray:
        """Of `user_weights` on the standardised ones. The intercept also has `target_centre`."""
        origin, units = self._loadings()
        loadings = np.diag(units)
        loadings[INTERCEPT] = self.target_unit * origin
        return self.mixed(loadings)

    def user_weights(self, weights: np.ndarray, tasks: Sequence[str]) -> np.ndarray:
        """Weights of shape (..., K, D), in the user's units."""
        origin, units = self._loadings()
        weights = self.unmixed(weights)
        result = weights * units
        result[..., INTERCEPT] = self.user_predictors(weights @ origin)
        centres, own_units = self.outcome_scales(tasks)
        result *= own_units[:, None]
        result[..., INTERCEPT] += centres
        return result

    def user_sds(self, covariance: np.ndarray, tasks: Sequence[str]) -> np.ndarray:
        """The sds of `user_weights`, from covariances of shape (K, D, D)."""
        origin, units = self._loadings()
        covariance = self.unmixed(self.unmixed(covariance).mT)
        variance = np.diagonal(covariance, axis1=-2, axis2=-1).copy()
        variance[..., INTERCEPT] = origin @ covariance @ origin
        return np.sqrt(np.maximum(variance, 0)) * units * self.outcome_scales(tasks)[1, :, None]
