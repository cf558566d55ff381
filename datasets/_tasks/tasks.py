"""`Tasks`: the rows of many related data sets, checked once."""

import os
from collections.abc import Hashable, Sequence
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from taskgrove._core import InputError, user_path
from taskgrove.datasets._columns import (
    as_pandas,
    check_alignment,
    matrix_frame,
    select,
    vector,
)
from taskgrove.datasets._dask import frame_table
from taskgrove.datasets._encoding import Extras, Roles, column_names
from taskgrove.datasets._readers import FileOptions
from taskgrove.datasets._tables import Table, split_within_tasks
from taskgrove.datasets._tasks.options import FeatureOptions, TargetOptions, with_options
from taskgrove.datasets._tasks.sources import local_frame, table_at, table_by_formula, table_in
from taskgrove.datasets._terms import SLOPES


class Tasks:
    """Rows of features and a target, each belonging to one task.

    Make one with `Tasks.from_frame`, `Tasks.from_formula`, `Tasks.from_file`, `Tasks.from_arrays`
    or `Tasks.from_dask`.
    """

    _table: Table

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("Use Tasks.from_frame, Tasks.from_file or Tasks.from_arrays.")

    @classmethod
    @with_options
    def from_frame(
        cls,
        frame: Any,
        target: Hashable | Sequence[Hashable],
        task: Hashable | None = None,
        features: Sequence[Hashable] | None = None,
        **options: Unpack[FeatureOptions],
    ) -> Self:
        """Read a frame of pandas, polars or pyarrow.

        Args:
            frame: The table, with a row for each observation.
            target: The column to predict. Or a list of columns, each of which is then a task, and
                is standardised by its own sd.
            task: The column that says which task a row belongs to.
            features: The columns to predict from. The default is all the others.
            **options: Any of `FeatureOptions` and `TargetOptions`.

        Returns:
            The rows, checked.

        Raises:
            InputError: If a column is absent, or its values cannot be used. The message says which.

        Examples:
            >>> import pandas as pd
            >>> import taskgrove as tg
            >>> frame = pd.DataFrame(
            ...     {
            ...         "shop": ["north", "north", "south", "south"],
            ...         "price": [1.0, 1.5, 1.2, 2.0],
            ...         "sky": ["sun", "rain", "rain", "sun"],
            ...         "sales": [30.0, 22.0, 41.0, 35.0],
            ...     }
            ... )
            >>> data = tg.Tasks.from_frame(frame, target="sales", task="shop")
            >>> data.tasks
            ('north', 'south')
            >>> data.features
            ('price', 'sky=rain', 'sky=sun')
        """
        if isinstance(frame, str | os.PathLike):
            raise InputError("Expected a DataFrame, not a path. For a file, use Tasks.from_file.")
        frame = local_frame(frame)
        roles = Roles.of(target, task, features, **options)
        return cls._holding(table_in(frame, roles))

    @classmethod
    @with_options
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        task: str | None = None,
        sheet: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        **options: Unpack[TargetOptions],
    ) -> Self:
        """Read a table as a formula in lme4's syntax says. The formula is never run as code.

        The first term with a bar names the task, which carries the tree. Others are groupings.
        Transforms are applied again to the rows that a fit predicts. The formula may hold
        `offset(...)` and `cbind(successes, failures)` in place of those options.

        Args:
            formula: Such as `"y ~ x * C(kind) + s(age) + (x | school) + (1 | teacher)"`.
            data: A frame of pandas, polars or pyarrow, or the path of a file.
            task: Another grouping of the formula to make the task, such as "item" or "a:b".
            sheet: For a file, as in `from_file`.
            separator: Likewise.
            decimal: Likewise.
            encoding: Likewise.
            **options: Any of `TargetOptions`.

        Returns:
            The rows, checked.

        Raises:
            InputError: If the formula cannot be read or fitted. The message points at the place.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare")
            >>> formula = "log_bikers ~ temp + I(temp^2) + C(workingday) + (temp | hr)"
            >>> tg.Tasks.from_formula(formula, frame).features
            ('temp', 'I(temp^2)', 'workingday=0', 'workingday=1')
        """
        reading = FileOptions(sheet, separator, decimal, encoding)
        return cls._holding(table_by_formula(formula, data, reading, {"task": task, **options}))

    @classmethod
    @with_options
    def from_dask(
        cls,
        frame: Any,
        target: Hashable,
        task: Hashable,
        features: Sequence[Hashable] | None = None,
        **options: Unpack[FeatureOptions],
    ) -> Self:
        """Read a Dask DataFrame as `from_frame` would read its rows, which stay with the workers.

        This takes one pass over the partitions, and a fit takes more. It needs the extra `dask`.
        The options `se` and `order` are not served on Dask, and so are refused.

        Args:
            frame: The Dask DataFrame.
            target: The column to predict.
            task: The column that says which task a row belongs to.
            features: The columns to predict from. The default is all the others.
            **options: Any of `FeatureOptions` and `TargetOptions`.

        Returns:
            The rows, checked, and still on Dask.
        """
        roles = Roles.of(target, task, features, **options)
        return cls._holding(frame_table(frame, roles))

    @classmethod
    @with_options
    def from_file(
        cls,
        path: str | os.PathLike[str],
        target: str | Sequence[str],
        task: str | None = None,
        features: Sequence[str] | None = None,
        *,
        categorical: Sequence[str] = (),
        sheet: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        **options: Unpack[FeatureOptions],
    ) -> Self:
        """Read a CSV, TSV, Excel or Parquet file.

        Args:
            path: The file, which may be compressed, or "-" for the standard input. A folder of
                Parquet files is one table, whose rows stay on Dask, as with `from_dask`.
            target: The column to predict. Or a list of columns, each of which is then a task, and
                is standardised by its own sd.
            task: The column that says which task a row belongs to.
            features: The columns to predict from. The default is all the others.
            categorical: Features to take for levels, though they look like numbers or dates.
            sheet: The name of a workbook's sheet. The default is the one that has the columns.
            separator: What stands between the cells of a text file. The default is to find it.
            decimal: "." or ",". The default is what the file's numbers prove.
            encoding: A text file's, such as "cp1250". The default is UTF-8 or UTF-16, or else
                Windows-1252, with a warning.
            **options: Any of `FeatureOptions` and `TargetOptions`.

        Returns:
            The rows, checked.

        Raises:
            InputError: If the file cannot be read, a column is absent, or its values cannot be
                used.

        Examples:
            >>> import taskgrove as tg
            >>> tg.datasets.load_frame("bikeshare").to_csv("bikes.csv", index=False)
            >>> data = tg.Tasks.from_file("bikes.csv", "log_bikers", "hr", features=["temp", "hum"])
            >>> len(data), len(data.tasks), data.features
            (8645, 24, ('temp', 'hum'))
        """
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"Expected a path, not {type(path).__name__}. For a frame, use Tasks.from_frame."
            )
        roles = Roles.of(target, task, features, **options)
        codes = [] if categorical is None else column_names(categorical)
        reading = FileOptions(sheet, separator, decimal, encoding)
        return cls._holding(table_at(user_path(path), roles, codes, reading))

    @classmethod
    @with_options
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        task: Any,
        **options: Unpack[FeatureOptions],
    ) -> Self:
        """Read features, targets and task labels that are held apart.

        The options name columns of X. `offset`, `exposure`, `trials`, `sample_weight`, `se` and
        `censored` may also hold one value a row.

        Args:
            X: The features, of shape (rows, features). They are called x0, x1 and so on, unless X
                is a frame.
            y: The target, with one value a row.
            task: Each row's task label.
            **options: Any of `FeatureOptions` and `TargetOptions`.

        Returns:
            The rows, checked.

        Examples:
            >>> import taskgrove as tg
            >>> X = [[0.1, 2.0], [0.4, 1.5], [0.3, 0.5], [0.9, 1.0]]
            >>> data = tg.Tasks.from_arrays(X, y=[0, 1, 1, 0], task=["a", "a", "b", "b"])
            >>> data.features
            ('x0', 'x1')
            >>> data.likelihood, data.positive
            ('logistic', '1')
        """
        given: dict[str, Any] = dict(options)
        extras = {role: given[role] for role in Extras._fields}
        arrays = {role: x for role, x in extras.items() if not isinstance(x, str | None)}
        check_alignment(X=X, y=y, task=task, **arrays)
        X = as_pandas(X)
        named = isinstance(X, pd.DataFrame | pd.Series)
        frame = matrix_frame(X)
        frame = select(frame, frame.columns).copy()
        for role, values in (*arrays.items(), ("y", y), ("task", task)):
            name = role
            while name in frame.columns:
                name += "_"
            frame.insert(0, name, vector(values, role, frame).array)
            given[role] = name
        roles = Roles.of(given.pop("y"), features=None, **given)
        return cls._holding(table_in(frame, roles, named=named))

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
        return self._table.schema.weight_names[SLOPES]

    @property
    def likelihood(self) -> str:
        """Its name, such as "gaussian" or "logistic"."""
        return self._table.schema.target.family.name

    @property
    def link(self) -> str:
        """The name of the link, such as "identity", "log", "logit" or "probit"."""
        return self._table.schema.target.family.link.name

    @property
    def positive(self) -> str | None:
        """The positive class of a binary target, or None for any other."""
        return self._table.schema.target.positive

    @property
    def y(self) -> np.ndarray:
        """The target, with NaN for an unlabelled row.

        A binary one is 1 for the positive class and 0 for the other. Ratings are their ranks, and
        three classes or more are their places, from 0.
        """
        return self._table.in_memory("y", "Take the column from the Dask frame. ").rows.y

    def to_frame(self) -> pd.DataFrame:
        """The rows, as a pandas frame.

        Returns:
            A copy of the task, the target, the features, any groupings, and any offset or the
                like. Under a formula, these are the columns that it reads. Several targets come
                in long form.

        Raises:
            InputError: If the rows are on Dask.
        """
        return self._table.in_memory("to_frame", "Use the Dask frame itself. ").as_given().copy()

    def split(self, train: float, seed: int = 0) -> tuple[Self, Self]:
        """Split each task at random into training rows and held-out rows.

        Unlabelled rows are not counted, and all go with the training rows.

        Args:
            train: The training rows a task: a whole number, or a share between 0 and 1. A task with
                fewer rows gives all it has, and every task gives at least one.
            seed: The same seed gives the same split.

        Returns:
            The training rows, and the held-out rows.

        Raises:
            InputError: If no row is left to hold out, or the rows are on Dask.

        Examples:
            >>> import taskgrove as tg
            >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
            >>> train, test = data.split(30)
            >>> len(train), len(test)
            (90, 1002)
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


def table_of(data: object) -> Table:
    """Return the table that a user's `Tasks` hold."""
    if not isinstance(data, Tasks):
        raise InputError(
            f"Expected Tasks, not {type(data).__name__}. Make them with "
            "Tasks.from_frame(frame, target=..., task=...) or Tasks.from_arrays(X, y, task)."
        )
    return data._table  # noqa: SLF001


def tasks_of(table: Table, kind: type[Tasks] = Tasks) -> Tasks:
    """Wrap a table as users hold it."""
    return kind._holding(table)  # noqa: SLF001
