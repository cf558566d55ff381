"""Delimited text, cut into cells."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Collection
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple, Self

import pandas as pd

from taskgrove._core import InputError
from taskgrove.datasets._columns import BARE_NA, HEAD, Cells, header_number, share_found
from taskgrove.datasets._readers.regular import regular_rows

_SEPARATORS = ",;\t|"
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_LINE_END = re.compile(r"\r\n?|\n")
_MANY_LINES = 2000  # from which Arrow repays its start
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*[\r\n]', re.IGNORECASE)


class Delimited(NamedTuple):
    """A file's text, and what separates its cells."""

    path: Path
    text: str
    separator: str
    first: int  # the line that seems to hold the header

    @classmethod
    def of(cls, path: Path, text: str, wanted: Collection[str], separator: str | None) -> Self:
        """Find the separator, unless it is given."""
        # The limit is the whole process's, so it is only ever raised. Windows has no larger one.
        csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
        if separator is None:
            hint = _EXCEL_HINT.match(text)
            separator = hint[1] if hint else _separator(text, wanted)
        separator = _SPELLED.get(str(separator), str(separator))
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"The separator is one character, or 'tab', not {separator!r}.")
        head = _head(text, separator)
        return cls(path, text, separator, header_number(head, wanted) if head else 1)

    def rows(self) -> Cells:
        """Cut all the rows, by the line on which they start."""
        path, text, separator, first = self
        with contextlib.suppress(InputError):
            return _rows(path, text, separator, first)
        # To the csv module, a space after a closing quote is an error.
        tidy = re.sub(rf'" +(?=[{re.escape(separator)}\r\n]|\Z)', '"', text)
        return _rows(path, tidy, separator, first)

    def cut(self, header_of: Callable[[Cells], int]) -> tuple[Cells, pd.DataFrame | None]:
        """Return the first rows of a long and regular file, and all those below its header as a
        frame. Of any other file, return all the rows, and None."""
        ends = [end.end() for end in islice(_LINE_END.finditer(self.text), _MANY_LINES)]
        head: Cells = {}
        if len(ends) == _MANY_LINES:
            with contextlib.suppress(InputError):
                head = _rows(self.path, self.text[: ends[2 * HEAD]], self.separator, self.first)
        if len(head) > HEAD:
            header = header_of(head)
            line = min(number for number in head if number > header)
            frame = regular_rows(self.text, ends[line - 2], line, self.separator, head[header])
            if frame is not None:
                return head, frame
        return self.rows(), None


def _rows(path: Path, text: str, separator: str, first: int) -> Cells:
    """The rows, read strictly from line `first` on: a title is free to misuse quotes."""
    # The csv module does not say which cells had quotes. No text holds a NUL, so one can mark them.
    ends = re.escape(separator) + r"\r\n"
    marked = (
        re.sub(rf'(?<![^ {ends}])"NA"(?![^ {ends}])', '"NA\0"', text) if '"NA"' in text else text
    )
    source = io.StringIO(marked, newline="")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    has_na = "NA" in text
    rows: Cells = {}
    while True:
        line = reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
            if has_na:
                cells = [BARE_NA if cell == "NA" else cell.replace("\0", "") for cell in cells]
            if any(cells):
                rows[line] = cells
        except StopIteration:
            return rows
        except csv.Error as error:
            if reader.line_num >= first:
                raise InputError(f"{path}, line {line}: {error}. Is a quote left open?") from None


def _head(text: str, separator: str) -> Cells:
    """The first rows, read leniently."""
    source = io.StringIO(text[:1_000_000], newline="")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    rows = {}
    line = 1
    with contextlib.suppress(csv.Error):
        for cells in islice(reader, HEAD):
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                rows[line] = stripped
            line = reader.line_num + 1
    return rows


def _separator(text: str, wanted: Collection[str]) -> str:
    """The separator that finds the wanted names, and then cuts equal rows of the most cells."""

    def merit(separator: str) -> tuple[float, bool, int]:
        rows = _head(text, separator)
        if not rows:
            return 0, False, 0
        first = header_number(rows, wanted)
        usual = mode(len(cells) for line, cells in rows.items() if line >= first)
        return share_found(rows[first], wanted), len(rows[first]) == usual > 1, usual

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    # Titles and names hold spaces too, so they separate only if nothing else does.
    return " " if merits[best][:2] == (0, False) and merit(" ")[0] > 0 else best
