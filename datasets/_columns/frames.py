"""Frames and arrays at the door: finding columns by name, and lining up rows."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import scipy

from taskgrove._core import InputError, quoted, suggestion
from taskgrove.datasets._columns.columns import gaps, rows_named
from taskgrove.datasets._columns.limits import MOST_BYTES
from taskgrove.datasets._columns.plain import AnyFrame, names_of

_OF_ARROW = {("pyarrow", name) for name in ("Table", "RecordBatch", "Array", "ChunkedArray")}


def as_pandas(value: Any) -> Any:
    """A frame or series of polars or pyarrow, as one of pandas. Anything else is left as it is."""
    if isinstance(value, pd.DataFrame):
        return value
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    if ("polars", "LazyFrame") in kinds:
        value = value.collect()
    if kinds & {("polars", "Series"), ("polars", "DataFrame"), ("polars", "LazyFrame")}:
        return _from_polars(value)
    # Beside a null, whole numbers would become floats, in which long IDs merge.
    if kinds & _OF_ARROW:
        return value.to_pandas(integer_object_nulls=True)
    return value


def _from_polars(value: Any) -> Any:
    """An Enum keeps its order. A Categorical has only that in which its labels were first met."""
    if not hasattr(value, "columns"):
        return _from_polars(value.to_frame("values"))["values"].rename(value.name or None)
    frame = value.to_pandas(integer_object_nulls=True)
    for name, kind in value.schema.items():
        if type(kind).__name__ == "Categorical":
            frame[name] = frame[name].astype(object).astype("category")
    return frame


def _places(present: list[str], wanted: list[str]) -> list[int]:
    """Find each wanted name, which must be present once."""
    for name in wanted:
        if name not in present:
            raise InputError(f"The table has no column {quoted(name)}. {suggestion(name, present)}")
        if present.count(name) > 1:
            raise InputError(f"The table has {present.count(name)} columns called {quoted(name)}.")
    return [present.index(name) for name in wanted]


def places_of_names(present: list[str], wanted: Iterable[str]) -> dict[str, int]:
    """Find each of some different names, which must be present once."""
    wanted = list(wanted)
    return dict(zip(wanted, _places(present, wanted), strict=True))


def select(frame: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """The named columns, with their names as text."""
    wanted = [str(name) for name in names]
    return frame.iloc[:, _places(names_of(frame), wanted)].set_axis(wanted, axis=1)


def find_gaps(frame: AnyFrame) -> tuple[np.ndarray, str]:
    """Which rows have a missing or infinite value, and a sentence on where."""
    anywhere = np.zeros(len(frame), bool)
    places = {}
    for name, values in frame.items():
        found = gaps(values)
        if np.count_nonzero(found):
            anywhere |= found
            places[name] = rows_named(values, found)
    return anywhere, gap_sentence(places) if places else ""


def gap_sentence(rows: dict[str, str]) -> str:
    """From the rows that each column lacks, in words."""
    places = [f"column {quoted(name)} ({where})" for name, where in rows.items()]
    more = f", and {len(places) - 3} more columns" if len(places) > 3 else ""
    return f"Missing or infinite values in {', '.join(places[:3])}{more}."


def matrix_frame(X: Any) -> pd.DataFrame:
    """A frame as it is, or an array with its columns named x0, x1 and so on."""
    if isinstance(X, pd.Series):
        return X.to_frame("x0" if X.name is None else X.name)
    if isinstance(X, pd.DataFrame):
        return X
    if scipy.sparse.issparse(X):
        if 8 * np.prod(X.shape, dtype=float) > MOST_BYTES / 8:
            raise InputError(f"X, of shape {X.shape}, is too large once dense. Use fewer features.")
        X = X.toarray()
    array = _array(X)
    if array.ndim not in (1, 2):
        raise InputError(f"X must be (rows, features), but its shape is {array.shape}.")
    frame = pd.DataFrame(array)
    if array.dtype == object:
        frame = pd.DataFrame({name: _typed(cells) for name, cells in frame.items()}, frame.index)
    return frame.set_axis([f"x{index}" for index in range(frame.shape[1])], axis=1)


def check_alignment(**parts: Any) -> None:
    """Rows are paired by position, which cannot be meant if their indexes say otherwise."""
    indexes = {k: v.index for k, v in parts.items() if isinstance(v, pd.Series | pd.DataFrame)}
    for (one, first), (other, second) in combinations(indexes.items(), 2):
        if not first.equals(second) and len(first) == len(second) and set(first) == set(second):
            raise InputError(
                f"{one} and {other} have the same index in different orders. Sort them alike, or "
                "pass plain arrays to pair the rows by position."
            )


def vector(values: Any, name: str, frame: pd.DataFrame) -> pd.Series:
    """One value for each row of a frame, by position."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Categorical | pd.CategoricalIndex):
        values = pd.Series(values)
    if not isinstance(values, pd.Series):
        array = _array(values)
        if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
            raise InputError(f"{name} must have one value a row, but its shape is {array.shape}.")
        values = _typed(pd.Series(array.reshape(len(array))))
    if len(values) != len(frame):
        raise InputError(f"X has {len(frame):,} rows, but {name} has {len(values):,}.")
    return values.set_axis(frame.index)


def _typed(cells: pd.Series) -> pd.Series:
    """Objects in the type that they share, unless that would round long whole numbers."""
    typed = cells.infer_objects()
    return cells if typed.dtype == float and (typed.abs() >= 2**53).any() else typed


def _array(values: Any) -> np.ndarray:
    if np.ma.is_masked(values) and values.dtype.kind in "iu":
        return np.where(values.mask, np.array(None), values.data.astype(object))
    # A list keeps its objects: left to NumPy, a NaN among text would become the text "nan".
    return np.asanyarray(values, dtype=object if isinstance(values, list | tuple) else None)
