"""What each of the user's columns does on average: the numbers behind the report's opening."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import Float
from taskgrove._questions import (
    MOST_AVERAGED,
    MOST_LEVELS,
    Averager,
    Inquiry,
    Scale,
    WeightedRows,
    averager_for,
    cells_of,
    columns_by_term,
    has_slope,
    one_class,
    ranked_columns,
    scale_named,
    shown,
    table_of,
    typical_rows,
    upper_ratings,
)
from taskgrove._state import Input
from taskgrove.inference._predict import dense_columns

_MOST_VALUES = 10_000_000  # rows times columns, that are encoded at once
_FEW_ROWS = 1000  # that a picture averages over
_CLEAR_BEND = 3.0  # sds from a straight line


class Change(NamedTuple):
    """A column's average effect, as a jet: its slope, or a difference between two of its values."""

    jet: Float[np.ndarray, " E"]
    pair: tuple[int, int] | None = None  # the places of those values, the earlier first


class Dependence(NamedTuple):
    """One column's effect at the two values of another where it differs most."""

    at: tuple[object, object]
    sides: pd.DataFrame  # the effect at each
    gap: pd.Series  # the second less the first
    among: int  # the number of values that those two were chosen among


def _widest(values: np.ndarray) -> tuple[int, int] | None:
    """Find the least and the greatest of some estimates, in the order that they stand."""
    if np.isfinite(values).sum() < 2:
        return None
    order = np.flatnonzero(np.isfinite(values))
    order = order[np.argsort(values[order], kind="stable")]
    return int(min(order[0], order[-1])), int(max(order[0], order[-1]))


