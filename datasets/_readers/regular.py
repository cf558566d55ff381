"""The rows of a long text file, cut by Arrow, where it is sure to cut them as the csv module would.

That is where each row is one line, all have as many cells as the header, and quotes stand only
around whole cells. Any other file is left to `delimited`, which also has the messages.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import cores, threaded_map

# All that `str.strip` takes away.
_SPACES = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
_BLOCK = 2**20  # letters
_MOST_THREADS = 4
_QUOTE = ord('"')


def threads_for(blocks: float) -> int:
    """Choose a few threads, for the work on so many blocks. Each reserves address space, which is
    scarce under a memory cap, and so Arrow's own, of which each core has one, are not used."""
    return min(cores(), _MOST_THREADS, int(blocks) // 2)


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


def _blocks(text: str, start: int) -> Iterator[str]:
    """Yield whole lines, so few at a time that their copies stay in the processor's cache."""
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield text[start:end]
        start = end


def _block_table(block: str, separator: str, width: int) -> Any:
    """Cut lines into cells of text, with a null for NA without quotes; or else return None."""
    import pyarrow as pa
    from pyarrow import csv

    if block.startswith("\ufeff"):  # which Arrow would drop
        return None
    names = list(map(str, range(width)))
    has_quotes = '"' in block
    try:
        raw = block.encode()
        if has_quotes and not _has_regular_quotes(np.frombuffer(raw, np.uint8), separator):
            return None
        return csv.read_csv(
            pa.BufferReader(raw),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * _BLOCK),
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
    except (pa.ArrowInvalid, UnicodeEncodeError):
        return None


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
    import pyarrow as pa

    if separator == " " or not separator.isascii():
        return None
    tables = []
    cut = partial(_block_table, separator=separator, width=len(header))
    for table in threaded_map(cut, _blocks(text, start), threads_for(len(text) / _BLOCK)):
        if table is None:
            return None
        tables.append(table)
    columns = list(map(_stripped, pa.concat_tables(tables).columns))
    if any(cells is None for cells in columns) or _rows_like(header, columns).any():
        return None
    index = pd.Index(np.arange(line, line + len(columns[0])), name="line", copy=False)
    frame = pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), index)
    is_blank = _rows_like([""] * len(header), columns)
    return frame[~is_blank] if is_blank.any() else frame
