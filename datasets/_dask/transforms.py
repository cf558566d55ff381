"""A formula's recipes for rows that stay on Dask, with the constants that all of them give.

What concerns labels is read from a few rows that hold each label once, beside its count. What
needs a column's every number, as knots at quantiles do, brings that column to the client.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove.datasets._columns import MOST_WEIGHTS, PlainSeries, factorise
from taskgrove.datasets._dask.gathering import gathered, joined
from taskgrove.datasets._dask.partitions import Partitions
from taskgrove.datasets._dask.survey import Request
from taskgrove.datasets._dask.tallies import Moments
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._formulas import Transforms
from taskgrove.datasets._grammar import Node, Refusal

MOST_GATHERED = 50_000_000  # rows, of a column that is brought to the client
_MOST_LABELS = 2 * MOST_WEIGHTS
_MOST_NUMBERS = 50  # that are looked for in a column of numbers, until it is taken for labels
# Columns that no table has: which recipe a row stands for, its label, and that label's count.
_RECIPE, _LABEL, _COUNT = _OWN = ["\0recipe", "\0label", "\0count"]


def _witnesses(steps: Sequence[Step], limits: Sequence[int], frame: pd.DataFrame) -> pd.DataFrame:
    """Choose the first row of each recipe's each label, up to one more than its limit."""
    found = []
    for number, (step, most) in enumerate(zip(steps, limits, strict=True)):
        values = step.values(frame, ":".join(step.columns()))
        codes, _ = pd.factorize(values)
        firsts = np.unique(codes, return_index=True)[1][int(codes.min() < 0) :][: most + 1]
        places, labels = factorise(values.iloc[firsts])
        counts = np.bincount(codes[codes >= 0])[: len(firsts)]
        own = {_RECIPE: number, _LABEL: np.array(labels, object)[places], _COUNT: counts}
        found.append(frame.iloc[firsts].assign(**own))
    return pd.concat(found)


def _fewer_witnesses(limits: Sequence[int], rows: pd.DataFrame) -> pd.DataFrame:
    counts = rows.groupby([_RECIPE, _LABEL], sort=False)[_COUNT].transform("sum").to_numpy()
    rows = rows.assign(**{_COUNT: counts}).drop_duplicates([_RECIPE, _LABEL])
    return rows[rows.groupby(_RECIPE).cumcount().to_numpy() <= np.array(limits)[rows[_RECIPE]]]


def _only(names: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    return frame[names]


def _moments(step: Step, name: str, frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([Moments.of(step.finite(frame, name))])


def _extremes(labels: Step, steps: Sequence[Step], frame: pd.DataFrame) -> pd.DataFrame:
    """Choose the rows at which each recipe is least and greatest within each level."""
    level = factorise(labels.values(frame, ":".join(labels.columns())))[0]
    by_level = pd.DataFrame(np.column_stack([x.amounts(frame) for x in steps])).groupby(level)
    return frame.iloc[np.unique([by_level.idxmin(), by_level.idxmax()])]


class Source(NamedTuple):
    """The rows whose constants are wanted."""

    partitions: Partitions
    request: Request
    rows: int
    only_labelled: bool = False

    def gathered(self, *choices: partial) -> pd.DataFrame:
        return gathered(self.partitions, self.request, *choices, only_labelled=self.only_labelled)


class DaskTransforms(Transforms):
    """Its `frame` has a row for each label of the columns, and of each recipe that is asked about.

    `numbers` are the columns that hold those, which have only a few of their values there at first.
    """

    def __init__(self, source: Source, columns: Sequence[str], numbers: Sequence[str]) -> None:
        super().__init__(pd.DataFrame())
        self._source = source
        self._counts: dict[Step, pd.Series] = {}  # by label, where all have been seen
        limits = [_MOST_NUMBERS if name in numbers else _MOST_LABELS for name in columns]
        self._look_for([Step.column(name) for name in columns], limits)

    def _look_for(self, steps: list[Step], limits: list[int]) -> None:
        choices = partial(_witnesses, steps, limits), partial(_fewer_witnesses, limits)
        found = _fewer_witnesses(limits, self._source.gathered(*choices))
        for number, rows in found.groupby(_RECIPE):
            if len(rows) <= limits[number]:
                self._counts[steps[number]] = rows.set_index(_LABEL)[_COUNT]
        self.frame = joined(self.frame, found.drop(columns=_OWN))

    def categories(self, step: Step, node: Node) -> PlainSeries:
        if step not in self._counts:
            self._look_for([step], [_MOST_LABELS])
        if step not in self._counts:
            raise Refusal(node, f"It has over {_MOST_LABELS:,} levels.")
        return super().categories(step, node)

    def counts(self, step: Step, node: Node) -> np.ndarray:
        codes, labels = factorise(self.categories(step, node))
        return (self._counts[step][list(labels)].to_numpy() / np.bincount(codes))[codes]

    def every_row(self, node: Node, *steps: Step) -> pd.DataFrame:
        if self._source.rows > MOST_GATHERED:
            raise Refusal(
                node,
                "A function of it needs its every value at once, which on Dask is served for up to "
                f"{MOST_GATHERED:,} rows. Make that column in Dask first. For a curve, write s(x).",
            )
        names = list(dict.fromkeys(name for step in steps for name in step.columns()))
        return self._source.gathered(partial(_only, names or list(self.frame.columns[:1])))

    def moments(self, step: Step, node: Node) -> tuple[float, float, float]:
        total = Moments()
        for part in self._source.gathered(partial(_moments, step, str(node))).itertuples(False):
            total = total.merge(Moments(*part))
        return total.rows, total.mean, total.sd if total.low < total.high else 0.0

    def within_levels(self, labels: Step, steps: Sequence[Step]) -> pd.DataFrame:
        choose = partial(_extremes, labels, steps)
        return self._source.gathered(choose, choose)