@dataclass(frozen=True, eq=False)
class Features:
    """A fit's columns, with their effects in the target's own units.

    They are averaged over the training rows. Without those, levels count by their shares and
    numbers stand at their means.
    """

    inquiry: Inquiry
    prob: float

    @cached_property
    def scale(self) -> Scale:
        """The target's own scale, which for ratings is the chance of the higher ones."""
        target = self.inquiry.record.schema.target
        if target.ratings is not None:
            return upper_ratings(self.inquiry)
        if target.categories is not None:
            return one_class(self.inquiry)
        scale = scale_named(self.inquiry, "response")
        if target.outcomes and target.is_continuous:
            return scale._replace(title="each target, in its sds,")
        return scale

    @cached_property
    def averager(self) -> Averager:
        return averager_for(self.inquiry, self.scale)

    @cached_property
    def on_link(self) -> Averager:
        return Averager(self.inquiry, Scale(""))

    @cached_property
    def _rows(self) -> WeightedRows:
        return typical_rows(self.inquiry).thinned(MOST_AVERAGED)

    @cached_property
    def few_rows(self) -> WeightedRows:
        """Some of the rows, at even steps along their predictor, so that they average as all do."""
        frame, weights = self._rows
        if len(weights) <= _FEW_ROWS:
            return self._rows
        frame, weights = self._rows.thinned(
            _MOST_VALUES // len(self.on_link.population.coefficients)
        )
        f = dense_columns(self.inquiry.design(frame)) @ self.on_link.population.coefficients
        order = np.argsort(f, kind="stable")
        steps = np.searchsorted(np.cumsum(weights[order]), (np.arange(_FEW_ROWS) + 0.5) / _FEW_ROWS)
        return WeightedRows(frame.iloc[order[steps]], np.full(_FEW_ROWS, 1 / _FEW_ROWS))

    @cached_property
    def _terms(self) -> list[set[str]]:
        """The user's columns that each feature, and each smooth term, reads."""
        return columns_by_term(self.inquiry.record.schema)

    @property
    def count(self) -> int:
        """The number of the user's columns that the features are made from."""
        return len(set().union(*self._terms))

    @cached_property
    def ranked(self) -> list[str]:
        """The columns, with those that move the target most first."""
        return ranked_columns(self.inquiry)

    def pairs(self, names: list[str]) -> list[tuple[str, str]]:
        """List the pairs of these columns that interact, with any slope first."""

        def is_a_condition(name: str) -> tuple[bool, int]:
            return (False, 0) if self.is_sloped(name) else (True, len(self.values(name)))

        together = (
            x for x in combinations(names, 2) if any(set(x) <= each for each in self._terms)
        )
        return [(a, b) if is_a_condition(a) <= is_a_condition(b) else (b, a) for a, b in together]

    def is_sloped(self, name: str) -> bool:
        return has_slope(self.inquiry, name) and not self.inquiry.inputs[name].is_factor

    def values(self, name: str) -> tuple[object, ...]:
        """Return the values that stand for a column: of many levels, the commonest."""
        return self.inquiry.inputs[name].commonest(MOST_LEVELS)

    def labels(self, name: str) -> list[object]:
        return shown(self.inquiry.inputs[name], self.values(name))

    def jets(self, averager: Averager, *names: str, along: str | None = None) -> np.ndarray:
        """Return the means, or the slopes `along` a column, with an axis for each of these."""
        at = {name: self.values(name) for name in names}
        jets = averager.jets(cells_of(self.inquiry, names, at, self._rows), along)
        return jets.reshape(*map(len, at.values()), -1)

    def table(self, jets: np.ndarray, count: int = 2) -> pd.DataFrame:
        """Tabulate jets on the target's scale. Any `count` adjusts for the pairs among so many."""
        return table_of(self.averager.estimate(np.atleast_2d(jets)), self.prob, count=count)

    def change(self, name: str, averager: Averager, pair: tuple[int, int] | None = None) -> Change:
        """Return a column's average slope, or else the gap between this pair of its values."""
        if pair is None:
            return Change(self.jets(averager, along=name))
        jets = self.jets(averager, name)
        return Change(jets[pair[1]] - jets[pair[0]], pair)

    def widest_pair(self, name: str) -> tuple[pd.DataFrame, Change | None]:
        """Return the mean at each of a column's values, and the widest gap between two of them."""
        jets = self.jets(self.averager, name)
        means = self.table(jets)
        pair = _widest(means["mean"].to_numpy())
        return means, pair and Change(jets[pair[1]] - jets[pair[0]], pair)

    def bend(self, name: str) -> int | None:
        """If the predictor clearly bends, find where it turns, or is furthest from a line."""
        x = np.array(self.values(name), float)
        if len(x) < 3:
            return None
        jets = self.jets(self.on_link, name)
        along = ((x - x[0]) / (x[-1] - x[0]))[1:-1, None]
        apart = jets[1:-1] - (1 - along) * jets[0] - along * jets[-1]
        is_bent = np.abs(apart[:, 1:]).max(1) > 1e-7 * np.abs(jets[:, 1:]).max()  # and no rounding
        found = self.on_link.estimate(apart)
        clearness = np.nan_to_num(np.abs(found.mean) / np.maximum(found.sd, 1e-300)) * is_bent
        if clearness.max() < _CLEAR_BEND:
            return None
        for turn in (np.argmax(jets[:, 0]), np.argmin(jets[:, 0])):
            if 0 < turn < len(x) - 1:
                return int(turn)
        return 1 + int(np.argmax(np.nan_to_num(np.abs(found.mean)) * (clearness >= _CLEAR_BEND)))

    def dependence(self, name: str, other: str, change: Change) -> Dependence | None:
        """Set a column's effect at the values of another side by side. None if not estimable."""
        if change.pair is None:
            jets = self.jets(self.averager, other, along=name)
        else:
            both = self.jets(self.averager, other, name)
            jets = both[:, change.pair[1]] - both[:, change.pair[0]]
        sides = self.table(jets)
        count = len(jets)
        pair = _widest(sides["mean"].to_numpy())
        if self.is_sloped(other) and pair == (0, count - 1):  # it runs from one end to the other
            pair, count = _ends(self.inquiry.inputs[other]), 2
        if pair is None or sides["mean"].iloc[list(pair)].isna().any():
            return None
        labels = self.labels(other)
        gap = self.table(jets[pair[1]] - jets[pair[0]], count).iloc[0]
        return Dependence((labels[pair[0]], labels[pair[1]]), sides.iloc[list(pair)], gap, count)


def _ends(column: Input) -> tuple[int, int]:
    """Choose a low value and a high one: the quartiles, or the least and the greatest of few."""
    last = len(column.values) - 1
    return (1, last - 1) if last >= 3 and not column.shares else (0, last)
