"""The methods of `Fit` that predict new rows."""

from functools import partial
from typing import Any

from taskgrove._estimates import (
    checked_probability,
)
from taskgrove._fit.lazy_predictions import lazily, stays_on_dask
from taskgrove._fit.new_rows import for_population
from taskgrove._fit.predicting import checked_kind, intervals, level_probabilities, means
from taskgrove._state import (
    Record,
)
from taskgrove.datasets._dask import needs_memory


class Predictions:
    """The part of `Fit` that reads new rows."""

    _record: Record

    def predict(
        self,
        X: Any,
        task: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
    ) -> Any:
        """The posterior mean of y: for a binary target P(positive class), and for ratings the rank.

        For three classes or more, it is the frame of `predict_proba`.

        A task that was not seen in training gets a warning, and the prediction for a new task.
        Where a frame has no column for the task or for a grouping, it is the mean over that
        population.

        Args:
            X: The rows: a frame, whose columns are found by name; `Tasks`; or an array, with its
                columns in the training order.
            task: Each row's label, or one for all, where `X` has no task column.
            offset: For a fit that has one: a value for each row, or one for all. By default it is
                read from the column that it had in training.
            exposure: Likewise.
            trials: Likewise.

        Returns:
            An array with one value a row, or for rows on Dask a lazy Dask series. A fit of several
                targets gives a frame with a column for each, unless `task` names one.

        Examples:
            >>> import taskgrove as tg
            >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
            >>> train, test = data.split(300)
            >>> fit = tg.fit(train, "yu")
            >>> fit.predict(test).shape
            (192,)

            The same rows, as if they were all of one task:

            >>> features = test.to_frame()[list(test.features)]
            >>> fit.predict(features, task=17).shape
            (192,)
        """
        if (
            self._record.schema.target.categories is not None
            and exposure is None
            and trials is None
        ):
            return self.predict_proba(X, task, offset=offset)
        given = {"offset": offset, "exposure": exposure, "trials": trials}
        record = for_population(self._record, X, task)
        if stays_on_dask(X):
            predict = partial(means, record.portable(), given=given)
            return lazily(predict, ["prediction"], self._record.schema, X, task, given)[
                "prediction"
            ]
        return means(record, X, task, given)

    def predict_proba(self, X: Any, task: Any = None, *, offset: Any = None) -> Any:
        """The probability of each rating, or of each class.

        Args:
            X: The rows, as for `predict`.
            task: Each row's label, or one for all, where `X` has no task column.
            offset: As for `predict`.

        Returns:
            A frame with a column for each level, in order. For rows on Dask it is lazy. A fit of
                several targets has those columns under each target's name, unless `task` names one.

        Examples:
            >>> import taskgrove as tg
            >>> data, _ = tg.simulate("yu", likelihood="ordinal", ratings=3)
            >>> list(tg.fit(data, "yu").predict_proba(data).columns)
            ['1', '2', '3']
        """
        given = {"offset": offset}
        record = for_population(self._record, X, task)
        if stays_on_dask(X):
            target = self._record.schema.target
            predict = partial(level_probabilities, record.portable(), given=given)
            levels = list(target.labels or ())
            return lazily(predict, levels, self._record.schema, X, task, given)
        return level_probabilities(record, X, task, given)

    def predict_interval(
        self,
        X: Any,
        task: Any = None,
        *,
        prob: float = 0.9,
        kind: str = "y",
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        se: Any = None,
    ) -> Any:
        """A central interval for each row.

        It is for a new y, but for the probability of a class. For counts and ratings
        its ends are whole numbers, so it holds at least `prob`.

        Args:
            X: The rows: a frame, whose columns are found by name; `Tasks`; or an array, with its
                columns in the training order.
            task: Each row's label, or one for all, where `X` has no task column.
            prob: The probability that the interval holds, between 0 and 1.
            kind: "y", or "mean" for an interval of what `predict` gives. Where a frame has no
                column for the task, those are of a row of any task, and of the mean over all.
            offset: For a fit that has one: a value for each row, or one for all. By default it is
                read from the column that it had in training.
            exposure: Likewise.
            trials: Likewise.
            se: Likewise. Where there is none, the interval is for the row's true value.

        Returns:
            The lower and upper ends, as an array of shape (rows, 2), or for several targets (rows,
                targets, 2). For rows on Dask, a lazy Dask frame of `lower` and `upper`.

        Examples:
            >>> import taskgrove as tg
            >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
            >>> train, test = data.split(300)
            >>> lower, upper = tg.fit(train, "yu").predict_interval(test, prob=0.9).T
            >>> covered = (lower < test.y) & (test.y < upper)
            >>> bool(covered.mean() > 0.8)
            True
        """
        prob, kind = checked_probability(prob), checked_kind(kind)
        given = {"offset": offset, "exposure": exposure, "trials": trials, "se": se}
        record = for_population(self._record, X, task)
        if stays_on_dask(X) and self._record.schema.target.categories is not None:
            raise needs_memory("An interval for each class", "Use predict_proba. ")
        if stays_on_dask(X):
            predict = partial(intervals, record.portable(), given=given, prob=prob, kind=kind)
            return lazily(predict, ["lower", "upper"], self._record.schema, X, task, given)
        return intervals(record, X, task, given, prob, kind)
