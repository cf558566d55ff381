"""Dates and times, which are neither numbers nor levels."""

import datetime
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted
from taskgrove.datasets._columns.plain import PlainSeries

TIMES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64)

_MONTH = (
    r"(jan(uary?)?|feb(ruary?)?|mar(ch)?|mär?z|apr(il)?|ma[yi]|jun[ei]?|jul[yi]?|aug(ust)?"
    r"|sep(t|tember)?|o[ck]t(ober)?|nov(ember)?|de[cz](ember)?)\.?"
)
_YEAR = r"(19|20)\d\d"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?",
    rf"\d\d?\. \d\d?\. {_YEAR}",
    r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?",
    rf"{_DAY}[-/ ]?{_MONTH}[a-z]*,?[-/ ]?\d\d(\d\d)?",
    rf"{_DAY}[-/ ](de )?[^\W\d]{{3,10}}\.?[-/ ](de )?{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY},?[-/ ]\d\d(\d\d)?",
    rf"{_YEAR}[-/ ]{_MONTH}([-/ ]\d\d?)?",
    rf"{_YEAR}[01]\d[0-3]\d(?=[T ]\d)",
)
_PERIODS = (
    rf"{_MONTH},?[-/ ]?('?\d\d|{_YEAR}|{_DAY})",
    rf"{_DAY}[-/ ]{_MONTH}",
    rf"{_YEAR}[-/](0?[1-9]|1[0-2])",
    rf"(0?[1-9]|1[0-2])[-/]{_YEAR}",
    rf"{_YEAR}[-/ ]?(Q[1-4]|H[12]|[MW]\d\d?(-\d)?)",
    rf"(Q[1-4]|[1-4]Q|H[12])[-/ ]?{_YEAR}",
    r"Q[1-4][-/ ]'?\d\d",
    rf"{_YEAR}[年년] ?\d\d?[月월].*",
)
_DATE = re.compile(rf"{_WEEKDAY}({'|'.join(_DAYS)})(,?[T ].*)?|{'|'.join(_PERIODS)}", re.IGNORECASE)


def is_date(value: object) -> bool:
    return isinstance(value, TIMES) or bool(_DATE.fullmatch(str(value)))


def refuse_dates(values: PlainSeries, levels: Sequence[str]) -> None:
    written = sum(map(is_date, levels)) > len(levels) / 2
    if written or isinstance(values.array[0], TIMES):
        raise InputError(
            f"Column {quoted(values.name)} holds dates or times, such as {quoted(levels[0])}. Turn "
            "it into a number (days since a start, say), or leave it out of the features. For a "
            "weight for each date, make it a category (on the command line, name it in "
            "--categorical)."
        )
