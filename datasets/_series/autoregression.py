"""The term ar(time, group): which rows form a series, and when each was seen."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from taskgrove._core import InputError, quoted
from taskgrove.datasets._columns import AnyFrame, factorise, in_pandas, positions, rows_named
from taskgrove.datasets._series.clock import SAME_TIME, Clock
from taskgrove.datasets._series.links import Links

PART = "ar"  # as the `Spec` of the model's field with the prior on ρ names it


@dataclass(frozen=True)
class Autoregression:
    """Two are equal if they ask for the same, whatever each has learned from its rows."""

    name: str  # the call, as it was written
    time: str  # the table's column
    group: str  # likewise, which may be the task's
    clock: Clock = field(default=Clock(), compare=False)
    labels: tuple[str, ...] = field(default=(), compare=False)  # of the series

    def own_columns(self, task_column: str) -> tuple[str, ...]:
        """Name the table's columns that it alone reads."""
        return (self.time,) if self.group == task_column else (self.time, self.group)

    def _times(self, frame: AnyFrame) -> pd.Series:
        return in_pandas(frame[self.time]).rename(_as_written(self.time))

    def learned(self, frame: AnyFrame) -> Self:
        """Take the series and the step from these rows."""
        series, labels = factorise(frame[self.group])
        clock = Clock.for_column(self._times(frame))
        readings = clock.readings(self._times(frame))
        gaps = readings - readings[Links.of(series, readings).before]
        return replace(self, clock=clock.with_step(readings.min(), gaps[gaps > 0]), labels=labels)

    def encode(self, frame: AnyFrame) -> dict[str, np.ndarray]:
        """Return the fields `series` and `times` of `Rows`. A new series is -1."""
        codes, labels = factorise(frame[self.group])
        series = positions(labels, self.labels)[codes]
        return {"series": series, "times": self.clock.times(self._times(frame))}

    def check_target(self, likelihood: str, is_gaussian: bool, extras: Collection[str]) -> None:
        """Refuse a likelihood that is not Gaussian, and the `extras` that change a row's noise."""
        for role in sorted({"sample_weight", "se", "censored"}.intersection(extras)):
            raise InputError(
                f"{self.name} does not go with {role}=. It goes with an offset, and with a noise "
                "for each task."
            )
        if not is_gaussian:
            raise InputError(
                f"{self.name} goes with the likelihood 'gaussian', not {likelihood!r}. Leave it "
                "out, or name likelihood='gaussian'. A slope in time for each group goes with any."
            )

    def check(self, labelled: pd.DataFrame, task_column: str) -> None:
        """Refuse rows whose correlation cannot be fitted."""
        series, times = self.encode(labelled).values()
        links = Links.of(series, times)
        follows = links.before != np.arange(len(series))
        task = factorise(labelled[task_column])[0]
        if (strays := task != task[links.before]).any():
            label = self.labels[series[strays][0]]
            group = _as_written(self.group)
            raise InputError(
                f"{self.name} needs each series to lie within one task, but {quoted(label)} has "
                f"rows of more than one {quoted(task_column)}. If those are separate series, write "
                f"ar({_as_written(self.time)}, {task_column}:{group}). If they are one, make it "
                f"the task, by putting (1 | {group}) before the other terms with a |."
            )
        if (twice := follows & (links.lags < SAME_TIME)).any():
            first = np.flatnonzero(twice)[0]
            both = np.isin(np.arange(len(series)), [first, links.before[first]])
            raise InputError(
                f"{self.name} needs one row at each time, but {quoted(self.labels[series[first]])} "
                f"has two at {labelled[self.time].iloc[first]}, in "
                f"{rows_named(labelled[self.time], both)}. Average such rows, or name a finer "
                "group, as in ar(time, subject:session)."
            )
        if not follows.any():
            raise InputError(
                f"{self.name} has nothing to correlate, since every series has one row. Check "
                "that its group is not an ID of rows."
            )

    @property
    def step_in_words(self) -> str:
        """Say which rows ρ is the correlation of, as in "rows 5 apart in 'year'"."""
        return f"rows {self.clock.step_in_words()} apart in {quoted(_as_written(self.time))}"

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "time": self.time,
            "group": self.group,
            "clock": self.clock.to_json(),
            "labels": self.labels,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        clock = Clock.from_json(stored["clock"])
        return cls(stored["name"], stored["time"], stored["group"], clock, tuple(stored["labels"]))

    @staticmethod
    def column_for(written: str) -> str:
        """Name the table's column for one of its arguments, which may also be a feature."""
        return f"{PART}({written})"


def _as_written(column: str) -> str:
    """Undo `Autoregression.column_for`."""
    is_made = column.startswith(f"{PART}(") and column.endswith(")")
    return column[len(PART) + 1 : -1] if is_made else column
