"""Tables in files, read without guessing at what is doubtful."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, decoded, read_bytes, threaded_map
from taskgrove.datasets._columns import (
    HELD_BARE_NA,
    Cells,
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
from taskgrove.datasets._readers.arrow_cells import (
    Numerals,
    as_objects,
    as_words,
    block_count,
    is_in_arrow,
    numerals_in,
    without_codes,
)
from taskgrove.datasets._readers.asides import without_notes, without_totals, without_units
from taskgrove.datasets._readers.delimited import Delimited
from taskgrove.datasets._readers.formats import is_parquet, is_workbook, refuse_other_formats
from taskgrove.datasets._readers.parquet import parquet_frame
from taskgrove.datasets._readers.regular import threads_for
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

    def lacking(rows: Cells) -> set[str]:
        if not (may_lack and rows):
            return set()
        return set(may_lack) - set(spellings(rows[header_number(rows, wanted)], wanted))

    def header_of(rows: Cells) -> int:
        return header_number(rows, set(wanted) - lacking(rows))

    if is_workbook(raw):
        separator, noun, body = None, "row", None
        source, rows = sheet_rows(path, raw, wanted, sheet)
    else:
        refuse_other_formats(path, raw)
        text = Delimited.of(path, decoded(path, raw, encoding), wanted, separator)
        source, separator, noun = str(path), text.separator, "line"
        rows, body = text.cut(header_of)
    absent = lacking(rows)
    labels, wanted = ([x for x in each if x not in absent] for each in (labels, wanted))
    frame = under_header(source, rows, wanted, noun, body)

    frame = respell(frame, [*wanted, *optional])
    if not set(wanted) <= set(frame.columns):
        return frame  # the caller names the absent column, which matters more than any cell
    named = frame.columns != ""
    used = named & (rest | frame.columns.isin([*wanted, *optional, *exact]))
    task = next(iter(labels), None)
    frame = without_notes(source, without_units(source, frame, task), used)
    frame = _with_amounts(source, frame, used, labels, na or Codes(), decimal, separator)
    return frame.loc[:, named]


def _with_amounts(
    source: str,
    frame: pd.DataFrame,
    used: np.ndarray,
    labels: Collection[str],
    na: Codes,
    decimal: str | None,
    separator: str | None,
) -> pd.DataFrame:
    """Read the `used` columns that are no labels as numbers, where they hold those. Codes for
    missing become gaps, and rows of totals are left out."""
    frame = frame.copy(deep=False)
    amounts = np.flatnonzero(used & ~frame.columns.isin(labels)).tolist()
    numerals = _out_of_arrow(frame, amounts, labels, na)
    held_bare_na = _empty_codes(
        frame, [x for x in np.flatnonzero(used).tolist() if x not in numerals], labels, na
    )
    texts = [frame.iloc[:, place] for place in amounts if place not in numerals]
    proofs = [cell for each in numerals.values() for cell in each.proof]
    notation = find_notation(texts, decimal, separator, proofs)
    settled = {place for place, each in numerals.items() if each.holds_under(notation)}
    for place, each in numerals.items():
        frame.isetitem(
            place,
            pd.Series(each.values, frame.index, copy=False)
            if place in settled
            else as_words(each.cells),
        )

    task = next(iter(labels), None)
    frame = without_totals(source, frame, amounts, notation.mark, task).copy(deep=False)
    for place in (place for place in amounts if place not in settled):
        keeps_words = na.named(frame.columns[place]) is not None
        frame.isetitem(place, typed(frame.iloc[:, place], notation, keeps_words=keeps_words))
    for place, (_, cells) in enumerate(frame.items()):
        if isinstance(cells.dtype, pd.CategoricalDtype):  # which the file does not say that it is
            frame.isetitem(place, as_objects(cells))
    frame.attrs = {HELD_BARE_NA: held_bare_na} if held_bare_na else {}
    return frame


def _out_of_arrow(
    frame: pd.DataFrame, amounts: list[int], labels: Collection[str], na: Codes
) -> dict[int, Numerals]:
    """Read those of the `amounts` that are plain numbers, and take the words out of Arrow.

    Numbers that are not in use stay there, as text.
    """
    columns = {place: x for place, (_, x) in enumerate(frame.items()) if is_in_arrow(x)}
    tried = {
        place: without_codes(cells, na.named(cells.name) or ()) if place in amounts else cells
        for place, cells in columns.items()
        if cells.name not in labels
    }
    threads = threads_for(max(map(block_count, tried.values()), default=0))
    read = zip(tried, threaded_map(numerals_in, tried.values(), threads), strict=True)
    found = {place: each for place, each in read if each is not None}
    for place, cells in columns.items():
        if place not in found:
            frame.isetitem(place, as_words(cells))
        elif place not in amounts:
            frame.isetitem(place, cells.fillna("NA"))
    return {place: each for place, each in found.items() if place in amounts}


def _empty_codes(
    frame: pd.DataFrame, places: list[int], labels: Collection[str], na: Codes
) -> list[str]:
    """Empty the cells of these columns that hold the user's codes, or else a bare NA among labels.
    Return the columns that held the latter."""
    held_bare_na = []
    for place in places:
        name, cells = frame.columns[place], frame.iloc[:, place]
        codes = na.named(name)
        is_default = codes is None and name in labels
        coded = are_bare_na(cells) if is_default else are_among(cells, codes or ())
        if coded.any():
            frame.isetitem(place, as_objects(cells).mask(coded, ""))
            held_bare_na += [name] if is_default else []
    return held_bare_na
