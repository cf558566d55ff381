"""Delimited text files, read without guessing at what is doubtful."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from taskgrove.datasets._errors import InputError, listing, warn

_SEPARATORS = ",;\t|"
_OTHER_FORMATS = {b"PK\x03\x04": "an Excel or zip", b"PAR1": "a Parquet", b"\x1f\x8b": "a gzip"}
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_MISSING_NUMBER = {"none", "-", "--", "?", ".", "inf", "+inf", "-inf", "infinity", "-infinity"}
_NUMBER = r"[-+]?([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eE][-+]?[0-9]+)?"
_THOUSANDS = r"[-+]?[1-9][0-9]{{0,2}}{mark}[0-9]{{3}}"


def read_table(
    path: Path,
    labels: Collection[str] = (),
    names: Collection[str] = (),
    *,
    rest: bool = True,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """A CSV or TSV file, indexed by line number.

    The columns in `labels` stay text, as written. Those and `names` are found in any letter case.
    Without `rest`, the other columns are left unexamined.
    """
    text = read_text(path)
    separator = separator or _separator(text)
    frame = _cells(path, text, separator)
    for name in (*labels, *names):
        alike = [column for column in frame.columns if column.casefold() == name.casefold()]
        if len(alike) == 1 and alike[0] not in (*labels, *names):
            frame = frame.rename(columns={alike[0]: name})

    others = np.flatnonzero(~frame.columns.isin(labels) & (rest | frame.columns.isin(names)))
    cells = pd.Series(pd.unique(frame.iloc[:, others].to_numpy().ravel()), dtype=object)
    point, comma = (_proves_decimal_mark(cells, mark) for mark in ".,")
    for place in others:
        if not point and (comma or separator == ";"):
            _refuse_thousands_points(frame.iloc[:, place])
        frame.isetitem(place, _typed(frame.iloc[:, place], "," if comma and not point else "."))
    return frame


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    for signature, kind in _OTHER_FORMATS.items():
        if raw.startswith(signature):
            raise InputError(f"{path} is {kind} file. Save the table as CSV.")
    # Statistical detectors take some valid UTF-8 for Windows-1252, which garbles labels.
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if wide else ["utf-8-sig", "cp1252"]:
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := raw.decode(encoding)):
                return text
    raise InputError(f"{path} is not text in a known encoding. Save it as CSV, in UTF-8.")


def _cells(path: Path, text: str, separator: str) -> pd.DataFrame:
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows[line] = stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Is a quote left open?") from None
    if not rows:
        raise InputError(f"{path} is empty.")

    first = next(iter(rows))
    header = rows.pop(first)
    for line, cells in rows.items():
        if len(cells) != len(header):
            raise InputError(
                f"{path}: line {line} has {len(cells)} cells, but the header on line {first} has "
                f"{len(header)}. The header must come first, with one name for each column."
            )
        if cells == header:
            raise InputError(f"{path}: line {line} repeats the header. Remove it.")
    index = pd.Index(list(rows), name="line")
    frame = pd.DataFrame(list(rows.values()), index=index, columns=header, dtype=object)
    # Spreadsheets pad a table with empty columns, and R and pandas put row numbers in front.
    unnamed = frame.columns == ""
    if (filled := unnamed & (frame != "").any().to_numpy()).any():
        warn(f"{path}: left out column {listing(filled.nonzero()[0] + 1)}, which has no name.")
    return frame.loc[:, ~unnamed]


def _separator(text: str) -> str:
    """The separator that cuts the first lines into equal rows, and then into the most cells."""

    def merit(separator: str) -> tuple[bool, int]:
        reader = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=separator)
        widths = [len(row) for row in islice(reader, 20) if "".join(row).strip()] or [0]
        return min(widths) == max(widths) > 1, max(widths)

    return max(_SEPARATORS, key=merit)


def _matches(cells: pd.Series, pattern: str, mark: str) -> pd.Series:
    return cells.str.fullmatch(pattern.format(mark=re.escape(mark))).astype(bool)


def _proves_decimal_mark(cells: pd.Series, mark: str) -> bool:
    """1,5 proves that a comma is the decimal mark, and 1,500 does not."""
    marked = cells[cells.str.contains(mark, regex=False).astype(bool)]
    return bool((_matches(marked, _NUMBER, mark) & ~_matches(marked, _THOUSANDS, mark)).any())


def _refuse_thousands_points(cells: pd.Series) -> None:
    if (doubtful := _matches(cells, _THOUSANDS, ".")).any():
        line = doubtful.idxmax()
        raise InputError(
            f"Column {cells.name!r} has {cells[line]!r} in line {line}, and in this file a point "
            "may mark thousands. Save it with plain numbers, and commas between the cells."
        )


def _typed(cells: pd.Series, mark: str) -> pd.Series:
    """Numbers, if that is all there is. Otherwise text, which `Tasks` examines."""
    folded = cells.str.casefold()
    missing = folded.isin(_MISSING)
    present = cells[~(missing | folded.isin(_MISSING_NUMBER))]
    if len(present) and _matches(present, _NUMBER, mark).all():
        return present.str.replace(mark, ".", regex=False).astype(float).reindex(cells.index)
    return cells.mask(missing)
