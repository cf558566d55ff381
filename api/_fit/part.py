"""`Part`: one predictor of a fit that has several."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from taskgrove._answers import curve_table
from taskgrove._core import InputError
from taskgrove._estimates import (
    checked_probability,
    component_table,
    contrast_of,
    correlation_table,
    effect_table,
    level_table,
    weight_means,
)
from taskgrove._fit.questions import Questions
from taskgrove._questions import Inquiry
from taskgrove._state import Record
from taskgrove.datasets._tables import LocalTable


class Part(Questions):
    """One predictor of a fit that has several, which `Fit.part` gives.

    It answers as a `Fit` does, but of its own predictor. So its `means` are the probability of a
    zero, or the dispersion; and a class's are its probability among itself and the first class.
    """

    def __init__(self, _fit: Questions, _record: Record, /) -> None:
        self._fit = _fit
        self._record = _record

    def _inquiry(self, data: Any = None) -> Inquiry:
        whole = self._fit._inquiry(data)  # noqa: SLF001
        table, schema = whole.table, self._record.schema
        if not isinstance(table, LocalTable):
            return Inquiry(self._record, None)
        rows = table.rows
        for own, other in zip(rows.others, whole.record.schema.others, strict=True):
            if other.target is schema.target:
                task = rows.task if schema.has_tasks else np.zeros(len(rows), int)
                rows = replace(own, task=task, y=rows.y, sample_weight=rows.multiplicity)
        return Inquiry(self._record, replace(table, schema=schema, rows=rows))

    @property
    def effects(self) -> pd.DataFrame:
        """Its fixed effects, as `Fit.effects` gives the mean's."""
        return effect_table(self._record)

    @property
    def weights(self) -> pd.DataFrame:
        """Each task's weights, as `Fit.weights` gives them."""
        return weight_means(self._record)

    @property
    def components(self) -> pd.DataFrame:
        """The sd of each term of its bars, as `Fit.components` gives them."""
        return component_table(self._record)

    def correlations(self, grouping: str | None = None) -> pd.DataFrame:
        """The correlations among the terms of its bars.

        Args:
            grouping: The task's column, which is the default, or another grouping of its formula.

        Returns:
            A frame of terms by terms.
        """
        return correlation_table(self._record, grouping)

    def contrast(self, term: str, first: Any, second: Any, *, prob: float = 0.9) -> pd.Series:
        """A term in one task less that in another.

        Args:
            term: A row of `effects` that varies by task.
            first: A task's label, or several, which stand for their mean.
            second: Likewise.
            prob: The probability of the interval.

        Returns:
            The series of `Fit.contrast`.
        """
        return contrast_of(self._record, term, first, second, checked_probability(prob))

    def levels(self, column: str) -> pd.DataFrame:
        """The effect of each level of one of its groupings.

        Args:
            column: A grouping of its formula.

        Returns:
            The frame of `Fit.levels`.
        """
        return level_table(self._record, column)

    def curve(self, feature: str, *, prob: float = 0.9) -> pd.DataFrame:
        """How its predictor follows a feature.

        Args:
            feature: One that its formula gives a curve.
            prob: The probability of the band at each point.

        Returns:
            The frame of `Fit.curve`.
        """
        return curve_table(self._record, feature, checked_probability(prob))

    def _of_the_whole(self, *_: Any, **__: Any) -> NoReturn:
        """Only the whole fit has this, so a part refuses it.

        Returns:
            Nothing, since it always raises an `InputError`.
        """
        raise InputError("Draws, new targets and R² are of all the parts. Ask the fit itself.")

    draws = simulate = _of_the_whole
    r2 = property(_of_the_whole)

    def __repr__(self) -> str:
        return repr(self.effects)
