"""`Tasks`: the rows of many related data sets, checked once."""

import os
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core.errors import InputError, warn, whole_number
from taskgrove._core.text_files import user_path
from taskgrove.datasets._dask.partitions import Partitions, dask_module, is_dask, with_only
from taskgrove.datasets._encoding.columns import describe, gaps, numbers, warn_of_an_id
from taskgrove.datasets._encoding.frames import (
    as_pandas,
    check_alignment,
    matrix_frame,
    select,
    vector,
)
from taskgrove.datasets._encoding.labels import (
    as_levels,
    factorise,
    to_spell,
    warn_of_lookalikes,
    warn_of_rounded_ids,
)
from taskgrove.datasets._encoding.limits import check_size
from taskgrove.datasets._encoding.missing import usable_rows
from taskgrove.datasets._encoding.outliers import Extremes, outlier_warnings
from taskgrove.datasets._encoding.roles import check_roles, column_names, in_roles
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.target import Target, describe_target
from taskgrove.datasets._readers.tables import read_table
from taskgrove.datasets._tables.folds import random_ranks


class Tasks:
    """Rows of features and a target, each belonging to one task.

    Make one with `Tasks.from_frame`, `Tasks.from_file`, `Tasks.from_arrays` or `Tasks.from_dask`.
    """

    _frame: pd.DataFrame
    _schema: Schema
    _X: np.ndarray
    _y: np.ndarray
    _task: np.ndarray
    _doubts: tuple[str, ...] = ()  # warnings about the values, which a fit keeps

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("Use Tasks.from_frame, Tasks.from_file or Tasks.from_arrays.")

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        target: Hashable,
        task: Hashable,
        features: Sequence[Hashable] | None = None,
        *,
        likelihood: str | None = None,
        positive: object = None,
        missing: str = "error",
    ) -> Self:
        """Read a frame of pandas, polars or pyarrow.

        Args:
            target: The column to predict.
            task: The column that says which task a row belongs to.
            features: The columns to predict from. The default is all the others.
            likelihood: "gaussian" or "logistic". The default is logistic for two values.
            positive: The class whose probability is predicted.
            missing: "error"; "drop" to drop rows with a missing or infinite value; or
                "unlabelled" to keep rows that lack only their target, for a model with `inputs`.
        """
        if isinstance(frame, str | os.PathLike):
            raise InputError("Expected a DataFrame, not a path. For a file, use Tasks.from_file.")
        if is_dask(frame):
            raise InputError("This is a Dask frame. Use Tasks.from_dask, or compute it first.")
        if not isinstance(frame := as_pandas(frame), pd.DataFrame):
            raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
        chosen = in_roles(frame, target, task, features)
        return cls._check(chosen, likelihood, positive, missing, named=True)

    @classmethod
    def from_dask(
        cls,
        frame: Any,
        target: Hashable,
        task: Hashable,
        features: Sequence[Hashable] | None = None,
        *,
        likelihood: str | None = None,
        positive: object = None,
        missing: str = "error",
    ) -> "Tasks":
        """Read a Dask DataFrame as `from_frame` would read its rows, which stay with the workers.

        This takes one pass over the partitions, and a fit takes more. It needs the extra `dask`.
        """
        dask_module("dask.dataframe")
        if not is_dask(frame):
            raise InputError(
                f"Expected a Dask DataFrame, not {type(frame).__name__}. For a frame in memory, "
                "use Tasks.from_frame, and for a folder of Parquet files, Tasks.from_file."
            )
        names = tuple(in_roles(pd.DataFrame(columns=frame.columns), target, task, features))
        partitions = Partitions.of(with_only(frame, names))
        return _on_dask(partitions, names, features is None, likelihood, positive, missing)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        target: str,
        task: str,
        features: Sequence[str] | None = None,
        *,
        categorical: Sequence[str] = (),
        sheet: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        likelihood: str | None = None,
        positive: object = None,
        missing: str = "error",
    ) -> Self:
        """Read a CSV, TSV, Excel or Parquet file. The other options are those of `from_frame`.

        The file may be compressed, and "-" is the standard input. A folder of Parquet files is one
        table, whose rows stay on Dask, as with `from_dask`.

        Args:
            categorical: Features to take for levels, though they look like numbers or dates.
            sheet: The name of a workbook's sheet. The default is the one that has the columns.
            separator: What stands between the cells of a text file. The default is to find it.
            decimal: "." or ",". The default is what the file's numbers prove.
            encoding: A text file's, such as "cp1250". The default is UTF-8 or UTF-16, or else
                Windows-1252, with a warning.
        """
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"Expected a path, not {type(path).__name__}. For a frame, use Tasks.from_frame."
            )
        codes = [] if categorical is None else column_names(categorical)
        chosen = None if features is None else column_names(features)
        check_roles(target, task)
        path = user_path(path)
        wanted = [str(task), *codes], [str(target), *(chosen or [])]
        how: dict[str, Any] = {
            "sheet": sheet,
            "separator": separator,
            "decimal": decimal,
            "encoding": encoding,
        }
        if path.is_dir():
            from taskgrove.datasets._dask.parquet_folders import (
                folder_partitions,
                refuse_file_options,
            )

            refuse_file_options(path, **how)
            parts, columns = folder_partitions(path, *wanted, rest=chosen is None, categories=codes)
            select(header := pd.DataFrame(columns=columns), codes)
            names = tuple(in_roles(header, target, task, chosen))
            return _on_dask(parts, names, False, likelihood, positive, missing)
        frame = read_table(path, *wanted, rest=chosen is None, **how)
        frame = as_levels(frame, select(frame, codes).columns)
        return cls.from_frame(
            frame, target, task, chosen, likelihood=likelihood, positive=positive, missing=missing
        )

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        task: Any,
        *,
        likelihood: str | None = None,
        positive: object = None,
        missing: str = "error",
    ) -> Self:
        """Read X of shape (rows, features), with one target value and one task label a row.

        The features are called x0, x1 and so on, unless X is a frame. The options are those of
        `from_frame`.
        """
        check_alignment(X=X, y=y, task=task)
        named = isinstance(X := as_pandas(X), pd.DataFrame | pd.Series)
        frame = matrix_frame(X)
        frame = select(frame, frame.columns).copy()
        for role, values in (("y", y), ("task", task)):
            name = role
            while name in frame.columns:
                name += "_"
            frame.insert(0, name, vector(values, role, frame).array)
        return cls._check(frame, likelihood, positive, missing, named=named)

    @classmethod
    def _check(
        cls,
        frame: pd.DataFrame,
        likelihood: str | None,
        positive: object,
        missing: str,
        named: bool,
    ) -> Self:
        """Read a frame whose columns are the task, the target, and then the features."""
        if not len(frame):
            raise InputError("The table has no rows.")
        frame, labelled = usable_rows(frame, missing)
        target = describe_target(frame.iloc[labelled, 1], likelihood, positive)
        self = cls._encode(frame, target, named)
        schema = self._schema
        levels = {each.name: each.levels for each in schema.columns if each.levels is not None}
        for name, labels in {schema.task_column: schema.tasks, **levels}.items():
            warn_of_lookalikes(name, labels)
            warn_of_rounded_ids(name, to_spell(pd.factorize(frame[name])[1]))
        for column in schema.columns:
            warn_of_an_id(frame[column.name], column)
        amounts = {name: numbers(frame[name][labelled]) for name in schema.amounts}
        extremes = {name: Extremes.of(values) for name, values in amounts.items()}
        self._doubt(outlier_warnings(extremes, self._labelled_count))
        return self

    def _doubt(self, messages: tuple[str, ...]) -> None:
        self._doubts = messages
        for message in messages:
            warn(message)

    @classmethod
    def _encode(cls, frame: pd.DataFrame, target: Target, named: bool) -> Self:
        self = object.__new__(cls)
        task_column, _, *features = frame.columns
        self._task, labels = factorise(frame[task_column])
        labelled = ~gaps(frame[target.name])
        self._y = np.full(len(frame), np.nan)
        self._y[labelled] = target.encode(frame[target.name][labelled])
        columns = tuple(describe(frame[name]) for name in features)
        check_size(len(frame), len(labels), columns, task_column)
        self._schema = Schema(target, task_column, labels, columns, named)
        self._X = self._schema.encode(frame)
        # Each column's kind is settled here, so that a part of the rows is read the same way.
        self._frame = frame.astype(
            {c.name: float if c.levels is None else "category" for c in columns}
        )
        self._y.flags.writeable = False
        return self

    @property
    def tasks(self) -> tuple[str, ...]:
        """The task labels, as text, in order."""
        return self._schema.tasks

    @property
    def features(self) -> tuple[str, ...]:
        """The features, with a name `column=level` for each level of a text column."""
        return self._schema.weight_names[1:]

    @property
    def likelihood(self) -> str:
        """Either "gaussian" or "logistic"."""
        return self._schema.target.likelihood

    @property
    def positive(self) -> str | None:
        """The positive class of a binary target."""
        return self._schema.target.positive

    @property
    def y(self) -> np.ndarray:
        """The target. A binary one is 1 for the positive class and 0 for the other. An unlabelled
        row has NaN."""
        return self._y

    @property
    def _labelled(self) -> np.ndarray:
        return ~np.isnan(self._y)

    @property
    def _labelled_count(self) -> int:
        return int(self._labelled.sum())

    def to_frame(self) -> pd.DataFrame:
        """The rows: the task, the target and the feature columns."""
        return self._frame.copy()

    def split(self, train: float, seed: int = 0) -> tuple[Self, Self]:
        """Split each task at random into training rows and held-out rows.

        `train` is the training rows a task: a whole number, or a share between 0 and 1. A task
        with fewer rows gives all it has, and every task gives at least one. Unlabelled rows are
        not counted, and all go with the training rows.
        """
        task = self._task[self._labelled]
        counts = np.bincount(task)
        if isinstance(train, Real) and 0 < train < 1:
            kept = np.maximum(np.round(train * counts), 1)
        else:
            kept = np.full(len(counts), whole_number(train, "train, if not a share,", 1))
        rng, chosen = np.random.default_rng(whole_number(seed, "seed", 0)), ~self._labelled
        chosen[self._labelled] = random_ranks(task, rng) < kept[task]
        if chosen.all():
            raise InputError(f"train={train} leaves no row to hold out.")
        whole = self._seen_from(chosen)
        return whole._take(chosen), whole._take(~chosen)

    def _seen_from(self, training: np.ndarray) -> Self:
        """The same rows, with any features that are learned from rows learned from these alone."""
        return self

    def _take(self, rows: np.ndarray) -> Self:
        part = self._encode(self._frame[rows], self._schema.target, self._schema.named)
        part._doubts = self._doubts
        return part

    def __len__(self) -> int:
        return len(self._y)

    def __repr__(self) -> str:
        unlabelled = len(self) - self._labelled_count
        note = f" ({unlabelled:,} unlabelled)" if unlabelled else ""
        return (
            f"<Tasks: {len(self):,} rows{note}, {len(self.tasks):,} tasks, "
            f"{len(self.features):,} features; {self._schema.target}>"
        )


def _on_dask(
    partitions: Partitions,
    names: tuple[str, ...],
    every_column: bool,
    likelihood: str | None,
    positive: object,
    missing: str,
) -> Any:
    from taskgrove.datasets._dask.survey import Request
    from taskgrove.datasets._dask.table import PartitionedTasks

    request = Request(names, missing, every_column)
    return PartitionedTasks._of(partitions, request, likelihood, positive)
