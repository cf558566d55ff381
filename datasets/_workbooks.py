"""Excel and OpenDocument workbooks: choosing the sheet, and reading its cells."""

import datetime
import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import python_calamine as calamine

from taskgrove.datasets._errors import InputError, listing, suggestion
from taskgrove.datasets._headers import Cells, header_number, share_found, spellings


def sheet_rows(
    path: Path, raw: bytes, wanted: Collection[str], sheet: str | None
) -> tuple[str, Cells]:
    """What to call the sheet, and its rows. The default is the sheet that has the columns."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheets = {name: _rows(book.get_sheet_by_name(name)) for name in _names(path, book, sheet)}
    except calamine.CalamineError as error:
        raise InputError(
            f"Cannot read {path} as an Excel workbook ({error}). If it is a zip archive, unpack "
            "it; if it has a password, save it without."
        ) from None
    found = {
        name: share_found(rows[header_number(rows, wanted)], wanted)
        for name, rows in sheets.items()
        if rows
    }
    if not found:
        raise InputError(f"{path if sheet is None else f'{path}, sheet {sheet!r}'} is empty.")
    if len(complete := [name for name in found if found[name] == 1]) > 1:
        raise InputError(
            f"{path} has these columns on several sheets: {listing(complete)}. Choose one with "
            "sheet= (on the command line, --sheet)."
        )
    best = max(found, key=lambda name: (found[name], len(sheets[name])))
    return f"{path}, sheet {best!r}", sheets[best]


def _names(path: Path, book: calamine.CalamineWorkbook, sheet: str | None) -> list[str]:
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    names, name = [s.name for s in sheets], str(sheet)
    if name not in (spelled := spellings(names, [name])):
        raise InputError(f"{path} has no sheet {name!r}. {suggestion(name, names)}")
    return [names[spelled.index(name)]]


def _rows(sheet: calamine.CalamineSheet) -> Cells:
    grid = sheet.to_python(skip_empty_area=False)
    # A label merged down a column stands for each of its rows, but only the first holds it.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = grid[top][left]
    rows = enumerate(([_cell(value) for value in row] for row in grid), 1)
    return {number: cells for number, cells in rows if cells.count("") < len(cells)}


def _cell(value: Any) -> Any:
    """Numbers stay numbers. Dates and booleans become the text that a CSV file would have."""
    if isinstance(value, str | bool | datetime.date | datetime.time):
        return str(value).strip()
    return value
