"""Columns of text that Arrow holds: as plain numbers where that is all they are, or as words."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove.datasets._columns import BARE_NA, EITHER_MARK, NO_NUMBER, Notation, are_among

_FIRST_CELLS = 100  # which mostly settle what a column holds
# In the usual letter cases. A column with any other is read as words.
_MISSING_WORDS = ["NaN", *(case(x) for x in NO_NUMBER for case in (str, str.upper, str.title))]


def is_in_arrow(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.StringDtype)


def _chunked(cells: pd.Series) -> Any:
    return cells.array.__arrow_array__()


def block_count(cells: pd.Series) -> int:
    return _chunked(cells).num_chunks


def as_objects(cells: pd.Series) -> pd.Series:
    """Give a column that `as_words` made as objects. This is quicker than pandas's `astype`."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    words = np.append(cells.dtype.categories.to_numpy(), np.nan)
    return pd.Series(words.take(cells.array.codes), cells.index, object, cells.name, copy=False)


def as_words(cells: pd.Series) -> pd.Series:
    """Give the cells as Python's strings: if possible in a category, which is quick to search."""
    coded = _chunked(cells).dictionary_encode().combine_chunks()
    words = coded.dictionary.to_pylist()
    codes = coded.indices.fill_null(len(words)).to_numpy()
    distinct = pd.Index([*words, BARE_NA] if coded.null_count else words, object)
    if not distinct.is_unique:  # since NA stands both with quotes and without
        return pd.Series(distinct.to_numpy()[codes], cells.index, object, cells.name)
    return pd.Series(pd.Categorical.from_codes(codes, distinct), cells.index, name=cells.name)


class Numerals(NamedTuple):
    """A column of numbers with no thousands separator, among which may be words for missing."""

    cells: pd.Series
    values: np.ndarray
    mark: str  # the decimal mark under which it was read, or "" if no cell has one
    proof: list[str]  # a cell in which that cannot separate thousands, if there is one

    def holds_under(self, notation: Notation) -> bool:
        """Say whether its values are those that `typed` would find, in a file of this notation."""
        return not self.mark or (self.mark == notation.mark and self.mark not in notation.doubtful)


def _cast(chunk: Any) -> np.ndarray | None:
    """Read each cell as a finite number, and a null as NaN, or else return None."""
    import pyarrow as pa

    try:
        values = chunk.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).sum() + chunk.null_count == len(chunk) else None


def _values(chunks: list[Any], mark: str) -> np.ndarray | None:
    """Read all the cells as numbers with this decimal mark, or as missing; or else return None."""
    import pyarrow as pa
    from pyarrow import compute

    words = pa.array(_MISSING_WORDS, pa.large_string())
    may_have_words = mark != "."
    values = np.empty(sum(map(len, chunks)))
    start = 0
    for chunk in chunks:
        found = None if may_have_words else _cast(chunk)
        if found is None:
            may_have_words = True
            chunk = compute.if_else(compute.is_in(chunk, words), None, chunk)
            if mark != ".":
                if _has(chunk, "."):
                    return None
                chunk = compute.replace_substring(chunk, mark, ".")
            found = _cast(chunk)
        if found is None:
            return None
        values[start : start + len(found)] = found
        start += len(found)
    return values


def _has(chunk: Any, mark: str) -> bool:
    """Say whether a cell may have this mark. The bytes can hold more than the cells do."""
    return mark.encode() in bytes(chunk.buffers()[2] or b"")


def _proof(chunks: list[Any], mark: str) -> list[str]:
    from pyarrow import compute

    for chunk in chunks:
        has_mark = compute.match_substring_regex(chunk, rf"[0-9][{mark}]|[{mark}][0-9]")
        is_either = compute.match_substring_regex(chunk, f"^{EITHER_MARK.pattern}$")
        if found := chunk.filter(compute.and_not(has_mark, is_either))[:1].to_pylist():
            return found
    return []


def without_codes(cells: pd.Series, codes: tuple[str, ...]) -> pd.Series:
    """Empty the cells that are these codes. Such a cell starts with its code, as 99.0 does."""
    coded = np.zeros(len(cells), bool)
    for code in codes:
        coded |= cells.str.startswith(code).to_numpy(bool, na_value=False)
    if not coded.any():
        return cells
    coded[coded] = are_among(as_words(cells[coded]), codes)
    return cells.mask(coded, "")


def numerals_in(cells: pd.Series) -> Numerals | None:
    """Read a column as `Numerals`, if it is that."""
    chunks = _chunked(cells).chunks
    chunks = [chunks[0][:_FIRST_CELLS], chunks[0][_FIRST_CELLS:], *chunks[1:]]
    for mark in ".,":
        values = _values(chunks, mark)
        if values is None or np.isnan(values).all():
            continue
        if not any(_has(chunk, mark) for chunk in chunks):
            return Numerals(cells, values, "", [])
        return Numerals(cells, values, mark, _proof(chunks, mark))
    return None
