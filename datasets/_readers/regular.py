"""The rows of a long text file, cut by Arrow, where it is sure to cut them as the csv module would.

That is where each row is one line, all have as many cells as the header, and quotes stand only
around whole cells. Any other file is left to `delimited`, which also has the messages.
"""

from typing import Any

import numpy as np
import pandas as pd

# All that `str.strip` takes away.
_SPACES = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
_QUOTE = ord('"')


def _has_regular_quotes(letters: np.ndarray, separator: str) -> bool:
    """Say whether each quote opens a cell, closes one, or is doubled within one."""
    quotes = np.flatnonzero(letters == _QUOTE)
    if len(quotes) % 2:
        return False
    may_border = np.zeros(256, bool)
    may_border[[_QUOTE, *f"{separator}\r\n".encode()]] = True
    # At either end of the text, a quote is taken for its own neighbour.
    before = letters.take(quotes[::2] - 1, mode="clip")
    after = letters.take(quotes[1::2] + 1, mode="clip")
    return bool(may_border[before].all() and may_border[after].all())


def _columns(letters: np.ndarray, separator: str, width: int, has_quotes: bool) -> list[Any] | None:
    """Cut each line into cells of text, with a null for NA without quotes."""
    import pyarrow as pa
    from pyarrow import csv

    if has_quotes and not _has_regular_quotes(letters, separator):
        return None
    names = list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(letters)),
            # Each thread reserves address space, which is scarce under a memory cap.
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=["NA"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.columns


def _stripped(cells: Any) -> Any:
    """Take the spaces from around each cell, or return None if a cell runs over several lines."""
    from pyarrow import compute

    texts = [chunk.buffers()[2] or b"" for chunk in cells.chunks]
    # As a signed number, each byte of a letter outside ASCII is negative.
    if all(np.frombuffer(text, np.int8).min(initial=127) > ord(" ") for text in texts):
        return cells
    if any(b"\n" in text or b"\r" in text for text in map(bytes, texts)):
        return None
    found = compute.utf8_trim(cells, _SPACES)
    if found.equals(cells):
        return cells
    is_bare_na = compute.and_(compute.equal(found, "NA"), compute.not_equal(cells, "NA"))
    return compute.if_else(is_bare_na, None, found)


def _rows_like(row: list[str], columns: list[Any]) -> np.ndarray:
    """Mark the rows that have just these cells."""
    from pyarrow import compute

    found = np.ones(len(columns[0]), bool)
    for text, cells in zip(row, columns, strict=True):
        is_same = compute.equal(cells, text).fill_null(text == "NA")
        if not compute.any(is_same).as_py():
            return np.zeros_like(found)
        found &= is_same.to_numpy()
    return found


def regular_rows(
    text: str, start: int, line: int, separator: str, header: list[str]
) -> pd.DataFrame | None:
    """Cut a text from the `start` of a `line` below its header, or return None if it is irregular.

    The frame is indexed by line and has no blank row. Its columns are Arrow's, which `as_words`
    turns into the cells that `delimited` would give.
    """
    if separator == " " or not separator.isascii() or text[start] == "\ufeff":
        return None
    try:
        letters = np.frombuffer(text.encode(), np.uint8, offset=len(text[:start].encode()))
    except UnicodeEncodeError:
        return None
    has_quotes = text.find('"', start) >= 0
    columns = _columns(letters, separator, len(header), has_quotes)
    if columns is None:
        return None
    columns = list(map(_stripped, columns))
    if any(cells is None for cells in columns) or _rows_like(header, columns).any():
        return None
    index = pd.Index(np.arange(line, line + len(columns[0])), name="line", copy=False)
    frame = pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), index)
    is_blank = _rows_like([""] * len(header), columns)
    return frame[~is_blank] if is_blank.any() else frame
