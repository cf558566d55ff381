"""An ordinal target's levels, in their order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._columns import (
    AnySeries,
    factorise,
    in_pandas,
    label,
    parsed_numbers,
    positions,
    rows_named,
)

MOST_RATINGS = 30


def ratings_of(values: AnySeries, order: Sequence[str] | None) -> tuple[str, ...]:
    """From the lowest. Some may be unused."""
    ratings = tuple(order) if order is not None else _own_order(values)
    if len(set(ratings)) < len(ratings):
        raise InputError(f"order names a rating twice: {listing(ratings, MOST_RATINGS)}.")
    if len(ratings) > MOST_RATINGS:
        raise InputError(
            f"The target {quoted(values.name)} has {len(ratings):,} ratings, and the limit is "
            f"{MOST_RATINGS}. Merge some, or use the likelihood 'gaussian' or 'student-t'."
        )
    return ratings


def _own_order(values: AnySeries) -> tuple[str, ...]:
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return tuple(map(label, values.dtype.categories))
    labels = factorise(values)[1]
    amounts = parsed_numbers(values)
    is_text = np.isnan(amounts)
    if is_text.any():
        raise InputError(
            f"The order of the ratings in {quoted(values.name)} is not known: it has "
            f"{listing(pd.unique(in_pandas(values)[is_text].astype(str)), 8)} in "
            f"{rows_named(values, is_text)}. List them from the lowest, with order= (on the "
            "command line, --order), or make the column an ordered Categorical."
        )
    low, high = amounts.min(), amounts.max()
    is_whole = all(text.lstrip("-").isdecimal() and str(int(text)) == text for text in labels)
    if is_whole and high - low < min(2 * len(labels), MOST_RATINGS):  # a scale with a gap
        return tuple(map(str, range(int(low), int(high) + 1)))
    return tuple(np.array(labels)[np.argsort(parsed_numbers(pd.Series(labels)))].tolist())


def first_rank(ratings: Sequence[str]) -> int:
    """Ratings that are consecutive whole numbers are their own ranks. Others count from 1."""
    first = int(ratings[0]) if ratings[0].removeprefix("-").isdecimal() else 1
    return first if list(ratings) == [str(first + j) for j in range(len(ratings))] else 1


def ranks_of(values: AnySeries, ratings: Sequence[str]) -> np.ndarray:
    codes, labels = factorise(values)
    places = positions(labels, ratings)[codes]
    if (places < 0).any():
        strays = pd.unique(np.array(labels, object)[codes[places < 0]])
        raise InputError(
            f"Column {quoted(values.name)} has {listing(strays)} in "
            f"{rows_named(values, places < 0)}, which is not among the ratings "
            f"{listing(ratings, MOST_RATINGS)}."
        )
    return places + float(first_rank(ratings))
