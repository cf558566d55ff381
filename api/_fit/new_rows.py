"""New rows, which may leave out the column of the task or of a grouping to mean its population."""

import difflib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import Bool, Int, collected_warnings, quoted, warn
from taskgrove._questions import columns_read, predictor_steps
from taskgrove._state import Record
from taskgrove.datasets._columns import as_pandas, factorise, matrix_frame, respell, spellings
from taskgrove.datasets._encoding import Design, Schema, Step
from taskgrove.datasets._tasks import Tasks, table_of

Given = dict[str, Any]  # the offset and the like, where they are passed apart from the rows

_ANY = "(any level at all)"  # the label that fills a column which was left out
_SLIP = 0.75  # how alike two columns' names are, where one may be a slip for the other


def _label_steps(schema: Schema) -> list[Step]:
    """Return the recipes of the task's labels, and then of each grouping's."""
    of_curves = [schema.task_step for term in schema.structure.smooths if term.is_by_task]
    return [schema.task_step, *_grouping_steps(schema), *of_curves]


def _grouping_steps(schema: Schema) -> list[Step]:
    """Return the recipe of each grouping's labels, for each of a row's predictors in turn."""
    found = []
    for own in schema.predictors:
        recipes = {} if own.formula is None else dict(own.formula.recipes)
        found += [recipes.get(x.name, Step.column(x.name)) for x in own.structure.groupings]
    return found


def _are_by_task(schema: Schema) -> Bool[np.ndarray, " 1+G"]:
    """Say which parts follow a row's task: the task itself, and the tasks' own curves."""
    places = np.arange(len(_label_steps(schema)))
    return (places == 0) | (places > len(_grouping_steps(schema)))


def optional_columns(schema: Schema) -> list[str]:
    """List the columns that only say which task, or which level of a grouping, a row is in."""
    needed = {*columns_read(predictor_steps(schema)), *columns_read(schema.extra_steps)}
    steps = _label_steps(schema)[bool(schema.target.outcomes) : 1 + len(_grouping_steps(schema))]
    names = dict.fromkeys(name for step in steps for name in step.columns())
    labels = [
        x for own in schema.predictors for x in (own.formula.labels if own.formula else names)
    ]
    return [name for name in names if name in labels and name not in needed]


def _used_columns(schema: Schema) -> list[str]:
    return [*schema.task_inputs, schema.target.name, *schema.input_names, *schema.extra_inputs]


def absent_columns(schema: Schema, X: Any, task: Any) -> list[str]:
    """List the optional columns that a frame lacks. Only a frame can leave one out."""
    if isinstance(X, Tasks) or not hasattr(X, "columns"):
        return []
    present = spellings(getattr(X, "column_names", X.columns), _used_columns(schema))
    is_given = task is not None
    stated = {
        *present,
        *(x for x in schema.task_inputs if is_given and x not in schema.input_names),
    }
    return [name for name in optional_columns(schema) if name not in stated]


def _warn_of_slips(schema: Schema, frame: pd.DataFrame, absent: list[str]) -> None:
    unused = {str(x).casefold(): x for x in frame.columns if x not in _used_columns(schema)}
    for name in absent:
        for near in difflib.get_close_matches(name.casefold(), unused, 1, _SLIP):
            warn(
                f"These rows have no column {quoted(name)}, so they stand for its whole "
                f"population. If {quoted(unused[near])} is that column, rename it."
            )


def for_population(record: Record, X: Any, task: Any) -> Record:
    """Return the record that predicts these rows. If they leave out their task, its new task is
    one of the population."""
    record, schema = record.whole, record.schema
    if task is not None or set(absent_columns(schema, X, task)).isdisjoint(schema.task_inputs):
        return record
    return record.with_posterior(record.population.with_its_new_task(record.posterior))


class NewRows(NamedTuple):
    """Rows that a fit has read. Its *parts* are the task, each grouping, and the tasks' curves."""

    design: Design
    is_absent: Bool[np.ndarray, " 1+G"]  # whether each part was left out
    frame: Any  # as it was read, with every column
    task: Any

    @classmethod
    def of(
        cls, record: Record, X: Any, task: Any, given: Given, *, quiet: bool = False
    ) -> "NewRows":
        """Read a frame, an array or `Tasks`. `quiet` gives no warning of new tasks and levels."""
        schema = record.schema
        X = table_of(X).in_memory("This").as_given() if isinstance(X, Tasks) else as_pandas(X)
        absent = absent_columns(schema, X, task)
        if isinstance(X, pd.DataFrame):
            X = respell(X, _used_columns(schema))
            _warn_of_slips(schema, X, absent)
        if absent:
            filler = pd.Categorical.from_codes(np.zeros(len(X), int), [_ANY])
            X = pd.concat([X, pd.DataFrame(dict.fromkeys(absent, filler), X.index)], axis=1)
        with collected_warnings() as messages:
            design = record.read(X, task, given)
        if design.times is None and (design.task >= 0).any() and not quiet:
            schema.check_has_times(X)
        of_labels = ("Tasks not seen", "Levels of") if quiet else ()
        for message in messages:
            if _ANY not in message and not message.startswith(of_labels):
                warn(message)
        is_absent = np.array([any(x in absent for x in s.columns()) for s in _label_steps(schema)])
        is_absent[_are_by_task(schema)] &= task is None
        return cls(design, is_absent, X, task)

    def _named(self, schema: Schema) -> pd.DataFrame:
        if isinstance(self.frame, pd.DataFrame):
            return self.frame
        return matrix_frame(self.frame).set_axis(schema.input_names, axis=1)

    def labels(self, schema: Schema) -> Int[np.ndarray, "N 1+G"]:
        """Number each part's labels, so that rows with the same new one can share its effect.

        A part that was left out has a label of its own in each row.
        """
        frame = self._named(schema)
        of_task, *of_groupings = _label_steps(schema)
        if self.task is None:
            tasks = of_task.values(frame, "labels")
        else:
            tasks = pd.Series(np.broadcast_to(np.ravel(np.array(self.task, object)), len(frame)))
        parts = zip(of_groupings, _are_by_task(schema)[1:], strict=True)
        columns = [tasks if by_task else step.values(frame, "labels") for step, by_task in parts]
        found = np.column_stack([factorise(each)[0] for each in (tasks, *columns)])
        found[:, self.is_absent] = np.arange(len(found))[:, None]
        return found

    def with_own_series(self, schema: Schema, *, are_all_new: bool = False) -> Design:
        """Return the design, in which each new series of ar() has a number of its own."""
        design = self.design
        term = schema.structure.autoregression
        if term is None or design.series is None:
            return design
        keys = [self.labels(schema)[:, 0]]
        if term.group in schema.series_steps:
            step = schema.series_steps[term.group]
            names = [x for x in step.columns() if x != schema.task_column]
            keys += [factorise(self._named(schema)[name])[0] for name in names]
        own = len(term.labels) + np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1]
        is_new = (design.series < 0) | (design.task < 0) | are_all_new
        return replace(design, series=np.where(is_new, own.ravel(), design.series))
