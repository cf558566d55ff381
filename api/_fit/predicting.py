"""A fit's predictions, from a user's rows to the user's units."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, collected_warnings
from taskgrove._fit.new_rows import Given, NewRows
from taskgrove._state import Record
from taskgrove.datasets._columns import as_pandas
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._tasks import Tasks
from taskgrove.inference._predict import (
    mean_interval,
    predictive_interval,
    predictive_mean,
    probabilities,
)

_KINDS = ("mean", "y")


def checked_kind(kind: Any) -> str:
    """Check a user's `kind`."""
    if not isinstance(kind, str) or kind not in _KINDS:
        raise InputError(
            f"kind is 'mean', for a row's mean, or 'y', for a new target, not {kind!r}."
        )
    return kind


def _design(record: Record, X: Any, task: Any, given: Given) -> Design:
    return NewRows.of(record, X, task, given).design


def is_for_every_outcome(record: Record, X: Any, task: Any) -> bool:
    """Say whether these rows are to be predicted for each of several targets."""
    if not record.schema.target.outcomes or task is not None or isinstance(X, Tasks):
        return False
    return record.schema.task_column not in getattr(as_pandas(X), "columns", ())


def _by_outcome(record: Record, predict: Callable[[str], np.ndarray]) -> np.ndarray:
    first, *others = record.schema.target.outcomes
    found = [predict(first)]
    with collected_warnings():  # they have just been given
        return np.stack(found + list(map(predict, others)), 1)


def _index_of(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


def means(record: Record, X: Any, task: Any, given: Given) -> Any:
    if is_for_every_outcome(record, X, task):
        found = _by_outcome(record, lambda outcome: means(record, X, outcome, given))
        return pd.DataFrame(found, _index_of(X), list(record.schema.target.outcomes))
    design = _design(record, X, task, given)
    return record.user_targets(predictive_mean(record.posterior, design), design)


def intervals(
    record: Record, X: Any, task: Any, given: Given, prob: float, kind: str
) -> np.ndarray:
    """Return each row's interval for a new y, or for its mean."""
    if is_for_every_outcome(record, X, task):
        return _by_outcome(record, lambda name: intervals(record, X, name, given, prob, kind))
    design, is_absent, *_ = NewRows.of(record, X, task, given)
    if kind == "y":
        found = predictive_interval(record.posterior, design, prob)
    else:
        found = mean_interval(record.population, record.posterior, design, is_absent, prob)
    return record.user_targets(found.T, design).T


def level_probabilities(record: Record, X: Any, task: Any, given: Given) -> pd.DataFrame:
    target = record.schema.target
    levels = target.labels
    if levels is None:
        raise InputError(
            "predict_proba is for classes or for ratings, and this fit's likelihood is "
            f"{target.likelihood!r}. Use predict, or predict_interval."
        )
    if is_for_every_outcome(record, X, task):
        each = _by_outcome(
            record, lambda name: level_probabilities(record, X, name, given).to_numpy()
        )
        columns = pd.MultiIndex.from_product([target.outcomes, levels], names=["target", "level"])
        return pd.DataFrame(each.reshape(len(each), -1), _index_of(X), columns)
    found = probabilities(record.posterior, _design(record, X, task, given), len(levels))
    return pd.DataFrame(found, _index_of(X), pd.Index(levels, name=target.name))
