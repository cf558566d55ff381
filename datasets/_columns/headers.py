"""The names of a table's columns: matching them, and finding the row that holds them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from statistics import mode
from typing import Any

import pandas as pd

from taskgrove._core import InputError, listing, warn

Cells = dict[int, list[Any]]  # the rows that are not blank, by number; an empty cell is ""
HEAD = 200  # the rows among which the header is looked for

_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*")


def plain(name: object) -> str:
    """A name without its letter case and stray spaces."""
    text = unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.casefold().split())


def spellings(present: Iterable[object], wanted: Iterable[object]) -> list[str]:
    """The present names, with each that can only mean one wanted name spelled as that."""
    names = [str(name) for name in present]
    asked = {str(name) for name in wanted}
    absent = asked.difference(names)
    if not absent:
        return names
    offers = Counter(plain(name) for name in names if name not in asked)
    claims = Counter(map(plain, absent))
    meant = {
        plain(name): name for name in absent if offers[plain(name)] == claims[plain(name)] == 1
    }
    return [name if name in asked else meant.get(plain(name), name) for name in names]


def respell(frame: pd.DataFrame, wanted: Iterable[object]) -> pd.DataFrame:
    """Give a frame's columns the `spellings` of the wanted names."""
    present = frame.columns.tolist()
    names = spellings(present, wanted)
    return frame.set_axis(frame.columns if names == present else names, axis=1)


def share_found(cells: Iterable[object], wanted: Collection[str]) -> float:
    """The share of the wanted names that are among a row's cells."""
    names = set(map(plain, wanted))
    return len(names.intersection(map(plain, cells))) / max(len(names), 1)


def header_number(rows: Cells, wanted: Collection[str]) -> int:
    """The fullest row that has the wanted names, or else the likeliest, to suggest names from."""
    head = dict(islice(rows.items(), HEAD))
    filled = {number: _filled(cells) for number, cells in head.items()}
    found = {number: share_found(cells, wanted) for number, cells in head.items()}
    complete = [number for number in head if found[number] == 1]
    if complete:
        return max(complete, key=filled.__getitem__)
    usual = mode(reversed(filled.values()))
    return max(head, key=lambda n: (filled[n] >= usual - 1 and filled[n] > usual / 2, found[n]))


def under_header(
    source: str, rows: Cells, wanted: Collection[str], noun: str, frame: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The rows below the header, as they are written. `noun` is what the user calls a row.

    If those have been cut into a `frame` already, the `rows` need be only the first few.
    """
    if not rows:
        raise InputError(f"{source} is empty.")
    first = header_number(rows, wanted)
    header = rows[first]
    names = [
        str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in header
    ]
    body = {number: cells for number, cells in rows.items() if number > first}
    if share_found(names, wanted) < 1 and wanted:
        return pd.DataFrame(columns=[name for name in names if name])

    lost = [n for n in rows if n < first and _like_data(rows[n], header)]
    if lost:
        warn(f"{source}: left out {noun} {listing(lost)}, above the header on {noun} {first}.")
    repeats = [number for number, cells in body.items() if cells == header]
    if repeats:
        raise InputError(f"{source}: {noun} {repeats[0]} repeats the header. Remove it.")
    _check_lengths(source, body, names, first)
    frame = _frame_of(body, len(names), noun) if frame is None else frame
    frame = frame.set_axis(names, axis=1)
    # Spreadsheets pad a table with empty columns, and R and pandas put row numbers in front.
    unnamed = [i + 1 for i, name in enumerate(names) if not name and _has_cells(frame.iloc[:, i])]
    if unnamed:
        warn(f"{source}: left out column {listing(unnamed)}, which has no name.")
    return frame


def _frame_of(body: Cells, width: int, noun: str) -> pd.DataFrame:
    cells = [row if len(row) == width else (row + [""] * width)[:width] for row in body.values()]
    index = pd.Index(list(body), name=noun, dtype=int)
    return pd.DataFrame(cells, index, range(width), object)


def _has_cells(column: pd.Series) -> bool:
    return not column.isin([""]).all()


def _filled(cells: list[Any]) -> int:
    return len(cells) - cells.count("")


def _like_data(cells: list[Any], header: list[Any]) -> bool:
    return _filled(cells) >= _filled(header) and any(_NUMBER.fullmatch(str(c)) for c in cells)


def _check_lengths(source: str, body: Cells, names: list[str], first: int) -> None:
    """A row of another length may have its cells under the wrong names."""
    needed = max(place for place, name in enumerate(names, 1) if name)
    lengths = {n: len(cells) for n, cells in body.items() if len(cells) > 1}
    # Some programs end every row but the header with a separator.
    even = len(set(lengths.values())) == 1
    wrong = [n for n in lengths if lengths[n] > len(names) and (not even or any(body[n][needed:]))]
    short = [n for n in lengths if lengths[n] < needed]
    wrong = wrong or (short if len(short) == len(lengths) else [])
    if wrong:
        raise InputError(
            f"{source}: line {wrong[0]} has {lengths[wrong[0]]} cells, but the header on line "
            f"{first} has {len(names)}. Give each column one name, and put quotes around a cell "
            "that holds the separator."
        )
    if short:
        warn(
            f"{source}: line {listing(short)} has fewer cells than the header. The last cells are "
            "taken to be empty."
        )
