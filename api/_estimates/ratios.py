"""Odds ratios and rate ratios, as a reader can use them."""

import math
from typing import NamedTuple

import pandas as pd

from taskgrove._core import written_out
from taskgrove._estimates.meanings import Meanings, steps_of
from taskgrove._state import Record

_READABLE = 0.01, 5.0  # the sizes of a log ratio that are left as they are
_ABSURD = math.log(1e6)  # as for an intercept far outside the rows


class Ratio(NamedTuple):
    """A ratio is exp(per · effect), for `per` more of the term."""

    per: float
    mean: float
    lower: float
    upper: float

    @property
    def digits(self) -> int:
        """Count the significant digits that tell the ends of its interval from 1."""
        reach = max(abs(math.log(end)) for end in (self.lower, self.upper))
        return max(3, 2 - math.floor(math.log10(max(reach, 1e-9))))

    @property
    def step(self) -> str:
        """Name the change that it is for, unless that is 1."""
        return "" if self.per == 1 else f" per {written_out(self.per)}"


def ratios_of(record: Record, effects: pd.DataFrame) -> dict[str, Ratio]:
    """Return the ratios of `effect_table` by term, without those that are absurdly far from 1.

    Where one unit is a very small or a very large change, as a pound is of an income, the ratio is
    for the power of ten that is nearest to the feature's sd.
    """
    if record.likelihood.link.ratio_name is None:
        return {}
    meanings = Meanings(record.schema)
    found = {}
    rows = effects[["mean", "lower", "upper"]].itertuples()
    for place, ((term, *logs), step) in enumerate(zip(rows, steps_of(record), strict=True)):
        size = abs(logs[0])
        # The sd of a product says little of how far its number moves.
        per = 10.0 ** round(math.log10(step)) if place and not meanings.is_product(term) else 1.0
        if not ((size < _READABLE[0] and per > 1) or (size > _READABLE[1] and per < 1)):
            per = 1.0
        if per * size < _ABSURD and all(per * abs(end) < 2 * _ABSURD for end in logs):
            found[term] = Ratio(per, *(math.exp(per * value) for value in logs))
    return found
