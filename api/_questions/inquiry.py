"""A fit with all that is known of its rows, from which every answer here is worked out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, quoted, suggestion
from taskgrove._questions.inputs import (
    columns_read,
    input_of,
    inputs_of_features,
    levelled_features,
    moving_columns,
    offset_steps,
    own_steps,
    predictor_steps,
    read_as_levels,
)
from taskgrove._state import Input, Record
from taskgrove.datasets._columns import numbers, spellings
from taskgrove.datasets._dask import DaskTable, sampled_table
from taskgrove.datasets._encoding import Design, Extras, Formula, Rows, Schema, root_of_rows
from taskgrove.datasets._tables import LocalTable, Table

NEGLIGIBLE = 1e-7  # the sd of a combination of standardised columns in which no row differs
_FLAT = 1e-12  # a precision beside the greatest, which is only rounding
_SAMPLES: WeakKeyDictionary[DaskTable, LocalTable] = WeakKeyDictionary()


class WeightedRows(NamedTuple):
    """Rows of the user's own columns, whose weights add up to 1."""

    frame: pd.DataFrame
    weights: Float[np.ndarray, " N"]

    def thinned(self, most: int) -> "WeightedRows":
        """Keep this many of the rows, always the same ones."""
        if len(self.weights) <= most:
            return self
        kept = np.sort(np.random.default_rng(0).choice(len(self.weights), most, replace=False))
        return WeightedRows(self.frame.iloc[kept], self.weights[kept] / self.weights[kept].sum())

    def crossed(self, other: "WeightedRows") -> "WeightedRows":
        """Pair each of these rows with each of the others, whose columns replace any of these."""
        first, second = np.divmod(
            np.arange(len(self.weights) * len(other.weights)), len(other.weights)
        )
        frame = side_by_side(self.frame, first, other.frame, second)
        return WeightedRows(frame, self.weights[first] * other.weights[second])


ONE_ROW = WeightedRows(pd.DataFrame(index=[0]), np.ones(1))


def side_by_side(
    first: pd.DataFrame, rows: np.ndarray, second: pd.DataFrame, others: np.ndarray
) -> pd.DataFrame:
    """Join these rows of one frame to those rows of another, whose columns win."""
    columns = {name: values.array[rows] for name, values in first.items() if name not in second}
    columns |= {name: values.array[others] for name, values in second.items()}
    return pd.DataFrame(columns, pd.RangeIndex(len(rows)), copy=False)


def _sample_of(table: DaskTable) -> LocalTable:
    """Bring a sample of a table's rows into memory, in one pass, which is made only once."""
    if table not in _SAMPLES:
        request = table.reader.request
        _SAMPLES[table] = sampled_table(table.partitions, request, table.schema, len(table))
    return _SAMPLES[table]


