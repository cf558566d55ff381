"""From `by`, `at` and `over` to the cells of an answer, and the rows that each one averages."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted, suggestion
from taskgrove._questions.inquiry import ONE_ROW, Inquiry, WeightedRows
from taskgrove._state import Input
from taskgrove.datasets._columns import label, plain_spelling, positions

MOST_CELLS = 10_000  # lines of one answer
MOST_GRID = 1_000_000  # points of a grid, over all the cells
MOST_ROWS = 100_000_000  # training rows times cells

Settings = dict[str, tuple[Any, ...]]  # the values that some columns are set to


class Cells(NamedTuple):
    """Every combination of some columns' values, with the last changing fastest."""

    levels: dict[str, list[Any]]  # as an index shows them
    frame: pd.DataFrame  # as the recipes read them
    rows: WeightedRows  # of the other columns


def _level(column: Input, value: object) -> Any:
    labels = list(map(label, column.values))
    (place,) = positions([plain_spelling(label(value))], labels)
    (exact,) = positions([label(value)], labels)
    if max(place, exact) < 0:
        hint = suggestion(label(value), labels)
        raise InputError(f"Column {quoted(column.name)} has no level {quoted(value)}. {hint}")
    return column.values[exact if exact >= 0 else place]


def _number(column: Input, value: Any) -> float:
    try:
        number = float(value) if isinstance(value, Real | np.bool_ | str) else math.nan
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(
            f"Column {quoted(column.name)} holds numbers, so it cannot be at {value!r}."
        )
    return number


def settings_of(inquiry: Inquiry, at: Any) -> Settings:
    """Check a user's `at`, which gives each column one value or several."""
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise InputError(f"at takes a dict, such as {{'age': 40}}, not {type(at).__name__}.")
    found = {}
    for name, given in at.items():
        column = inquiry.input(name)
        is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
        if isinstance(given, Sequence | np.ndarray) and is_several and len(given) > MOST_GRID:
            raise _too_large(len(given), "points", MOST_GRID, "Give fewer values in at=.")
        read = _level if column.is_levels else _number
        values = dict.fromkeys(read(column, x) for x in (given if is_several else [given]))
        if not values:
            raise InputError(f"at= gives no value for {quoted(column.name)}.")
        found[column.name] = tuple(values)
    return found


def columns_in(inquiry: Inquiry, by: Any) -> list[str]:
    """Check a user's `by`, which is one column, several, or None."""
    names = [] if by is None else list(by) if isinstance(by, list | tuple | pd.Index) else [by]
    return [inquiry.input(name).name for name in names]


def shown(column: Input, values: Sequence[Any]) -> list[Any]:
    """Spell values as an index holds them: levels as text, and whole numbers without a point."""
    if column.is_levels:
        return list(map(label, values))
    are_whole = all(float(x).is_integer() and abs(x) < 2**53 for x in values)
    return [int(x) for x in values] if are_whole else list(values)


def _too_large(size: int, noun: str, most: int, remedy: str) -> InputError:
    return InputError(
        f"This answer would take {size:,} {noun}, and the limit is {most:,}. {remedy}"
    )


def check_lines(count: int) -> None:
    if count > MOST_CELLS:
        raise _too_large(count, "lines", MOST_CELLS, "Choose some of the levels with at=.")


def _count(settings: Settings) -> int:
    return math.prod(map(len, settings.values()))


def _product(inquiry: Inquiry, settings: Settings, *, by_share: bool = False) -> WeightedRows:
    """Cross the columns' values, which count equally or by their shares of the rows."""
    found = ONE_ROW
    for name, values in settings.items():
        column = inquiry.inputs[name]
        is_whole = by_share and len(values) == len(column.shares)
        weights = np.array(column.shares) if is_whole else np.full(len(values), 1 / len(values))
        found = found.crossed(WeightedRows(pd.DataFrame({name: column.column(values)}), weights))
    return found


def grid_of(
    inquiry: Inquiry, taken: Iterable[str] = (), cells: int = 1, *, by_share: bool = False
) -> WeightedRows:
    """Cross the levels of the columns that are not taken, with numbers at their means.

    The grid is balanced, unless its levels count `by_share` of the training rows.
    """
    others = [column for name, column in inquiry.inputs.items() if name not in taken]
    crossed = {x.name: x.values for x in others if (x.is_levels if by_share else x.is_factor)}
    if (size := cells * _count(crossed)) > MOST_GRID:
        remedy = "Hold some columns at one level with at=, or use over='rows'."
        raise _too_large(size, "points of a grid", MOST_GRID, remedy)
    means = pd.DataFrame({x.name: [x.mean] for x in others if x.name not in crossed}, [0])
    return _product(inquiry, crossed, by_share=by_share).crossed(WeightedRows(means, np.ones(1)))


def typical_rows(inquiry: Inquiry) -> WeightedRows:
    """Return the training rows, or without them the grid on which levels count by their shares."""
    return inquiry.rows if inquiry.has_rows else grid_of(inquiry, by_share=True)


def _distinct_rows(inquiry: Inquiry, rows: WeightedRows, taken: Iterable[str]) -> WeightedRows:
    """Merge the rows that are the same in the other columns, if those have few values each."""
    names = [name for name in rows.frame if name not in taken]
    if not names:
        return ONE_ROW
    frame = rows.frame[names]
    sizes = [len(inquiry.inputs[name].shares) for name in names]
    if not 0 < math.prod(sizes) < 2**62:
        return WeightedRows(frame, rows.weights)
    key = np.zeros(len(frame), np.int64)
    for name in names:
        codes, distinct = pd.factorize(frame[name])
        key = key * len(distinct) + codes
    _, firsts, places = np.unique(key, return_index=True, return_inverse=True)
    return WeightedRows(frame.iloc[firsts], np.bincount(places, rows.weights))


def cells_of(
    inquiry: Inquiry, names: Sequence[str], at: Settings, over: str | WeightedRows
) -> Cells:
    """Make a cell for each combination of these columns' values.

    The other columns in `at` are averaged evenly over their values. The rest are averaged `over`
    "rows", "grid", or some given rows.
    """
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f"Column {quoted(name)} is named twice. Name it once.")
    own = {name: at.get(name, inquiry.inputs[name].values) for name in names}
    held = {name: values for name, values in at.items() if name not in own}
    check_lines(_count(own))
    count = _count(own | held)
    if count > MOST_GRID:
        raise _too_large(count, "points of a grid", MOST_GRID, "Give fewer values in at=.")
    if isinstance(over, str) and over == "grid":
        rows = grid_of(inquiry, own | held, count)
    else:
        rows = _distinct_rows(inquiry, inquiry.rows if isinstance(over, str) else over, own | held)
        if (size := count * len(rows.weights)) > MOST_ROWS:
            remedy = "Choose some of the levels with at=, or use over='grid'."
            raise _too_large(size, "rows, over all its cells", MOST_ROWS, remedy)
    if held:
        rows = rows.crossed(_product(inquiry, held))
    levels = {name: shown(inquiry.inputs[name], values) for name, values in own.items()}
    return Cells(levels, _product(inquiry, own).frame, rows)
