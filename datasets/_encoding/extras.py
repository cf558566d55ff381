"""The columns that say more about each row's target, and are no features."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import InputError, listing, quoted
from taskgrove.datasets._columns import (
    AnyFrame,
    AnySeries,
    factorise,
    in_pandas,
    numbers,
    rows_named,
)
from taskgrove.datasets._families import not_counts

_SIDES = {
    **dict.fromkeys(["left", "-1"], -1.0),
    **dict.fromkeys(["none", "0", "false"], 0.0),
    **dict.fromkeys(["right", "1", "true"], 1.0),
}


class Extras(NamedTuple):
    """Each one's column, or None."""

    offset: str | None = None
    exposure: str | None = None
    trials: str | None = None
    sample_weight: str | None = None
    se: str | None = None
    censored: str | None = None

    @classmethod
    def named_in(cls, options: Mapping[str, Any]) -> "Extras":
        """From a user's arguments."""
        names = [options.get(role) for role in cls._fields]
        if all(name is None for name in names):
            return NO_EXTRAS
        for role, name in zip(cls._fields, names, strict=True):
            if not (name is None or np.isscalar(name)):
                raise InputError(
                    f"{role} takes a column's name, not {type(name).__name__}. Put the values in "
                    "the table, or use Tasks.from_arrays."
                )
        return cls(*(None if name is None else str(name) for name in names))

    @property
    def columns(self) -> dict[str, str]:
        """By role, for those that are given."""
        return {
            role: name for role, name in zip(self._fields, self, strict=True) if name is not None
        }

    def encode(self, frame: AnyFrame) -> dict[str, np.ndarray]:
        """The fields of `Rows`, from a frame with no gaps. An exposure joins the offset."""
        found = {role: _checked(role, frame[name]) for role, name in self.columns.items()}
        if "exposure" in found:
            found["offset"] = found.get("offset", 0) + np.log(found.pop("exposure"))
        return found


NO_EXTRAS = Extras()


def refuse_rows(values: AnySeries, bad: np.ndarray, rule: str, remedy: str = "") -> None:
    """`rule` says what the column should hold."""
    if bad.any():
        shown = listing(map(_as_written, pd.unique(numbers(in_pandas(values)[bad]))))
        where = rows_named(values, bad)
        raise InputError(
            f"{rule}, but {quoted(values.name)} has {shown} in {where}. {remedy}".strip()
        )


def _as_written(value: float) -> float:
    return int(value) if value.is_integer() else float(f"{value:.12g}")


def _sides(values: AnySeries) -> np.ndarray:
    """Read on which side of its target each row's true value lies: -1 below, 1 above, 0 neither."""
    codes, labels = factorise(values)
    found = np.array([_SIDES.get(each.strip().casefold(), np.nan) for each in labels])[codes]
    if (bad := np.isnan(found)).any():
        strays = [each for each in labels if each.strip().casefold() not in _SIDES]
        raise InputError(
            "A censoring column holds 'left', 'right' and 'none', or -1, 1 and 0, but "
            f"{quoted(values.name)} has {listing(strays)} in {rows_named(values, bad)}. If it says "
            "whether an event was seen, write Surv(time, event) before the formula's ~, with a "
            "likelihood such as 'weibull'."
        )
    return found


def _checked(role: str, values: AnySeries) -> np.ndarray:
    if role == "censored":
        return _sides(values)
    found = numbers(values)
    if role == "trials":
        refuse_rows(values, not_counts(found), "Trials are whole numbers from 0")
        return found.round()
    if role == "sample_weight":
        refuse_rows(values, found < 0, "A sample_weight cannot be negative")
    elif role == "exposure":
        remedy = "Give the exposure itself, not its log, and leave out rows that had none."
        refuse_rows(values, found <= 0, "An exposure must be positive", remedy)
    elif role == "se":
        refuse_rows(values, found <= 0, "An se must be positive")
    return found