@dataclass(frozen=True, eq=False)
class Inquiry:
    """A record and its training table, which a loaded fit may lack."""

    record: Record
    table: Table | None

    @property
    def has_rows(self) -> bool:
        return self.table is not None

    @cached_property
    def _local(self) -> LocalTable:
        """The training rows in memory, which for a large table on Dask are a sample of them."""
        if self.table is None:
            raise InputError(
                "over='rows' needs the training rows, and a saved fit has only sums. Pass them as "
                "data=, or use over='grid'."
            )
        if isinstance(self.table, DaskTable):
            return _sample_of(self.table)
        return self.table.in_memory("This")

    @property
    def on_sampling(self) -> list[str]:
        """Say so, if the rows at hand are only a sample of the table's."""
        if self.table is None or len(self._local) == len(self.table):
            return []
        return [
            f"The rows stay on Dask, so averages are over a sample of {len(self._local):,}. "
            "The intervals leave out the error of that sample."
        ]

    def _too_old(self) -> InputError:
        return InputError(
            "This fit was saved before taskgrove kept a grid and a formula's terms. Pass its "
            "training rows as data=, or fit it again."
        )

    @property
    def formula(self) -> Formula | None:
        """The formula with its terms and its target's recipe, which an older file lacks."""
        formula = (self.record if self.table is None else self.table).schema.formula
        if formula is not None and formula.terms is None:
            raise self._too_old()
        return formula

    @cached_property
    def rows(self) -> WeightedRows:
        """The labelled rows. Each counts as often as its weight and its trials say."""
        rows = self._local.rows
        schema = self.record.schema
        weights = rows.labelled * (1.0 if rows.multiplicity is None else rows.multiplicity)
        frame = self._local.as_given()[columns_read(predictor_steps(schema) | offset_steps(schema))]
        if not weights.all():
            frame, weights = frame[weights > 0], weights[weights > 0]
        return WeightedRows(frame, weights / weights.sum())

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """Each of the user's columns that the predictor reads, by name."""
        record = self.record
        if record.outline is not None:
            return {each.name: each for each in record.outline.inputs}
        if self.has_rows:
            frame, weights = self.rows
            levelled = read_as_levels(record.schema)
            found = {name: input_of(frame[name], weights, levelled) for name in frame}
            # A sample may miss a rare level.
            return found | (levelled_features(record) if self.on_sampling else {})
        of_features = inputs_of_features(record)
        if of_features is None:
            raise self._too_old()
        return of_features

    def input(self, name: object) -> Input:
        """Find a column by its name, or say which one may be meant."""
        if not np.isscalar(name):
            raise InputError(f"Name one column, not {name!r}. Further columns go in by=.")
        (text,) = spellings([str(name)], self.inputs)
        schema = self.record.schema
        steps = predictor_steps(schema) | offset_steps(schema)
        if any(text in moving_columns(step) for step in steps.values()):
            return self.inputs[text]
        made_from = predictor_steps(schema).get(text)
        hint = suggestion(text, self.inputs) if self.inputs else "The model has no features."
        if text in self.inputs:
            hint = "It is read only by ave(), whose groups keep their training values."
        elif made_from is not None:
            hint = f"Name the table's own column, {quoted(next(made_from.columns()))}."
        elif text == schema.task_column:
            hint = "It names the tasks, which are averaged over. For each one, see task_effects."
        elif text in (each.name for each in schema.structure.groupings):
            hint = "It is a grouping, which is averaged over. For each level, see levels."
        raise InputError(f"This fit has no feature that moves with a column {quoted(text)}. {hint}")

    @cached_property
    def root(self) -> Float[np.ndarray, "M D"]:
        """R, where R'R is the second moments of the standardised columns, before any mixing."""
        record = self.record
        if record.root is not None:
            return record.root
        if self.table is None:
            raise self._too_old()
        unmixed = record.scaling._replace(basis=None)
        return root_of_rows(
            unmixed.standardise(self._local.rows.only_labelled(), self.table.schema)
        )

    @cached_property
    def unseen(self) -> Float[np.ndarray, "D U"]:
        """The directions in the model's weights along which no training row's predictor moves."""
        record = self.record
        if record.root is None and (sites := record.posterior.joint.sites) is not None:
            # The tasks' sites weight the rows otherwise, but are flat in the same directions.
            sizes, axes = np.linalg.eigh(sites.precision.sum(0))
            return axes[:, sizes < _FLAT * sizes[-1]]
        _, sds, axes = np.linalg.svd(self.root)
        null = axes[(sds > NEGLIGIBLE).sum() :].T
        basis = self.record.scaling.basis
        if basis is None or not null.size:
            return null
        return np.linalg.qr(np.linalg.solve(basis, null))[0]

    def design(self, frame: pd.DataFrame, task: int = 0) -> Design:
        """Encode rows of the user's columns, each with a new level of every grouping."""
        schema = self.record.schema
        return self.record.scaling.standardise(_rows_of(schema, frame, task), schema)


def _rows_of(schema: Schema, frame: pd.DataFrame, task: int) -> Rows:
    made = {name: step.values(frame, name) for name, step in own_steps(schema).items()}
    named = schema.target.extras.columns
    offsets = {role: named[role] for role in offset_steps(schema)}
    made |= {named[k]: step.values(frame, named[k]) for k, step in offset_steps(schema).items()}
    columns = pd.DataFrame(made, frame.index, copy=False)
    count = len(frame)
    rows = Rows(
        schema.encode(columns),
        np.full(count, task),
        np.full(count, np.nan),
        levels=np.full((count, len(schema.structure.groupings)), -1),
        offset=Extras(**offsets).encode(columns).get("offset"),
    )
    if covariates := [numbers(columns[name]) for name in schema.structure.covariates]:
        rows = replace(rows, covariates=np.column_stack(covariates))
    return replace(rows, others=tuple(_rows_of(other, frame, task) for other in schema.others))
