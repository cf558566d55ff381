"""Tables in files, read without guessing at what is doubtful."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, decoded, read_bytes
from taskgrove.datasets._columns import (
    HELD_BARE_NA,
    Codes,
    are_among,
    are_bare_na,
    find_notation,
    header_number,
    respell,
    spellings,
    typed,
    under_header,
)
from taskgrove.datasets._readers.asides import without_notes, without_totals, without_units
from taskgrove.datasets._readers.delimited import delimited_rows
from taskgrove.datasets._readers.formats import is_parquet, is_workbook, refuse_other_formats
from taskgrove.datasets._readers.parquet import parquet_frame
from taskgrove.datasets._readers.workbooks import sheet_rows


class FileOptions(NamedTuple):
    """What a user may say of a file that does not settle it itself."""

    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None


def read_table(
    path: Path,
    labels: Collection[str] = (),
    names: Collection[str] = (),
    options: FileOptions | None = None,
    *,
    rest: bool = True,
    optional: Collection[str] = (),
    exact: Collection[str] = (),
    may_lack: Collection[str] = (),
    na: Codes | None = None,
) -> pd.DataFrame:
    """A text file, a workbook or a Parquet file, indexed by line or row number.

    The columns in `labels`, of which the task is the first, stay as written. Those and `names` are
    found in any letter case. Without `rest`, the other columns are left unexamined, but for
    any of the `optional`, and any of the `exact`, which are found only as they are spelled. `na`
    holds any codes for missing that the user named. Of the labels, the file `may_lack` some.
    """
    sheet, separator, decimal, encoding = options or FileOptions()
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    raw = read_bytes(path)
    wanted = [*labels, *names]
    if sheet is not None and not is_workbook(raw):
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    if is_parquet(raw):
        return parquet_frame(path, raw, labels, wanted, rest or bool(optional or exact))
    if is_workbook(raw):
        separator = None
        source, rows = sheet_rows(path, raw, wanted, sheet)
    else:
        refuse_other_formats(path, raw)
        source = str(path)
        separator, rows = delimited_rows(path, decoded(path, raw, encoding), wanted, separator)
    if may_lack and rows:
        lacking = set(may_lack) - set(spellings(rows[header_number(rows, wanted)], wanted))
        labels, wanted = ([x for x in each if x not in lacking] for each in (labels, wanted))
    frame = under_header(source, rows, wanted, "row" if is_workbook(raw) else "line")

    frame = respell(frame, [*wanted, *optional])
    if not set(wanted) <= set(frame.columns):
        return frame  # the caller names the absent column, which matters more than any cell
    named = frame.columns != ""
    used = named & (rest | frame.columns.isin([*wanted, *optional, *exact]))
    amounts = np.flatnonzero(used & ~frame.columns.isin(labels))
    task = next(iter(labels), None)
    frame = without_notes(source, without_units(source, frame, task), used)
    na = na or Codes()
    frame, held_bare_na = _without_codes(frame, used, labels, na)
    notation = find_notation(frame.iloc[:, amounts], decimal, separator)
    frame = without_totals(source, frame, amounts, notation.mark, task)
    for place in amounts:
        keeps_words = na.named(frame.columns[place]) is not None
        frame.isetitem(place, typed(frame.iloc[:, place], notation, keeps_words=keeps_words))
    frame = frame.loc[:, named]
    frame.attrs = {HELD_BARE_NA: held_bare_na} if held_bare_na else {}
    return frame


def _without_codes(
    frame: pd.DataFrame, used: np.ndarray, labels: Collection[str], na: Codes
) -> tuple[pd.DataFrame, list[str]]:
    """Empty the cells that hold the user's codes, or else a bare NA among labels. The columns that
    held the latter are returned too."""
    frame = frame.copy()
    held_bare_na = []
    for place in np.flatnonzero(used):
        name, cells = frame.columns[place], frame.iloc[:, place]
        codes = na.named(name)
        is_default = codes is None and name in labels
        coded = are_bare_na(cells) if is_default else are_among(cells, codes or ())
        if coded.any():
            frame.isetitem(place, cells.mask(coded, ""))
            held_bare_na += [name] if is_default else []
    return frame, held_bare_na
