"""`Tasks`: the rows of many related data sets, checked once."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import InputError, user_path
from taskgrove.datasets._dask import DaskTable, frame_table, is_dask
from taskgrove.datasets._encoding import (
    Roles,
    as_levels,
    as_pandas,
    check_alignment,
    column_names,
    matrix_frame,
    select,
    vector,
)
from taskgrove.datasets._readers import FileOptions, read_table
from taskgrove.datasets._tables import Table, checked_table, split_within_tasks


class Tasks:
    """Rows of features and a target, each belonging to one task.

    Make one with `Tasks.from_frame`, `Tasks.from_file`, `Tasks.from_arrays` or `Tasks.from_dask`.
    """

    _table: Table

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
        frame = as_pandas(frame)
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
        roles = Roles.of(
            target, task, features, likelihood=likelihood, positive=positive, missing=missing
        )
        return cls._holding(checked_table(frame, roles))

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
    ) -> Self:
        """Read a Dask DataFrame as `from_frame` would read its rows, which stay with the workers.

        This takes one pass over the partitions, and a fit takes more. It needs the extra `dask`.
        """
        roles = Roles.of(
            target, task, features, likelihood=likelihood, positive=positive, missing=missing
        )
        return cls._holding(frame_table(frame, roles))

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
        roles = Roles.of(
            target, task, features, likelihood=likelihood, positive=positive, missing=missing
        )
        codes = [] if categorical is None else column_names(categorical)
        options = FileOptions(sheet, separator, decimal, encoding)
        return cls._holding(_table_at(user_path(path), roles, codes, options))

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
        X = as_pandas(X)
        named = isinstance(X, pd.DataFrame | pd.Series)
        frame = matrix_frame(X)
        frame = select(frame, frame.columns).copy()
        for role, values in (("y", y), ("task", task)):
            name = role
            while name in frame.columns:
                name += "_"
            frame.insert(0, name, vector(values, role, frame).array)
        roles = Roles(
            frame.columns[1],
            frame.columns[0],
            likelihood=likelihood,
            positive=positive,
            missing=missing,
        )
        return cls._holding(checked_table(frame, roles, named=named))

    @classmethod
    def _holding(cls, table: Table) -> Self:
        self = object.__new__(cls)
        self._table = table
        return self

    @property
    def tasks(self) -> tuple[str, ...]:
        """The task labels, as text, in order."""
        return self._table.schema.tasks

    @property
    def features(self) -> tuple[str, ...]:
        """The features, with a name `column=level` for each level of a text column."""
        return self._table.schema.weight_names[1:]

    @property
    def likelihood(self) -> str:
        """Either "gaussian" or "logistic"."""
        return self._table.schema.target.likelihood

    @property
    def positive(self) -> str | None:
        """The positive class of a binary target."""
        return self._table.schema.target.positive

    @property
    def y(self) -> np.ndarray:
        """The target. A binary one is 1 for the positive class and 0 for the other. An unlabelled
        row has NaN."""
        return self._table.in_memory("y", "Take the column from the Dask frame. ").rows.y

    def to_frame(self) -> pd.DataFrame:
        """The rows: the task, the target and the feature columns."""
        return self._table.in_memory("to_frame", "Use the Dask frame itself. ").frame.copy()

    def split(self, train: float, seed: int = 0) -> tuple[Self, Self]:
        """Split each task at random into training rows and held-out rows.

        `train` is the training rows a task: a whole number, or a share between 0 and 1. A task
        with fewer rows gives all it has, and every task gives at least one. Unlabelled rows are
        not counted, and all go with the training rows.
        """
        table = self._table.in_memory(
            "split", "Split the Dask frame first, with its random_split. "
        )
        training, held_out = split_within_tasks(table, train, seed)
        return self._holding(training), self._holding(held_out)

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<Tasks: {self._table.description()}>"


def _table_at(path: Path, roles: Roles, codes: list[str], options: FileOptions) -> Table:
    """A file's, or a folder's. `codes` are the features to take for levels."""
    labels = [roles.task, *codes]
    others = [roles.target, *(roles.features or ())]
    rest = roles.features is None
    if path.is_dir():
        from taskgrove.datasets._dask import folder_partitions, refuse_file_options  # slow

        refuse_file_options(path, options)
        partitions, columns = folder_partitions(path, labels, others, rest=rest, categories=codes)
        select(pd.DataFrame(columns=columns), codes)
        return DaskTable(partitions, roles.among(columns), every_column=False)
    frame = read_table(path, labels, others, options, rest=rest)
    return checked_table(as_levels(frame, select(frame, codes).columns), roles)


def table_of(data: object) -> Table:
    """What a user's `Tasks` hold."""
    if not isinstance(data, Tasks):
        raise InputError(
            f"Expected Tasks, not {type(data).__name__}. Make them with "
            "Tasks.from_frame(frame, target=..., task=...) or Tasks.from_arrays(X, y, task)."
        )
    return data._table  # noqa: SLF001


def tasks_of(table: Table, kind: type[Tasks] = Tasks) -> Tasks:
    """A table as users hold it."""
    return kind._holding(table)  # noqa: SLF001
