"""`Tasks`: the rows of many related data sets, checked once."""

import os
from collections.abc import Hashable, Sequence
from typing import Any, Self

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
from taskgrove.datasets._tables import Table, checked_table, split_within_tasks
from taskgrove.datasets._tasks.sources import local_frame, table_at, table_by_formula


class Tasks:
    """Rows of features and a target, each belonging to one task.

    Make one with `Tasks.from_frame`, `Tasks.from_formula`, `Tasks.from_file`, `Tasks.from_arrays`
    or `Tasks.from_dask`.
    """

    _table: Table

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("Use Tasks.from_frame, Tasks.from_file or Tasks.from_arrays.")

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        target: Hashable | Sequence[Hashable],
        task: Hashable | None = None,
        features: Sequence[Hashable] | None = None,
        *,
        likelihood: str | None = None,
        positive: object = None,
        missing: str = "error",
        varying: Sequence[Hashable] | None = None,
        groupings: Sequence[Hashable] | None = None,
        smooth: Sequence[Hashable] | str | None = None,
        offset: Hashable | None = None,
        exposure: Hashable | None = None,
        trials: Hashable | None = None,
        sample_weight: Hashable | None = None,
        se: Hashable | None = None,
        order: Sequence[Any] | None = None,
        na: Any = None,
        relative_weights: bool | None = None,
    ) -> Self:
        """Read a frame of pandas, polars or pyarrow.

        Args:
            frame: The table, with a row for each observation.
            target: The column to predict. Or a list of columns, each of which is then a task, and
                is standardised by its own sd.
            task: The column that says which task a row belongs to.
            features: The columns to predict from. The default is all the others.
            likelihood: "gaussian", "logistic", "poisson", "negative-binomial", "binomial",
                "student-t" or "ordinal". The default is logistic for two values; negative-binomial
                for counts whose sd is above their mean, or that have an exposure or a log offset;
                and otherwise gaussian.
            positive: The class whose probability is predicted. Of a category, the default is the
                second.
            missing: "error"; "drop" to drop rows with a missing or infinite value; or "unlabelled"
                to keep rows that lack only their target, for a model with `inputs`.
            varying: The features whose weights vary by task, as the intercept does. The others are
                shared. The default is all, but for any that are constant within every task.
            groupings: Further columns of labels, crossed with the task or nested. Each level gets
                an intercept.
            smooth: The features that get a shared curve on top of their line, or "auto" for all
                that hold six different numbers or more.
            offset: A column that is added to each row's linear predictor, with no weight.
            exposure: For counts, the column of what each is out of, such as days. Its log is an
                offset. The default likelihood is then "negative-binomial".
            trials: The column of how many trials the target's successes are out of. The likelihood
                is then "binomial", and the target may also be the share that succeeded.
            sample_weight: A column that multiplies each row's log likelihood.
            se: The column of each row's known sd, as in a meta-analysis. The noise is then 0,
                unless the model is given one.
            order: The ratings of an "ordinal" target, from the lowest. Numbers and ordered
                categories do not need it.
            na: The codes that mean missing, such as `[999, "unknown"]`; `[]` for none; or a dict of
                such lists by column. The default is a code such as 999 or -99 that is far from its
                column's other values, and in a file NA without quotes.
            relative_weights: True scales the weights to a mean of 1. Under False, a weight of 2
                equals a repeated row. The default is False for whole numbers, and otherwise True.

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
        roles = Roles.of(
            target,
            task,
            features,
            likelihood=likelihood,
            positive=positive,
            missing=missing,
            varying=varying,
            groupings=groupings,
            smooth=smooth,
            offset=offset,
            exposure=exposure,
            trials=trials,
            sample_weight=sample_weight,
            se=se,
            order=order,
            na=na,
            relative_weights=relative_weights,
        )
        return cls._holding(checked_table(frame, roles))

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        likelihood: str | None = None,
        positive: object = None,
        missing: str = "error",
        sheet: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        offset: str | None = None,
        exposure: str | None = None,
        trials: str | None = None,
        sample_weight: str | None = None,
        se: str | None = None,
        order: Sequence[Any] | None = None,
        na: Any = None,
        relative_weights: bool | None = None,
    ) -> Self:
        """Read a table as a formula in lme4's syntax says. The formula is never run as code.

        The first term with a bar names the task, and what varies by it. Later ones are groupings.
        Transforms are applied again to the rows that a fit predicts.

        Args:
            formula: Such as `"y ~ x * C(kind) + s(age) + (x | school) + (1 | teacher)"`.
            data: A frame of pandas, polars or pyarrow, or the path of a file.
            likelihood: As in `from_frame`.
            positive: The class whose probability is predicted.
            missing: "error"; "drop" to drop rows with a missing or infinite value; or "unlabelled"
                to keep rows that lack only their target, for a model with `inputs`.
            sheet: For a file, as in `from_file`.
            separator: Likewise.
            decimal: Likewise.
            encoding: Likewise.
            offset: A column, as in `from_frame`. The formula may hold `offset(...)` and
                `cbind(successes, failures)` too.
            exposure: Likewise.
            trials: Likewise.
            sample_weight: Likewise.
            se: Likewise.
            order: Likewise.
            na: As in `from_frame`.
            relative_weights: Likewise.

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
        options = {"likelihood": likelihood, "positive": positive, "missing": missing}
        options |= {"offset": offset, "exposure": exposure, "trials": trials, "se": se}
        options |= {"sample_weight": sample_weight, "order": order}
        options |= {"na": na, "relative_weights": relative_weights}
        return cls._holding(table_by_formula(formula, data, reading, options))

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
        varying: Sequence[Hashable] | None = None,
        groupings: Sequence[Hashable] | None = None,
        smooth: Sequence[Hashable] | str | None = None,
        offset: Hashable | None = None,
        exposure: Hashable | None = None,
        trials: Hashable | None = None,
        sample_weight: Hashable | None = None,
        se: Hashable | None = None,
        order: Sequence[Any] | None = None,
        na: Any = None,
        relative_weights: bool | None = None,
    ) -> Self:
        """Read a Dask DataFrame as `from_frame` would read its rows, which stay with the workers.

        This takes one pass over the partitions, and a fit takes more. It needs the extra `dask`.

        Args:
            frame: The Dask DataFrame.
            target: The column to predict.
            task: The column that says which task a row belongs to.
            features: The columns to predict from. The default is all the others.
            likelihood: As in `from_frame`.
            positive: The class whose probability is predicted.
            missing: "error"; "drop" to drop rows with a missing or infinite value; or "unlabelled"
                to keep rows that lack only their target, for a model with `inputs`.
            varying: The features whose weights vary by task, as the intercept does. The others are
                shared. The default is all, but for any that are constant within every task.
            groupings: Not served on Dask, and so refused.
            smooth: Likewise.
            offset: As in `from_frame`.
            exposure: Likewise.
            trials: Likewise.
            sample_weight: Likewise.
            se: Not served on Dask, and so refused.
            order: Likewise.
            na: As in `from_frame`.
            relative_weights: Likewise.

        Returns:
            The rows, checked, and still on Dask.
        """
        roles = Roles.of(
            target,
            task,
            features,
            likelihood=likelihood,
            positive=positive,
            missing=missing,
            varying=varying,
            groupings=groupings,
            smooth=smooth,
            offset=offset,
            exposure=exposure,
            trials=trials,
            sample_weight=sample_weight,
            se=se,
            order=order,
            na=na,
            relative_weights=relative_weights,
        )
        return cls._holding(frame_table(frame, roles))

    @classmethod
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
        likelihood: str | None = None,
        positive: object = None,
        missing: str = "error",
        varying: Sequence[Hashable] | None = None,
        groupings: Sequence[Hashable] | None = None,
        smooth: Sequence[Hashable] | str | None = None,
        offset: str | None = None,
        exposure: str | None = None,
        trials: str | None = None,
        sample_weight: str | None = None,
        se: str | None = None,
        order: Sequence[Any] | None = None,
        na: Any = None,
        relative_weights: bool | None = None,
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
            likelihood: As in `from_frame`.
            positive: The class whose probability is predicted.
            missing: "error"; "drop" to drop rows with a missing or infinite value; or "unlabelled"
                to keep rows that lack only their target, for a model with `inputs`.
            varying: The features whose weights vary by task, as the intercept does. The others are
                shared. The default is all, but for any that are constant within every task.
            groupings: Further columns of labels, crossed with the task or nested. Each level gets
                an intercept.
            smooth: The features that get a shared curve on top of their line, or "auto" for all
                that hold six different numbers or more.
            offset: As in `from_frame`.
            exposure: Likewise.
            trials: Likewise.
            sample_weight: Likewise.
            se: Likewise.
            order: Likewise.
            na: As in `from_frame`.
            relative_weights: Likewise.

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
        roles = Roles.of(
            target,
            task,
            features,
            likelihood=likelihood,
            positive=positive,
            missing=missing,
            varying=varying,
            groupings=groupings,
            smooth=smooth,
            offset=offset,
            exposure=exposure,
            trials=trials,
            sample_weight=sample_weight,
            se=se,
            order=order,
            na=na,
            relative_weights=relative_weights,
        )
        codes = [] if categorical is None else column_names(categorical)
        options = FileOptions(sheet, separator, decimal, encoding)
        return cls._holding(table_at(user_path(path), roles, codes, options))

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
        varying: Sequence[Hashable] | None = None,
        groupings: Sequence[Hashable] | None = None,
        smooth: Sequence[Hashable] | str | None = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        sample_weight: Any = None,
        se: Any = None,
        order: Sequence[Any] | None = None,
        na: Any = None,
        relative_weights: bool | None = None,
    ) -> Self:
        """Read features, targets and task labels that are held apart.

        Args:
            X: The features, of shape (rows, features). They are called x0, x1 and so on, unless X
                is a frame.
            y: The target, with one value a row.
            task: Each row's task label.
            likelihood: As in `from_frame`.
            positive: The class whose probability is predicted.
            missing: "error"; "drop" to drop rows with a missing or infinite value; or "unlabelled"
                to keep rows that lack only their target, for a model with `inputs`.
            varying: The features whose weights vary by task, as the intercept does. The others are
                shared. The default is all, but for any that are constant within every task.
            groupings: Columns of X that hold further labels, crossed with the task or nested. Each
                level gets an intercept.
            smooth: The features that get a shared curve on top of their line, or "auto" for all
                that hold six different numbers or more.
            offset: As in `from_frame`, but one value a row, or the name of a column of X.
            exposure: Likewise.
            trials: Likewise.
            sample_weight: Likewise.
            se: Likewise.
            order: As in `from_frame`.
            na: As in `from_frame`.
            relative_weights: Likewise.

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
        given = dict(
            zip(Extras._fields, (offset, exposure, trials, sample_weight, se), strict=True)
        )
        arrays = {k: v for k, v in given.items() if not (v is None or isinstance(v, str))}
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
        roles = Roles.of(
            features=None,
            target=given.pop("y"),
            varying=varying,
            groupings=groupings,
            smooth=smooth,
            likelihood=likelihood,
            positive=positive,
            missing=missing,
            order=order,
            na=na,
            relative_weights=relative_weights,
            **given,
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
        """Its name, such as "gaussian" or "logistic"."""
        return self._table.schema.target.likelihood

    @property
    def positive(self) -> str | None:
        """The positive class of a binary target, or None for any other."""
        return self._table.schema.target.positive

    @property
    def y(self) -> np.ndarray:
        """The target, with NaN for an unlabelled row.

        A binary one is 1 for the positive class and 0 for the other. Ratings are their ranks.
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
