"""Labels of tasks, levels and classes. Each is kept as text, in one spelling."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import compress, count, filterfalse
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import quoted, warn
from taskgrove.datasets._columns.plain import AnySeries, PlainSeries, as_category, once

_WHOLE_FLOAT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_DIGITS = re.compile(r"0*([0-9]+)")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?")
_MANY_ROWS = 5000
_FLOATS = float, np.floating
_BOOLEANS = {"true": "True", "false": "False"}


def label(value: object) -> str:
    """`3`, `3.0`, `"3"` and `"3.0"` are all `"3"`, while `"03"` stays itself."""
    if type(value) is not str:
        if isinstance(value, _FLOATS) and float(value).is_integer():
            return str(int(value))
        if isinstance(value, bytes):
            value = value.decode("utf-8", "backslashreplace")
        value = str(value)
    text = unicodedata.normalize("NFC", value.strip())
    whole = ".0" in text and _WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else text


def _are_digits(labels: Collection[str]) -> bool:
    """Say whether every label is a run of the digits 0 to 9, as most IDs are."""
    joined = "".join(labels)
    return joined.isascii() and joined.isdigit() and all(labels)


def _as_runs(text: str) -> list[Any]:
    """Cut a label into words and numbers, by which it is sorted. A longer number is larger."""
    runs: list[Any] = _DIGITS.split(text.casefold())
    runs[1::2] = [(len(digits), digits) for digits in runs[1::2]]
    return runs


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels as a person would sort them: 2 before 10, and `a2` before `a10`."""
    distinct = sorted(set(labels))  # which settles ties, as of 1 and 01
    if _are_digits(distinct):
        return tuple(sorted(distinct, key=float))
    numerals = list(filter(_NUMBER.fullmatch, distinct))
    words = filterfalse(_NUMBER.fullmatch, distinct) if len(numerals) < len(distinct) else ()
    return *sorted(numerals, key=float), *sorted(words, key=_as_runs)


@once
def _range(values: PlainSeries) -> tuple[int, int]:
    array = values.array
    return (int(array.min()), int(array.max())) if len(array) else (0, 0)


def is_plain_whole(values: PlainSeries) -> bool:
    """Whether they are whole numbers with no gaps, each of which has one spelling."""
    if not (isinstance(values.array, np.ndarray) and values.array.dtype.kind in "iu"):
        return False
    low, high = _range(values)
    return low > -(2**53) and high < 2**53


def _ranks(values: PlainSeries) -> tuple[np.ndarray, np.ndarray]:
    """Return each whole number's place among the different ones, and those, in order."""
    low, high = _range(values)
    if high - low > 4 * len(values) + _MANY_ROWS:
        return pd.factorize(values.array, sort=True)
    steps = values.array.astype(np.int64) - low
    distinct = np.bincount(steps).nonzero()[0]
    places = np.empty(high - low + 1, np.int64)
    places[distinct] = np.arange(len(distinct))
    return places[steps], distinct + low


@once
def distinct_values(values: PlainSeries) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's place among the values, or -1 for a gap; and those, as first met."""
    array = values.array
    if array.dtype != object or len(array) < _MANY_ROWS:
        codes, distinct = pd.factorize(array)
        return codes, to_spell(distinct)
    # Equal cells are mostly one object, whose address is quicker to look up than its text.
    objects, addresses = pd.factorize(np.frombuffer(array.tobytes(), np.intp), size_hint=_MANY_ROWS)
    rows = np.empty(len(addresses), int)
    rows[objects] = np.arange(len(array))
    codes, distinct = pd.factorize(array[rows])
    return codes[objects], distinct


@once
def factorise(values: PlainSeries) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's code, or -1 where it is empty, and the labels in order."""
    if is_plain_whole(values):
        codes, distinct = _ranks(values)
        return codes, tuple(map(repr, distinct.tolist()))
    codes, distinct = distinct_values(values)
    spelled = list(map(label, distinct))
    labels = in_order(filter(None, spelled))
    places = dict(zip(labels, count(), strict=False)) | {"": -1}
    return np.array([*map(places.__getitem__, spelled), -1])[codes], labels


def codes_among(values: AnySeries, known: Iterable[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each row's place among known labels or else -1, and the labels that are not known."""
    codes, labels = factorise(values)
    if labels == known:
        return codes, ()
    places = positions([*labels, ""], known)
    return places[codes], tuple(compress(labels, places < 0))


def to_spell(distinct: Any) -> np.ndarray:
    """The values of an index or an array, in the types that `label` should be given."""
    # Widening a float32 to a Python float would spell 0.1 as 0.10000000149011612.
    held = getattr(distinct, "categories", distinct).dtype
    is_narrow = isinstance(held, np.dtype) and held.kind == "f" and held.itemsize < 8
    return np.asarray(distinct, np.float32 if is_narrow else object)


def plain_spelling(text: str) -> str:
    """One spelling for the times and booleans that programs write in many. Midnight is a date."""
    if _MOMENT.fullmatch(text):
        with suppress(ValueError):
            moment = pd.Timestamp(text)
            return text[:10] if moment == moment.normalize() else str(moment)
    return _BOOLEANS.get(text.lower(), text)


def _in_utc(text: str) -> str:
    """As Arrow writes a time with a zone in a folder's name."""
    if _MOMENT.fullmatch(text):
        with suppress(ValueError, TypeError):  # the second, if it has no zone
            return plain_spelling(str(pd.Timestamp(text).tz_convert("UTC")))
    return text


def positions(labels: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """Where each label stands among the known ones, or -1. One that is not there as it is written
    may be there in its `plain_spelling`, or be the same moment in another time zone."""
    place = {text: index for index, text in enumerate(known)}
    wanted = list(labels)
    for spelling in (plain_spelling, _in_utc):
        absent = [text for text in wanted if text and text not in place]
        if not absent:
            break
        other = {spelling(text): index for text, index in place.items()} | place
        place |= {text: other[spelling(text)] for text in absent if spelling(text) in other}
    return np.array([place.get(text, -1) for text in wanted], dtype=np.int64)


def as_levels(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """With these columns as categories. One of lists is left, to be refused by name later."""
    frame = frame.copy(deep=False)
    for place in np.flatnonzero(frame.columns.isin(list(names))):
        frame.isetitem(place, as_category(frame.iloc[:, place]))
    return frame


def warn_of_rounded_ids(column: str, values: Iterable[Any]) -> None:
    """Past 2⁵³, or 2²⁴ in single precision, a float no longer tells whole numbers apart."""
    for value in values:
        if isinstance(value, _FLOATS) and np.spacing(np.abs(value)) > 1:
            warn(
                f"Column {quoted(column)} holds long IDs as floating-point numbers, such as "
                f"{label(value)}, so their last digits are lost and different IDs may have merged. "
                "Read the column as text, or as whole numbers (in pandas, dtype='Int64')."
            )
            return


def warn_of_lookalikes(column: str, labels: Collection[str]) -> None:
    """Labels that differ only in case, spacing or a full stop are kept apart, but may be a slip."""
    joined = "".join(labels)
    if joined.isascii() and joined.isalnum() and len(set(map(str.lower, labels))) == len(labels):
        return
    seen: dict[str, str] = {}
    for text in labels:
        plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        key = (plain if plain.isprintable() else "".join(filter(str.isprintable, plain))).replace(
            " ", ""
        )
        if seen.setdefault(key, text) != text:
            warn(
                f"Column {quoted(column)} has both {seen[key]!r} and {text!r}, which are kept "
                "apart."
            )
            return
