"""Numbers as files spell them: decimal marks, thousands separators, and words for missing."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted
from taskgrove.datasets._columns.columns import rows_named
from taskgrove.datasets._columns.labels import distinct_values

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_MISSING_NUMBER = {
    *("none", "missing", "n.a.", "n.a", "#na", "\\n", "(null)", "(blank)", "-nan"),
    *("-", "--", "---", "–", "—", "?", ".", "..", "...", "…"),
    *("inf", "+inf", "-inf", "infinity", "-infinity"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
NO_NUMBER = _MISSING | _MISSING_NUMBER  # what means missing among numbers, in lower case
_OTHER = {".": ",", ",": "."}
_ASCII = str.maketrans("−．０１２３４５６７８９\u00a0\u202f\u2009’", "-.0123456789   '")
_PLAIN = {
    mark: re.compile(rf"[-+]?([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)([eE][-+]?[0-9]+)?")
    for mark in _OTHER
}
_GROUPED = {
    mark: re.compile(
        rf"[-+]?[1-9][0-9]{{0,2}}([{other} '])[0-9]{{3}}(\1[0-9]{{3}})*([{mark}][0-9]+)?"
    )
    for mark, other in _OTHER.items()
}
EITHER_MARK = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # for decimals, or for thousands


class _Bare(str):
    """Text that stood in its cell without quotes."""


BARE_NA = _Bare("NA")  # what a reader gives for such a cell, which is told by its identity


def are_bare_na(cells: pd.Series) -> np.ndarray:
    """Which cells hold NA without quotes, as R writes a missing value."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        are_bare = [word is BARE_NA for word in cells.dtype.categories.tolist()]
        return np.array(are_bare)[cells.array.codes]
    values = cells.to_numpy()
    found = values == BARE_NA
    found[found] = [cell is BARE_NA for cell in values[found]]
    return found


class Notation(NamedTuple):
    """How a file writes its numbers."""

    mark: str  # the decimal mark
    doubtful: str = ""  # the marks for which 1.200 or 1,200 might be either of two numbers
    groups: bool = False  # whether the file is known to separate thousands


def find_notation(
    columns: Iterable[pd.Series],
    decimal: str | None,
    separator: str | None,
    more: Iterable[str] = (),
) -> Notation:
    """1,5 and 1.234,5 prove that a comma is the decimal mark, and 1,500 does not.

    `more` are cells that stand for further columns of numbers.
    """
    if decimal is not None:
        return Notation(decimal, groups=True)
    marked = {cell for cells in columns for cell in _marked_numbers(cells)}.union(more)
    point, comma = (any(_proves(cell, mark) for cell in marked) for mark in ".,")
    if point == comma:
        return Notation(".", ".," if separator == ";" and not point else ",")
    mark = "." if point else ","
    other = _OTHER[mark]
    if separator == other or any(_proves(cell, mark) for cell in marked if other in cell):
        return Notation(mark, groups=True)
    # Commas between cells suggest decimal points, and semicolons decimal commas.
    return Notation(mark, other if (separator, mark) in ((",", ","), (";", ".")) else "")


def is_number(cell: object) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return not all(math.isnan(_number(cell, mark)) for mark in _OTHER)


def parse(cells: Iterable[object], mark: str) -> np.ndarray:
    """Each cell as a number, or NaN."""
    return np.array([_number(cell, mark) for cell in cells], dtype=float)


def typed(cells: pd.Series, notation: Notation, *, keeps_words: bool = False) -> pd.Series:
    """Numbers, if that is all there is. Otherwise text, which `Tasks` examines.

    With `keeps_words`, no word in a column of text is taken to mean missing.
    """
    codes, distinct = distinct_values(cells)
    folded = pd.Index([str(cell).casefold() for cell in distinct], dtype=object)
    missing = folded.isin(_MISSING)
    present = ~(missing | folded.isin(_MISSING_NUMBER))
    values = parse(distinct, notation.mark)
    good = ~np.isnan(values)
    foreign = ~good
    foreign[~good] = ~np.isnan(parse(distinct[~good], _OTHER[notation.mark]))
    rows = np.bincount(codes, minlength=len(distinct))
    count = rows[good | foreign].sum()
    if not (count > rows[~missing].sum() / 2 or count == rows[present].sum() > 0):
        if not missing.any():
            return cells
        is_word = (folded != "")[codes] if keeps_words else (cells == "NA") & ~are_bare_na(cells)
        return cells.mask(missing[codes] & ~is_word)

    if foreign.any():
        raise InputError(
            f"{_first(cells, foreign[codes])}, but the file's decimal mark is {notation.mark!r}. "
            "Write all numbers one way. If these are levels, name the column in categorical= (on "
            "the command line, --categorical)."
        )
    doubtful = _doubtful(distinct, good, notation)
    if doubtful.any():
        raise InputError(
            f"{_first(cells, doubtful[codes])}, where the mark may stand for decimals or for "
            "thousands. Say which is the decimal mark, with decimal=',' or decimal='.' (on the "
            "command line, --decimal)."
        )
    if good[present].all():
        return pd.Series(values[codes], cells.index)
    # The numbers are converted all the same, so that an error names only the strays.
    mixed = np.where(good, values.astype(object), distinct) if present.sum() > 2 else distinct
    return pd.Series(mixed[codes], cells.index, dtype=object).mask(missing[codes])


def _number(cell: object, mark: str) -> float:
    if not isinstance(cell, str):
        return cell if isinstance(cell, int | float) else np.nan
    text = cell if cell.isascii() else cell.translate(_ASCII)
    if _PLAIN[mark].fullmatch(text):
        return float(text.replace(mark, "."))
    grouped = _GROUPED[mark].fullmatch(text)
    if grouped:
        return float(text.replace(grouped[1], "").replace(mark, "."))
    return np.nan


def _marked_numbers(cells: pd.Series) -> list[str]:
    """A column's numbers that hold a point or a comma. A column of words has no say."""
    distinct = distinct_values(cells)[1]
    sample = [c for c in distinct[:100] if str(c).casefold() not in NO_NUMBER]
    if sum(map(is_number, sample)) < len(sample) / 2:
        return []
    return [cell for cell in distinct if isinstance(cell, str) and ("." in cell or "," in cell)]


def _proves(cell: str, mark: str) -> bool:
    return math.isnan(_number(cell, _OTHER[mark])) and not math.isnan(_number(cell, mark))


def _doubtful(distinct: np.ndarray, good: np.ndarray, notation: Notation) -> np.ndarray:
    """Which cells are like 1.200, with too little in the file to say what that means."""
    marks = np.array(
        [c[-4] if isinstance(c, str) and EITHER_MARK.fullmatch(c) else "" for c in distinct]
    )
    grouped = marks == _OTHER[notation.mark]
    # A column with nothing but such cells may have been pasted from another country's file.
    alone = not notation.groups and grouped[good].all()
    return np.isin(marks, list(notation.doubtful)) | (grouped & alone)


def _first(cells: pd.Series, chosen: np.ndarray) -> str:
    place = int(chosen.argmax())
    where = rows_named(cells, np.arange(len(cells)) == place)
    return f"Column {quoted(cells.name)} has {quoted(cells.iloc[place])} in {where}"
