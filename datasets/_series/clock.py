"""A column of numbers or dates as a count of steps, which is the same in any unit of time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, listing, quoted
from taskgrove.datasets._columns import parsed_numbers, rows_named

# What a clock counts: plain numbers, days of 24 hours, days of the local calendar, or its months.
NUMBERS, HOURS, DAYS, MONTHS = "numbers", "hours", "days", "months"
ROUNDING = 1e-6  # of a step, within which a gap is whole
SAME_TIME = 1e-9  # likewise, within which a gap is none

_DAYS_A_MONTH = 365.25 / 12
_MOST_PARTS = 3  # into which the least gap is cut, in search of a step that divides all
_MOST_STEPS = 4  # in the median gap. A finer grid is only how the times were rounded


def _dates(values: pd.Series) -> pd.Series | None:
    """Return a column as timestamps, or None if it holds numbers."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Series(values.to_numpy(), values.index, name=values.name)
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    if values.dtype.kind == "m":
        return values + pd.Timestamp(0)
    if values.dtype.kind == "M":
        return values
    not_numbers = ~np.isfinite(parsed_numbers(values))
    if not not_numbers.any():
        return None
    dates = pd.to_datetime(values.astype(str), format="ISO8601", errors="coerce", utc=True)
    unread = (dates.isna() if not_numbers.mean() > 0.5 else pd.Series(not_numbers)).to_numpy()
    if unread.any():
        raise InputError(
            f"A time is a number, a date, or text such as 2024-03-31, but {quoted(values.name)} "
            f"has {listing(values[unread].unique(), 3)} in {rows_named(values, unread)}."
        )
    return dates


def _days(dates: pd.Series) -> np.ndarray:
    return ((dates - pd.Timestamp(0, tz=dates.dt.tz)) / pd.Timedelta(days=1)).to_numpy(float)


def days_of(values: pd.Series) -> np.ndarray:
    """Count a column's dates in days since 1970, as R holds a Date. Numbers are refused."""
    dates = _dates(values) if len(values) else pd.Series([], dtype="datetime64[s]")
    if dates is None:
        raise InputError(f"Column {quoted(values.name)} held dates in training, and not numbers.")
    return _days(dates if dates.dt.tz is None else dates.dt.tz_convert("UTC"))


def _step_of(gaps: Float[np.ndarray, " G"]) -> tuple[float, bool]:
    """Return the step of a grid that holds these gaps, or else their median; and which it is."""
    typical = float(np.quantile(gaps, 0.5, method="lower"))
    for parts in range(1, _MOST_PARTS + 1):
        # The least gap has few digits that are right, and the sum of all has more.
        counts = np.round(gaps / (gaps.min() / parts))
        step = float(gaps.sum() / counts.sum())
        if np.abs(gaps / step - counts).max() < ROUNDING and typical / step < _MOST_STEPS + 0.5:
            return step, True
    return typical, False


@dataclass(frozen=True)
class Clock:
    """time = (reading − origin) / step, where a reading is a number, or counts days or months."""

    counts: str = NUMBERS
    day: int = 1  # of the month, on which whole months fall. 31 is each month's last
    origin: float = 0.0
    step: float = 1.0
    is_whole: bool = True  # whether the training rows are whole steps apart, so that ρ may be < 0

    @classmethod
    def for_column(cls, values: pd.Series) -> Self:
        """Choose what to count. Months differ in length, so monthly dates are counted as months."""
        dates = _dates(values)
        if dates is None:
            return cls()
        local = dates.dt.tz_localize(None)
        if (local - local.dt.normalize()).nunique() > 1:
            return cls(HOURS)
        if local.dt.is_month_end.all():
            return cls(MONTHS, 31)
        day = int(local.dt.day.max())
        is_monthly = (local.dt.day == np.minimum(day, local.dt.days_in_month)).all()
        return cls(MONTHS, day) if is_monthly and values.dtype.kind != "m" else cls(DAYS)

    def with_step(self, origin: float, gaps: Float[np.ndarray, " G"]) -> Self:
        """Learn the step from the gaps between the readings of successive rows."""
        step, is_whole = _step_of(gaps) if len(gaps) else (1.0, True)
        return replace(self, origin=origin, step=step, is_whole=is_whole)

    def readings(self, values: pd.Series) -> Float[np.ndarray, " N"]:
        if not len(values):
            return np.zeros(0)
        dates = _dates(values)
        if (dates is None) != (self.counts == NUMBERS):
            held, given = ("dates", "numbers") if dates is None else ("numbers", "dates")
            raise InputError(
                f"The time {quoted(values.name)} held {held} in training, but here holds {given}."
            )
        if dates is None:
            return parsed_numbers(values)
        if self.counts == HOURS:
            return _days(dates if dates.dt.tz is None else dates.dt.tz_convert("UTC"))
        local = dates.dt.tz_localize(None)
        if self.counts == DAYS:
            return _days(local)
        late = local.dt.day - np.minimum(self.day, local.dt.days_in_month)
        return (12 * local.dt.year + local.dt.month + late / _DAYS_A_MONTH).to_numpy(float)

    def times(self, values: pd.Series) -> Float[np.ndarray, " N"]:
        """Return each row's time, in steps."""
        return (self.readings(values) - self.origin) / self.step

    def step_in_words(self) -> str:
        """Say how long a step is: "5", "1 month" or "6 hours"."""
        if self.counts == NUMBERS:
            return f"{self.step:.4g}"
        units = {"day": 1.0, "hour": 24, "minute": 1440, "second": 86_400}
        if self.counts == MONTHS:
            units = {"year": 1 / 12, "month": 1}
        noun = next((x for x in units if self.step * units[x] > 1 - ROUNDING), [*units][-1])
        amount = f"{self.step * units[noun]:.4g}"
        return f"{amount} {noun}" if amount == "1" else f"{amount} {noun}s"

    def to_json(self) -> dict[str, Any]:
        return {
            "counts": self.counts,
            "day": self.day,
            "origin": self.origin,
            "step": self.step,
            "is_whole": self.is_whole,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        if stored["counts"] not in (NUMBERS, HOURS, DAYS, MONTHS):
            raise ValueError(f"a clock of {stored['counts']!r}")
        keys = "counts", "day", "origin", "step", "is_whole"
        return cls(*(stored[key] for key in keys))
