"""Delimited text files, read without guessing at what is doubtful."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd

from taskgrove.datasets._errors import InputError, listing, warn

_SEPARATORS = ",;\t|"
_OTHER_FORMATS = {b"PK\x03\x04": "an Excel or zip", b"PAR1": "a Parquet", b"\x1f\x8b": "a gzip"}
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_MISSING_NUMBER = {"none", "-", "--", "?", ".", "inf", "+inf", "-inf", "infinity", "-infinity"}
_NUMBER = r"[-+]?([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eE][-+]?[0-9]+)?"
_THOUSANDS = r"[-+]?[1-9][0-9]{{0,2}}{mark}[0-9]{{3}}"


def read_table(path: Path, labels: Collection[str] = ()) -> pd.DataFrame:
    """A CSV or TSV file, indexed by line number. The columns in `labels` stay text, as written."""
    frame = _cells(path)
    others = [place for place, name in enumerate(frame.columns) if name not in labels]
    mark = _decimal_mark(frame.iloc[:, others])
    for place in others:
        frame.isetitem(place, _typed(frame.iloc[:, place], mark))
    return frame


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    for signature, kind in _OTHER_FORMATS.items():
        if raw.startswith(signature):
            raise InputError(f"{path} is {kind} file. Save the table as CSV.")
    found = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if found is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV, in UTF-8.")
    return str(found)


def _cells(path: Path) -> pd.DataFrame:
    text = read_text(path)
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=_separator(text), skipinitialspace=True, strict=True)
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


def _decimal_mark(frame: pd.DataFrame) -> str:
    """A comma only where some number proves it (1,5 does, and 1,500 does not), and none has a
    point. Any other comma stays text, and is refused as a number."""
    cells = pd.Series(pd.unique(frame.to_numpy().ravel()), dtype=object)

    def written_with(mark: str) -> pd.Series:
        found = cells[cells.str.contains(mark, regex=False)]
        return found[found.str.fullmatch(_NUMBER.format(mark=re.escape(mark))).astype(bool)]

    if written_with(",").str.fullmatch(_THOUSANDS.format(mark=",")).all():
        return "."
    # Beside decimal commas, 1.500 may be fifteen hundred: it stays text too.
    return "," if written_with(".").str.fullmatch(_THOUSANDS.format(mark=r"\.")).all() else "."


def _typed(cells: pd.Series, mark: str) -> pd.Series:
    folded = cells.str.casefold()
    missing = folded.isin(_MISSING)
    present = cells[~(missing | folded.isin(_MISSING_NUMBER))]
    if len(present) and present.str.fullmatch(_NUMBER.format(mark=re.escape(mark))).all():
        return present.str.replace(mark, ".", regex=False).astype(float).reindex(cells.index)
    if mark == "," and (points := present.str.fullmatch(_THOUSANDS.format(mark=r"\."))).any():
        line = points.idxmax()
        raise InputError(
            f"Column {cells.name!r} has {cells[line]!r} in line {line}, in a file with decimal "
            "commas. Save the numbers without thousands separators."
        )
    return cells.mask(missing)
