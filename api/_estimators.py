"""scikit-learn estimators."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from taskgrove._core import InputError, listing, warn
from taskgrove._fit import fit as fit_model
from taskgrove.datasets._columns import as_pandas, check_alignment, matrix_frame, respell, select
from taskgrove.datasets._encoding import check_task_column
from taskgrove.datasets._joint import MOST_CLASSES
from taskgrove.datasets._tasks import Tasks
from taskgrove.models._editing import with_priors
from taskgrove.models._zoo import as_model

_ONLY_TASK = "all"
_LISTS_OF_COLUMNS = ("varying", "groupings", "smooth")


class _Multitask(BaseEstimator):
    def __init__(
        self,
        task: Any = None,
        *,
        model: Any = "weight-diffusion",
        method: Any = "em",
        random_state: Any = 0,
        varying: Any = None,
        groupings: Any = None,
        smooth: Any = None,
        na: Any = None,
        link: Any = None,
    ) -> None:
        self.task = task
        self.model = model
        self.method = method
        self.random_state = random_state
        self.varying = varying
        self.groupings = groupings
        self.smooth = smooth
        self.na = na
        self.link = link

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as for any scikit-learn estimator.

        Args:
            **params: New values by name. `model__scale` and the like swap the model's priors.

        Returns:
            This estimator.
        """
        priors = {k.removeprefix("model__"): params.pop(k) for k in [*params] if "model__" in k}
        super().set_params(**params)
        if priors:
            model = as_model(self.model)
            self.model = with_priors(model, priors)
        return self

    def _frame(self, X: Any, *, training: bool) -> pd.DataFrame:
        X = as_pandas(X)
        if isinstance(X, pd.DataFrame) and not training and self._named:
            return select(respell(X, self._columns), self._columns)  # by name, in any order
        if not isinstance(X, pd.DataFrame):
            # A list keeps its objects, or a label would turn every number into text.
            has_labels = self.task is not None or self.groupings is not None
            mixed = has_labels and isinstance(X, list | tuple)
            kind = "numeric" if not has_labels else object if mixed else None
            X = check_array(X, dtype=kind, estimator=self, input_name="X")
        validate_data(self, X, reset=training, skip_check_array=True)
        frame = matrix_frame(X)
        return frame if training else frame.set_axis(self._columns, axis=1)

    def _parts(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
        """The features and the labels."""
        if self._place is None:
            return frame, [_ONLY_TASK] * len(frame)
        return frame.iloc[:, np.arange(frame.shape[1]) != self._place], frame.iloc[:, self._place]

    def _task_place(self, frame: pd.DataFrame, named: bool) -> int | None:
        count = frame.shape[1]
        if self.task is None:
            if named:
                warn("task= names no column, so all rows are one task, and nothing is shared.")
            return None
        check_task_column(self.task)
        if isinstance(self.task, Integral) and not (named and self.task in frame.columns):
            if not -count <= int(self.task) < count:
                raise InputError(f"task={self.task} is no position among {count} columns.")
            return int(self.task) % count
        if not named:
            raise InputError(
                f"task={self.task!r} names a column, but X has no names. Give its position, or "
                "keep the frame: in a Pipeline, with set_output(transform='pandas')."
            )
        places = pd.DataFrame([range(count)], columns=frame.columns)
        return int(select(respell(places, [self.task]), [self.task]).iloc[0, 0])

    def _by_name(self, columns: Any) -> Any:
        """A list of columns, with names in place of any positions."""
        if not isinstance(columns, list | tuple):
            return columns
        by_position = dict(enumerate(self._columns))
        is_position = [isinstance(x, Integral) and x not in self._columns for x in columns]
        pairs = zip(columns, is_position, strict=True)
        return [by_position.get(x, x) if positional else x for x, positional in pairs]

    def _fit(self, X: Any, y: np.ndarray, sample_weight: Any, **target: Any) -> Self:
        """`target` holds the likelihood, and the columns of X that are extras."""
        check_alignment(X=X, sample_weight=sample_weight)
        frame = self._frame(X, training=True)
        self._columns = list(frame.columns)
        self._named = isinstance(as_pandas(X), pd.DataFrame)
        self._place = self._task_place(frame, self._named)
        features, labels = self._parts(frame)
        options = {name: self._by_name(getattr(self, name)) for name in _LISTS_OF_COLUMNS}
        options["likelihood"] = target.pop("likelihood")
        options |= {k: str(self._by_name([v])[0]) for k, v in target.items() if v is not None}
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            options |= {"sample_weight": column_or_1d(weights), "relative_weights": False}
        data = Tasks.from_arrays(features, y, labels, na=self.na, link=self.link, **options)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        self.fit_ = fit_model(data, self.model, self.method, seed, progress=False)
        return self

    def _target(self, X: Any, y: Any, **checks: Any) -> np.ndarray:
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        check_alignment(X=X, y=y)
        values = check_array(y, ensure_2d=False, input_name="y", estimator=self, **checks)
        return column_or_1d(values, warn=True)

    def _rows(self, X: Any) -> tuple[pd.DataFrame, Any]:
        check_is_fitted(self, "fit_")
        return self._parts(self._frame(X, training=False))

    def predict_interval(self, X: Any, prob: float = 0.9) -> np.ndarray:
        """A central interval for a new y or, in a classifier, the probability of `classes_[1]`.

        Args:
            X: The rows, as a frame or an array, with the same columns as in `fit`.
            prob: The probability that the interval holds, between 0 and 1.

        Returns:
            The lower and upper ends, as an array of shape (rows, 2). For three classes or more it
                is (rows, classes, 2), for the probability of each.
        """
        rows = self._rows(X)
        return self.fit_.predict_interval(*rows, prob=prob)

    def _mean(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.fit_.predict(*rows)


class MultitaskRegressor(RegressorMixin, _Multitask):
    """A scikit-learn regressor: a linear model for each task, sharing strength as `model` says.

    Args:
        task: The column of X that says which task a row belongs to, by name or by position. With
            None, all rows are one task.
        model: A model's name, such as "weight-diffusion" or "yu", or an object from
            `taskgrove.models`.
        method: "em", "nuts", "laplace-em" or "hard-em", or an object from `taskgrove.inference`.
        random_state: The seed, or a NumPy `RandomState` or None to draw one.
        varying: The columns whose weights vary by task, by name or by position. The others are
            shared. The default is all, but for any that are constant within every task.
        groupings: Columns of further labels, each of whose levels gets an intercept.
        smooth: The columns that get a curve, or [] for lines. By default, curves and interactions
            are found.
        likelihood: Any that `Tasks.from_frame` takes, such as "poisson" or "student-t".
        offset: The column of X that is the offset, and so no feature, by name or by position.
        exposure: Likewise.
        trials: Likewise.
        se: Likewise.
        na: The codes that mean missing, and so are refused, as in `Tasks.from_frame`.
        link: Any that `Tasks.from_frame` takes for that likelihood.
        censored: The column of X that says which targets are censored. `predict` does not read it.

    Attributes:
        fit_: The `taskgrove.Fit`, with its weights, tree and diagnostics.

    Examples:
        >>> import taskgrove as tg
        >>> frame = tg.datasets.load_frame("bikeshare", tasks=[8, 12, 17])
        >>> X = frame.drop(columns="log_bikers")
        >>> y = frame["log_bikers"]
        >>> regressor = tg.MultitaskRegressor(task="hr", model="yu").fit(X, y)
        >>> regressor.predict(X).shape
        (1092,)
        >>> list(regressor.fit_.weights.index)
        ['8', '12', '17']
    """

    def __init__(
        self,
        task: Any = None,
        *,
        model: Any = "weight-diffusion",
        method: Any = "em",
        random_state: Any = 0,
        varying: Any = None,
        groupings: Any = None,
        smooth: Any = None,
        likelihood: Any = "gaussian",
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        se: Any = None,
        na: Any = None,
        link: Any = None,
        censored: Any = None,
    ) -> None:
        super().__init__(
            task,
            model=model,
            method=method,
            random_state=random_state,
            varying=varying,
            groupings=groupings,
            smooth=smooth,
            na=na,
            link=link,
        )
        self.likelihood = likelihood
        self.offset = offset
        self.exposure = exposure
        self.trials = trials
        self.se = se
        self.censored = censored

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a linear model for each task.

        Args:
            X: The features and the task column, as a frame or an array.
            y: The target, with one number a row.
            sample_weight: Each row's weight. One of 2 equals a repeated row.

        Returns:
            This estimator, fitted.
        """
        y = self._target(X, y, dtype=float, ensure_min_samples=2)
        names = "likelihood", "offset", "exposure", "trials", "se", "censored"
        return self._fit(X, y, sample_weight, **{name: getattr(self, name) for name in names})

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target.

        Args:
            X: The rows, as a frame or an array, with the same columns as in `fit`.

        Returns:
            The posterior mean of y for each row.
        """
        return self._mean(X)


class MultitaskClassifier(ClassifierMixin, _Multitask):
    """A scikit-learn classifier: a logistic model for each task, or a multinomial one.

    The tasks share strength as `model` says.

    Args:
        task: The column of X that says which task a row belongs to, by name or by position. With
            None, all rows are one task.
        model: A model's name, such as "weight-diffusion" or "yu", or an object from
            `taskgrove.models`.
        method: "em", "nuts", "laplace-em" or "hard-em", or an object from `taskgrove.inference`.
        random_state: The seed, or a NumPy `RandomState` or None to draw one.
        varying: The columns whose weights vary by task, by name or by position. The others are
            shared. The default is all, but for any that are constant within every task.
        groupings: Columns of further labels, each of whose levels gets an intercept.
        smooth: The columns that get a curve, or [] for lines. By default, curves and interactions
            are found.
        na: The codes that mean missing, and so are refused, as in `Tasks.from_frame`.
        link: For two classes, "logit", "probit" or "cloglog".

    Attributes:
        classes_: The classes, sorted. There may be up to 50.
        fit_: The `taskgrove.Fit`, with its weights, tree and diagnostics. Its class "1" stands
            for `classes_[1]`, and so on.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a model of the classes for each task.

        Args:
            X: The features and the task column, as a frame or an array.
            y: Each row's class.
            sample_weight: Each row's weight. One of 2 equals a repeated row.

        Returns:
            This estimator, fitted.

        Raises:
            InputError: If y has one class only, or more than 50.
        """
        y = self._target(X, y, dtype=None)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        count = len(self.classes_)
        if not 2 <= count <= MOST_CLASSES:
            classes = "1 class" if count == 1 else f"{count:,} classes"
            raise InputError(
                f"A classifier takes from 2 to {MOST_CLASSES} classes, but y has {classes}: "
                f"{listing(self.classes_)}."
            )
        return self._fit(X, codes, sample_weight, likelihood="categorical")

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Args:
            X: The rows, as a frame or an array, with the same columns as in `fit`.

        Returns:
            An array of shape (rows, classes), with its columns in the order of `classes_`.
        """
        rows = self._rows(X)
        return self.fit_.predict_proba(*rows)[list(map(str, range(len(self.classes_))))].to_numpy()

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class.

        Args:
            X: The rows, as a frame or an array, with the same columns as in `fit`.

        Returns:
            The most probable of `classes_` for each row.
        """
        chosen = self.predict_proba(X).argmax(1)
        return self.classes_[chosen]
