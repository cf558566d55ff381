"""Values so far from the rest of their column that they would rule a fit.

A column is standardised by its sd, so one 999999 leaves the other rows all but equal.
"""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from taskgrove._core import plural, quoted
from taskgrove.datasets._columns.columns import are_all_numbers, parsed_numbers
from taskgrove.datasets._columns.plain import PlainSeries, once

MOST_AT_AN_END = 3  # different values that may be set aside
_FEW_ROWS = 2000  # which are as quickly sorted whole
_THINNING = 97
_LEAST_GAP = 20  # from the other values, as a multiple of their range
_MOST_OUTLYING = 0.05  # of the rows


class Extremes(NamedTuple):
    """A column's few least and greatest values, with the rows of each. Those of its parts merge."""

    counts: dict[float, int]  # in order of value

    @classmethod
    def of(cls, values: np.ndarray) -> "Extremes":
        """Find those of some finite numbers."""
        if len(values) > _FEW_ROWS:
            # A sample's few least and greatest show which of the values can be left unsorted.
            sample = np.unique(values[::_THINNING])
            if len(sample) > 2 * MOST_AT_AN_END + 2:
                low, high = sample[MOST_AT_AN_END], sample[-1 - MOST_AT_AN_END]
                values = values[(values <= low) | (values >= high)]
        values = np.sort(values)
        changes = (values[1:] != values[:-1]).nonzero()[0]
        kept = MOST_AT_AN_END + 1
        few = changes[:kept].tolist() + changes[kept:][-kept:].tolist()
        lasts = [-1, *few, len(values) - 1]  # of the runs of equal values
        ends = _ends(len(lasts) - 1) if len(values) else ()
        return cls({values.item(lasts[j + 1]): lasts[j + 1] - lasts[j] for j in ends})

    def merge(self, other: "Extremes") -> "Extremes":
        values = sorted(self.counts.keys() | other.counts.keys())
        kept = [values[place] for place in _ends(len(values))]
        return Extremes({x: self.counts.get(x, 0) + other.counts.get(x, 0) for x in kept})

    def outliers(self, rows: int) -> list[float]:
        """The most values that can be taken from the ends, each far from all that remain."""
        values = list(self.counts)
        found: list[float] = []
        if len(values) < 3:
            return found
        # What remains holds the middle values, or where all are few, two neighbours.
        middle = values[MOST_AT_AN_END:-MOST_AT_AN_END]
        pairs = [(middle[0], middle[-1])] if len(middle) > 1 else pairwise(values)
        if values[-1] - values[0] <= _LEAST_GAP * min(high - low for low, high in pairs):
            return found
        for low, high in product(range(MOST_AT_AN_END + 1), repeat=2):
            rest = values[low : max(len(values) - high, 0)]
            taken = values[:low] + values[low + len(rest) :]
            if len(rest) > 1 and all(self._is_far(value, rest, rows) for value in taken):
                found = max(found, taken, key=len)
        return found

    def _is_far(self, value: float, rest: list[float], rows: int) -> bool:
        gap = max(rest[0] - value, value - rest[-1]) / (rest[-1] - rest[0])
        return gap > _LEAST_GAP and self.counts[value] <= _MOST_OUTLYING * rows


@once
def extremes_of(values: PlainSeries) -> Extremes:
    """Find the extremes of a column's finite numbers."""
    parsed = parsed_numbers(values)
    return Extremes.of(parsed if are_all_numbers(values) else parsed[np.isfinite(parsed)])


def _ends(count: int) -> list[int]:
    places = list(range(count))
    del places[MOST_AT_AN_END + 1 : -MOST_AT_AN_END - 1]
    return places


def outlier_warnings(columns: dict[str, Extremes], rows: int) -> tuple[str, ...]:
    found = []
    for name, extremes in columns.items():
        outliers = extremes.outliers(rows)
        if outliers:
            rest = [value for value in extremes.counts if value not in outliers]
            shown = ", ".join(f"{value:.12g}" for value in outliers)
            count = sum(extremes.counts[value] for value in outliers)
            found.append(
                f"Column {quoted(name)} has {shown} in {plural(count, 'row')}, far from its "
                f"other values ({rest[0]:.4g} to {rest[-1]:.4g}), and those rows will rule the "
                "fit. If that is a code for missing, name it in na=, and use missing='drop' (on "
                "the command line, --na and --missing drop). If it is real, take logs or cap it."
            )
    return tuple(found)
