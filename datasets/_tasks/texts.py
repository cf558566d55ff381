"""Tasks whose rows are texts. The features are learned from rows, and so anew for each split."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import InputError, whole_number
from taskgrove.datasets._encoding import Roles
from taskgrove.datasets._tables import LocalTable, checked_table
from taskgrove.datasets._tasks.tasks import Tasks, tasks_of

_LEAST_TEXTS = 5  # that a term must be in


class TextFeatures:
    """TF-IDF of which terms a text has, reduced by truncated SVD.

    Call it on texts to get their features. A term counts if it is in five training texts or more.

    Args:
        training: The texts that give the terms, their weights and the axes.
        dimensions: How many features to make.
        bigrams: Whether pairs of neighbouring words are terms too.

    Raises:
        InputError: If there are not more training texts and terms than `dimensions`.
    """

    def __init__(self, training: Any, dimensions: int = 50, *, bigrams: bool = False) -> None:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        texts = _checked(training)
        dimensions = whole_number(dimensions, "dimensions", 1)
        self._terms = TfidfVectorizer(
            min_df=_LEAST_TEXTS, binary=True, ngram_range=(1, 2 if bigrams else 1)
        )
        try:
            counts = self._terms.fit_transform(texts)
        except ValueError:  # no term is common enough
            counts = np.zeros((len(texts), 0))
        if dimensions >= min(counts.shape):
            raise InputError(
                f"{dimensions} dimensions need more texts and terms than that, but there are "
                f"{len(texts):,} training texts, and {counts.shape[1]:,} terms that are in "
                f"{_LEAST_TEXTS} of them. Use more rows, or fewer dimensions."
            )
        self._axes = TruncatedSVD(dimensions, random_state=0).fit(counts)
        # Other texts give other axes. The tag makes a fit refuse them, where it would misread them.
        source = repr((dimensions, bool(bigrams), list(texts))).encode(errors="replace")
        tag = hashlib.sha256(source).hexdigest()[:6]
        self._names = [f"text{number}_{tag}" for number in range(1, dimensions + 1)]

    def __call__(self, texts: Any) -> pd.DataFrame:
        """Turn texts into features.

        Args:
            texts: One text, or several.

        Returns:
            A frame with a row for each text, and their index if they have one.
        """
        series = _checked(texts)
        values = self._axes.transform(self._terms.transform(series))
        return pd.DataFrame(values, series.index, self._names)


def _checked(texts: Any) -> pd.Series:
    series = pd.Series([texts] if isinstance(texts, str) else texts, dtype=object)
    if not len(series):
        raise InputError("There are no texts.")
    for row, text in series.items():
        if not isinstance(text, str):
            raise InputError(f"Row {row!r} should be a text, but is {text!r}.")
    return series


@dataclass(frozen=True, eq=False, kw_only=True)
class TextTable(LocalTable):
    texts: pd.DataFrame  # the task, the target and "text"
    text_features: TextFeatures

    @classmethod
    def of(cls, texts: pd.DataFrame, dimensions: int, training: np.ndarray | slice) -> Self:
        """With features learned from the `training` rows."""
        features = TextFeatures(texts["text"][training], dimensions)
        task, target = texts.columns[:2]
        frame = texts[[task, target]].join(features(texts["text"]))
        table = checked_table(frame, Roles(target, task))
        return cls(
            table.schema,
            table.columns,
            table.rows,
            table.doubts,
            texts=texts,
            text_features=features,
        )

    def seen_from(self, training: np.ndarray) -> Self:
        table = self.of(self.texts, len(self.schema.columns), training)
        table = table.with_likelihood(self.schema.target.likelihood)
        return table.with_structure(settled=self.schema.structure.settled)

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), texts=self.texts[rows])


class TextTasks(Tasks):
    """`Tasks` that keep their texts."""

    _table: TextTable

    @property
    def text_features(self) -> TextFeatures:
        """What turns new texts into this table's columns."""
        return self._table.text_features


def text_tasks(texts: pd.DataFrame, dimensions: int) -> Tasks:
    return tasks_of(TextTable.of(texts, dimensions, slice(None)), TextTasks)
