"""What a fit remembers of its table, so that it can read new rows the same way."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, warn
from taskgrove.datasets._columns import (
    NO_CODES,
    AnyFrame,
    Codes,
    Column,
    as_pandas,
    check_alignment,
    factorise,
    feature_names,
    find_gaps,
    in_order,
    label,
    matrix_frame,
    numbers,
    positions,
    respell,
    select,
    vector,
)
from taskgrove.datasets._encoding.coding import Coding, Span
from taskgrove.datasets._encoding.design import Rows
from taskgrove.datasets._encoding.extras import Extras
from taskgrove.datasets._encoding.recipes import ONE_TASK, Formula, Step
from taskgrove.datasets._encoding.structure import Structure
from taskgrove.datasets._encoding.target import Target
from taskgrove.datasets._families import CONTINUOUS
from taskgrove.datasets._joint import OPTIONS
from taskgrove.datasets._series import PART
from taskgrove.datasets._terms import INTERCEPT, SLOPES, Layout

_TEXT_FEATURE = re.compile(r"text1_[0-9a-f]{6}")  # as `TextFeatures` names its first
_NEUTRAL = {"offset": "0 leaves it out", "exposure": "1 gives a rate", "trials": "1 gives a share"}


def _complete(frame: pd.DataFrame, codes: Codes = NO_CODES) -> pd.DataFrame:
    """Refuse new rows that have a gap, or a code for one."""
    codes = codes.searched(frame, labels=set(frame.columns) - codes.ranges.keys())
    incomplete, where = find_gaps(codes.masked(frame))
    if incomplete.any():
        raise InputError(f"{where} Fill them in, or leave those rows out.{codes.explanation}")
    return frame


def _refuse_other_axes(wanted: list[str], given: Iterable[object]) -> None:
    ours, theirs = (
        {x for x in map(str, each) if _TEXT_FEATURE.fullmatch(x)} for each in (wanted, given)
    )
    if ours and theirs and not ours & theirs:
        raise InputError(
            "These rows' text features were learned from other texts than the fit's were. Use the "
            "held-out rows of the same split, or train.text_features(texts)."
        )


@dataclass(frozen=True)
class Schema:
    target: Target
    task_column: str
    tasks: tuple[str, ...]
    columns: tuple[Column, ...]
    named: bool  # whether the user named the columns
    structure: Structure = Structure()
    formula: Formula | None = None  # that made the features and the groupings
    codes: Codes = field(default=NO_CODES, compare=False)  # for missing, in the user's columns
    missing: str = field(
        default="drop", compare=False
    )  # what was done with a gap, if that is known
    others: tuple["Schema", ...] = ()  # of each further formula, such as the zeros'

    @property
    def parted(self) -> tuple["Schema", ...]:
        """The `others`, with these tasks wherever one has a bar for them."""
        return tuple(replace(x, tasks=self.tasks) if x.has_tasks else x for x in self.others)

    @property
    def part_formulas(self) -> dict[str, str]:
        """The options that asked for the `others`, with their formulas."""
        named = zip(self.target.others, self.others, strict=True)
        return {OPTIONS[kind]: each.formula.text for kind, each in named if each.formula}

    @property
    def predictors(self) -> tuple["Schema", ...]:
        """The schema of each of a row's predictors. Classes all have this one."""
        return (self, *self.parted) if self.others else (self,) * (1 + len(self.target.parts))

    @cached_property
    def weight_names(self) -> tuple[str, ...]:
        return ("intercept", *feature_names(self.columns))

    def column_places(self) -> Mapping[str, range]:
        """Where each feature's weights stand among all."""
        return self._column_places

    @cached_property
    def _column_places(self) -> dict[str, range]:
        ends = pairwise(accumulate((column.width for column in self.columns), initial=SLOPES.start))
        return {column.name: range(*span) for column, span in zip(self.columns, ends, strict=True)}

    def weight_places(self, names: Collection[str]) -> list[int]:
        """Those of these features, in order."""
        spans = self.column_places().items() if names else ()
        return [place for name, places in spans if name in names for place in places]

    @cached_property
    def layout(self) -> Layout:
        """The shapes of its terms, as far as they are known without learning from the rows."""
        shapes = tuple(term.shape(self.weight_places) for term in self.structure.terms)
        return Layout(shapes).for_tasks(len(self.tasks))

    @property
    def varying_names(self) -> tuple[str, ...]:
        """Of the weights that differ by task."""
        shared = set(self.layout.shared)
        return tuple(name for place, name in enumerate(self.weight_names) if place not in shared)

    @property
    def task_step(self) -> Step:
        """How the task's labels are made from a user's columns."""
        return (self.formula and self.formula.task) or Step.column(self.task_column)

    @property
    def task_inputs(self) -> list[str]:
        """Those columns."""
        return list(dict.fromkeys(self.task_step.columns()))

    @property
    def has_tasks(self) -> bool:
        """False under a formula with no bar, whose rows are all of one task."""
        return self.task_step != ONE_TASK

    @cached_property
    def coding(self) -> Coding:
        """Which features are fixed effects, and which stand in each of the task's bars."""
        features = tuple(column.name for column in self.columns)
        shared = set(self.structure.shared)
        bar = Span(tuple(name for name in features if name not in shared))
        return self.structure.coding or Coding(Span(features), (bar,))

    @property
    def fixed_features(self) -> tuple[str, ...]:
        """The features that have a fixed effect."""
        return self.coding.fixed.features

    def bar_places(self) -> list[list[int]]:
        """List the weights of each of the task's bars."""
        coding = self.coding
        found = [self.weight_places(bar.features) for bar in coding.bars]
        if coding.holder is not None:
            found[coding.holder].insert(0, INTERCEPT)
        return found

    @property
    def correlated_size(self) -> int:
        """The number of weights in the largest bar, which are those that may be correlated."""
        return max((len(bar) for x in (self, *self.others) for bar in x.bar_places()), default=1)

    @property
    def input_names(self) -> list[str]:
        """The columns that a prediction reads, besides the task's."""
        own = self._own_inputs
        more = (name for each in self.others for name in each.input_names)
        return [*own, *(x for x in dict.fromkeys(more) if x not in (*own, self.task_column))]

    @property
    def _own_inputs(self) -> list[str]:
        if self.formula is not None:
            return [name for name in self.formula.inputs if name != self.task_column]
        features = [column.name for column in self.columns]
        groupings = [each.name for each in self.structure.groupings]
        # In an array, a grouping may stand between two features.
        return features + groupings if self.named else list(in_order(features + groupings))

    @property
    def extra_steps(self) -> dict[str, Step]:
        """By role, how each of the target's extras is made from a user's columns."""
        recipes = {} if self.formula is None else dict(self.formula.extras)
        named = self.target.extras.columns
        return {role: recipes.get(name, Step.column(name)) for role, name in named.items()}

    @property
    def series_steps(self) -> dict[str, Step]:
        """By name, how each column that only ar() reads is made from a user's."""
        recipes = {} if self.formula is None else dict(self.formula.extras)
        term = self.structure.autoregression
        names = () if term is None else term.own_columns(self.task_column)
        return {name: recipes.get(name, Step.column(name)) for name in names}

    @property
    def series_inputs(self) -> list[str]:
        """The user's columns that place a row in its series."""
        return list(dict.fromkeys(x for step in self.series_steps.values() for x in step.columns()))

    @property
    def extra_inputs(self) -> list[str]:
        """The user's columns that the extras and any ar() read."""
        of_extras = [x for step in self.extra_steps.values() for x in step.columns()]
        return list(dict.fromkeys([*of_extras, *self.series_inputs]))

    @property
    def codes_in_files(self) -> Codes:
        """The codes for a file of new rows, in which NA is a label wherever it was in training."""
        labels = {each.name: each.levels or () for each in self.columns}
        labels |= {each.name: each.levels for each in self.structure.groupings}
        labels[self.task_column] = self.tasks
        with_na = [name for name in labels if "NA" in labels[name]]
        steps = {
            self.task_column: self.task_step,
            **dict(self.formula.recipes if self.formula else ()),
        }
        for name, step in steps.items():
            words = (*labels.get(name, ()), *(word for each in step.walk() for word in each.words))
            if any("NA" in word.split(":") for word in words):
                with_na += step.columns()
        kept = {name: self.codes.named(name) or () for name in with_na}
        return replace(self.codes, by_column={**self.codes.by_column, **kept})

    @property
    def parts(self) -> frozenset[str]:
        """Its terms' parts and its extras, which say which of a model's priors are used."""
        in_time = [] if self.structure.autoregression is None else [PART]
        of_others = (each.structure.parts for each in self.others)
        return self.structure.parts.union(
            [] if self.has_tasks else ["no bar"], self.target.extras.columns, in_time, *of_others
        )

    def with_structure(self, **changes: Any) -> "Schema":
        return replace(self, structure=self.structure.changed(**changes))

    @property
    def amounts(self) -> list[str]:
        """The columns that are read as numbers, with the target if its sd is to be its unit."""
        features = [column.name for column in self.columns if column.levels is None]
        is_scaled = self.target.kind == CONTINUOUS and not self.target.outcomes
        return [self.target.name, *features] if is_scaled else features

    def term_places(self, span: Span) -> list[int]:
        """List the weights after which a span's terms are named, which are R's columns for it."""
        columns = {column.name: column for column in self.columns}
        places = self.column_places()
        found = [INTERCEPT] if span.has_intercept else []
        for name in span.features:
            is_contrasted = columns[name].levels is not None and name not in span.cells
            first = places[name][columns[name].first] if is_contrasted else None
            found += [place for place in places[name] if place != first]
        return found

    def contrasts(self, span: Span | None = None) -> tuple[tuple[str, ...], np.ndarray]:
        """The terms that mean something alone, and a row of loadings on the weights for each.

        They are the intercept, at every first level; the features that are numbers; and each level
        but the first, less that first. Cells that stand in for the intercept each include it. The
        default span is that of the fixed effects.
        """
        span = span or self.coding.fixed
        names = self.weight_names
        loadings = np.eye(len(names))
        contrasted = {*span.features} - {*span.cells}
        for column, places in zip(self.columns, self.column_places().values(), strict=True):
            if column.levels is not None and column.name in contrasted:
                first = places[column.first]
                loadings[places, first] = -1
                loadings[INTERCEPT, first] = 1
        loadings[self.weight_places(span.cells)] += loadings[INTERCEPT]
        kept = self.term_places(span)
        return tuple(names[place] for place in kept), loadings[kept]

    def encode(self, frame: AnyFrame) -> np.ndarray:
        parts = [column.encode(frame[column.name]) for column in self.columns]
        return np.concatenate([np.empty((len(frame), 0)), *parts], 1)

    def encode_terms(self, frame: AnyFrame) -> dict[str, Any]:
        """Read what the terms need besides the features, as fields of `Rows`."""
        found = {
            "levels": [term.encode(frame) for term in self.structure.groupings],
            "covariates": [numbers(frame[name]) for name in self.structure.covariates],
        }
        return {name: np.column_stack(columns) for name, columns in found.items() if columns}

    def numbers(self, rows: Rows) -> dict[str, np.ndarray]:
        """Return, by name, the columns of these rows that the smooth terms read."""
        found = {}
        if rows.covariates is not None:
            found = dict(zip(self.structure.covariates, rows.covariates.T, strict=True))
        wanted = {name for term in self.structure.smooths for name in term.variables}
        return found | {name: self.values_of(name, rows) for name in wanted - found.keys()}

    def values_of(self, feature: str, rows: Rows) -> np.ndarray:
        """Return a feature's numbers in these rows, or a column for each of its levels."""
        places = self.column_places()[feature]
        found = rows.X[:, places.start - SLOPES.start : places.stop - SLOPES.start]
        has_levels = any(x.name == feature and x.levels is not None for x in self.columns)
        return found if has_levels else found[:, 0]

    def read(self, table: Any, task: Any = None, given: Mapping[str, Any] | None = None) -> Rows:
        """New rows, from a frame or from an array with their `task` labels. They stay in the
        user's units, without the intercept. `given` are extras, in place of their columns."""
        given = {role: values for role, values in (given or {}).items() if values is not None}
        check_alignment(X=table, task=task, **given)
        table = as_pandas(table)
        if isinstance(table, pd.DataFrame):
            known_names = [
                *self.task_inputs,
                self.target.name,
                *self.input_names,
                *self.extra_inputs,
            ]
            table = respell(table, known_names)
        elif task is None and self.has_tasks:
            raise InputError("Say which task each row belongs to, with task=labels.")
        frame = self._features(table).copy()
        labels = self._task_labels(table, task, frame)
        frame[self.task_column] = labels.array
        _complete(frame, self.codes.with_bare_na(table))

        codes, names = factorise(labels)
        known = positions(names, self.tasks)
        unseen = [name for name, place in zip(names, known, strict=True) if place < 0]
        if unseen and self.target.outcomes:
            raise InputError(
                f"This fit has no target {listing(unseen)}. Its targets are {listing(self.tasks)}."
            )
        if unseen:
            warn(
                f"Tasks not seen in training: {listing(unseen)}. Their rows are predicted as for "
                "a new task, from what all tasks share."
            )
        extras = self._extras(table, frame, given) | self._in_time(table, labels)
        others = tuple(x.rows_of(_complete(frame, x.codes), known[codes]) for x in self.others)
        return replace(self.rows_of(frame, known[codes]), others=others, **extras)

    def rows_of(self, frame: pd.DataFrame, task: np.ndarray) -> Rows:
        """Make the columns of its own predictor, for rows of a user's that have no gaps."""
        y = np.full(len(frame), np.nan)
        made = frame if self.formula is None else self.formula.applied(frame)
        return Rows(self.encode(made), task, y, **self.encode_terms(made))

    def _task_labels(self, table: Any, task: Any, frame: pd.DataFrame) -> pd.Series:
        """Take each row's task from `task`, or else make it from the table's columns."""
        if task is None and self.task_step.kind == "column":
            return select(table, self.task_inputs).iloc[:, 0]
        if task is None:
            inputs = select(table, self.task_inputs) if self.has_tasks else frame[[]]
            return self.task_step.values(_complete(inputs, self.codes), self.task_column)
        if np.isscalar(task):
            self._refuse_a_slip(table, task)
            task = [task] * len(frame)
        labels = vector(task, "task", frame)
        if not self.has_tasks and set(factorise(labels)[1]) - set(self.tasks):
            raise InputError("This fit's formula has no bar, and so no tasks. Leave task= out.")
        return labels

    def _extras(self, table: Any, frame: pd.DataFrame, given: dict[str, Any]) -> dict[str, Any]:
        """A new row has no weight or censoring. Without an se, the true value is predicted."""
        names = self.target.extras.columns
        for role in given.keys() - names.keys():
            raise InputError(f"This fit was made without {role}=, so it cannot predict with one.")
        present = set(map(str, getattr(table, "columns", ())))
        found = {}
        for role, step in self.extra_steps.items():
            inputs = list(dict.fromkeys(step.columns()))
            if role in given:
                values = [given[role]] * len(frame) if np.isscalar(given[role]) else given[role]
                found[role] = _complete(vector(values, role, frame).to_frame(role))[role]
            elif role not in ("sample_weight", "censored") and present.issuperset(inputs):
                found[role] = step.values(_complete(select(table, inputs), self.codes), names[role])
            elif role in _NEUTRAL:
                raise InputError(
                    f"This fit predicts from each row's {role}, but these rows have no column "
                    f"{listing(x for x in inputs if x not in present)}. Add it, or pass {role}=, "
                    f"which may be one number for all: {_NEUTRAL[role]}."
                )
        columns = pd.DataFrame({each.name: each.array for each in found.values()}, frame.index)
        extras = Extras(**{role: str(each.name) for role, each in found.items()})
        return replace(self.target, extras=extras).encode_extras(columns, np.zeros(len(frame)))

    def _in_time(self, table: Any, tasks: pd.Series) -> dict[str, np.ndarray]:
        """Place new rows in their series, unless they lack a column that ar() reads."""
        term = self.structure.autoregression
        inputs = [name for name in self.series_inputs if name != self.task_column]
        if term is None or not set(map(str, getattr(table, "columns", ()))).issuperset(inputs):
            return {}
        frame = _complete(select(table, inputs), self.codes).copy()
        frame[self.task_column] = tasks.array
        made = {name: step.values(frame, name).array for name, step in self.series_steps.items()}
        return term.encode(frame.assign(**made))

    def check_has_times(self, table: Any) -> None:
        """Refuse rows that lack the time of an ar(), whose forecasts would ignore their past."""
        term = self.structure.autoregression
        if term is None:
            return
        present = set(map(str, getattr(as_pandas(table), "columns", ())))
        if lacking := [x for x in self.series_steps[term.time].columns() if x not in present]:
            raise InputError(
                f"Under {term.name} a forecast needs each row's time, but these rows have no "
                f"column {listing(lacking)}. Give them as a frame that has it."
            )

    def _refuse_a_slip(self, table: Any, task: object) -> None:
        """A column's name or a probability, passed as `task`, would pass for a new task."""
        has_columns = set(map(str, getattr(table, "columns", ()))).issuperset(self.task_inputs)
        if self.has_tasks and has_columns and label(task) not in self.tasks:
            raise InputError(
                f"task={task!r} is no known task, and the table has a column "
                f"{listing(self.task_inputs)}. Leave task= out, or drop that column to predict for "
                "a new task."
            )

    def _features(self, table: Any) -> pd.DataFrame:
        names = self.input_names
        if isinstance(table, pd.DataFrame):
            _refuse_other_axes(names, table.columns)
            return select(table, names)
        frame = matrix_frame(table)
        if frame.shape[1] != len(names):
            raise InputError(
                f"X must be (rows, {len(names)}), as in training, but it is {frame.shape}."
            )
        if self.named and len(names) > 1:
            warn(f"X has no column names, so its columns are taken to be {listing(names)}.")
        return frame.set_axis(names, axis=1)
