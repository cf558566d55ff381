"""Excel and OpenDocument workbooks: choosing the sheet, and reading its cells."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import python_calamine as calamine

from taskgrove._core import InputError, listing, quoted, suggestion
from taskgrove.datasets._columns import BARE_NA, Cells, header_number, share_found, spellings

# How much of each sheet is searched for the header.
_FIRST_ROWS = 1000
_FIRST_BYTES = 2_000_000
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_ROW = re.compile(rb'<(?P<prefix>(\w+:)?)row\b([^>]*? r="(?P<number>\d+)")?')


def sheet_rows(
    path: Path, raw: bytes, wanted: Collection[str], sheet: str | None
) -> tuple[str, Cells]:
    """What to call the sheet, and its rows. The default is the sheet that has the columns."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = _names(path, book, sheet)
        name = names[0] if len(names) == 1 else _with_the_columns(path, raw, names, wanted)
        rows = {} if name is None else _rows(*_loaded(book, name))
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path} as an Excel workbook ({error}). If it has a password, save it "
            "without."
        ) from None
    if not rows:
        raise InputError(f"{path if sheet is None else f'{path}, sheet {quoted(sheet)}'} is empty.")
    return f"{path}, sheet {quoted(name)}", rows


def _with_the_columns(
    path: Path, raw: bytes, names: list[str], wanted: Collection[str]
) -> str | None:
    """The sheet whose first rows have the wanted names, or else the most of them."""
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(_cut_short(raw)))
    sheets = {name: _rows(*_loaded(book, name), _FIRST_ROWS) for name in names}
    found = {
        name: share_found(rows[header_number(rows, wanted)], wanted)
        for name, rows in sheets.items()
        if rows
    }
    complete = [name for name in found if found[name] == 1]
    if len(complete) > 1:
        raise InputError(
            f"{path} has these columns on several sheets: {listing(complete)}. Choose one with "
            "sheet= (on the command line, --sheet)."
        )
    return max(found, key=lambda name: (found[name], len(sheets[name])), default=None)


def _cut_short(raw: bytes) -> bytes:
    """An xlsx file with only the first rows of each sheet.

    calamine loads a sheet whole, as a grid out to its last cell, which may take gigabytes.
    """
    if not zipfile.is_zipfile(io.BytesIO(raw)):
        return raw
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as whole, zipfile.ZipFile(result, "w") as short:
        for name in whole.namelist():
            with whole.open(name) as part:
                short.writestr(name, _first_rows(part) if _SHEET.fullmatch(name) else part.read())
    return result.getvalue()


def _first_rows(sheet: IO[bytes]) -> bytes:
    xml = sheet.read(_FIRST_BYTES)
    starts = list(_ROW.finditer(xml))
    later = [row for row in starts if int(row["number"] or 0) > _FIRST_ROWS]
    if len(xml) == _FIRST_BYTES:
        later += starts[-1:]
    if not later:
        return xml + sheet.read()
    prefix = later[0]["prefix"]
    return xml[: later[0].start()] + b"</%bsheetData></%bworksheet>" % (prefix, prefix)


def _names(path: Path, book: calamine.CalamineWorkbook, sheet: str | None) -> list[str]:
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    names = [s.name for s in sheets]
    name = str(sheet)
    spelled = spellings(names, [name])
    if name not in spelled:
        raise InputError(f"{path} has no sheet {quoted(name)}. {suggestion(name, names)}")
    return [names[spelled.index(name)]]


def _loaded(book: calamine.CalamineWorkbook, name: str) -> tuple[calamine.CalamineSheet, list[Any]]:
    """A sheet, and the corners of its merged cells."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        return sheet, sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # in OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False), []


def _rows(sheet: calamine.CalamineSheet, merged: list[Any], most: int | None = None) -> Cells:
    grid = sheet.to_python(skip_empty_area=False, nrows=most)
    # A label merged down a column stands for each of its rows, but only the first holds it.
    for (top, left), (bottom, right) in merged:
        for row in grid[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = grid[top][left]
    rows = enumerate(([_cell(value) for value in row] for row in grid), 1)
    return {number: cells for number, cells in rows if cells.count("") < len(cells)}


def _cell(value: Any) -> Any:
    """Numbers stay numbers. Dates and booleans become the text that a CSV file would have."""
    if isinstance(value, str | bool | datetime.date | datetime.time):
        text = str(value).strip()
        return BARE_NA if text == "NA" else text
    return value
