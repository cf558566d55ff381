"""Tables in files, read without guessing at what is doubtful."""

import codecs
import contextlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from taskgrove.datasets._asides import without_notes, without_totals, without_units
from taskgrove.datasets._delimited import delimited_rows
from taskgrove.datasets._errors import InputError
from taskgrove.datasets._headers import respell, under_header
from taskgrove.datasets._numerals import find_notation, typed
from taskgrove.datasets._parquet import parquet_frame
from taskgrove.datasets._workbooks import sheet_rows

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = b"PAR1"
_GZIP = b"\x1f\x8b"


def read_table(
    path: Path,
    labels: Collection[str] = (),
    names: Collection[str] = (),
    *,
    rest: bool = True,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """A text file, a workbook or a Parquet file, indexed by line or row number.

    The columns in `labels`, of which the task is the first, stay as written. Those and `names` are
    found in any letter case. Without `rest`, the other columns are left unexamined.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    raw, wanted = _read_bytes(path), [*labels, *names]
    if sheet is not None and not raw.startswith(_WORKBOOK):
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    if raw.startswith(_PARQUET):
        return parquet_frame(path, raw, labels, wanted, rest)
    if raw.startswith(_WORKBOOK):
        separator = None
        source, rows = sheet_rows(path, raw, wanted, sheet)
        frame = under_header(source, rows, wanted, "row")
    else:
        source = str(path)
        separator, rows = delimited_rows(path, _decode(path, raw), wanted, separator)
        frame = under_header(source, rows, wanted, "line")

    frame = respell(frame, wanted)
    if not set(wanted) <= set(frame.columns):
        return frame  # the caller names the absent column, which matters more than any cell
    named = frame.columns != ""
    used = named & (rest | frame.columns.isin(wanted))
    amounts = np.flatnonzero(used & ~frame.columns.isin(labels))
    task = next(iter(labels), None)
    frame = without_notes(source, without_units(source, frame, task), used)
    notation = find_notation(frame.iloc[:, amounts], decimal, separator)
    frame = without_totals(source, frame, amounts, notation.mark, task)
    for place in amounts:
        frame.isetitem(place, typed(frame.iloc[:, place], notation))
    return frame.loc[:, named]


def read_text(path: Path) -> str:
    return _decode(path, _read_bytes(path))


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _decode(path: Path, raw: bytes) -> str:
    if raw.startswith(_GZIP):
        raise InputError(f"{path} is a gzip file. Unpack it first.")
    # Statistical detectors take some valid UTF-8 for Windows-1252, which garbles labels.
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if wide else ["utf-8-sig", "cp1252"]:
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := raw.decode(encoding)):
                return text
    raise InputError(
        f"{path} is not text in a known encoding, or holds a NUL character. Save it in UTF-8."
    )
