"""The terms that a formula's bars ask for, besides the task's."""

from taskgrove._core import InputError, quoted
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._formulas.matrices import BarColumns, ModelColumns
from taskgrove.datasets._terms import LEVEL_INTERCEPT, Grouping


def _column_names(bar: BarColumns) -> tuple[str, ...]:
    if LEVEL_INTERCEPT in bar.columns:
        raise InputError(
            f"In {bar.text}, the column {quoted(LEVEL_INTERCEPT)} would pass for the intercept. "
            "Rename it."
        )
    return (LEVEL_INTERCEPT, *bar.columns) if bar.has_intercept else tuple(bar.columns)


def other_groupings(model: ModelColumns) -> list[Grouping]:
    """List the groupings but the task, each with its intercept's bar first."""
    found = []
    for name, grouping in list(model.groupings.items())[1:]:
        bars = sorted(grouping.bars, key=lambda bar: not bar.has_intercept)
        found.append(Grouping(name, bars=tuple(map(_column_names, bars))))
    return found


def slope_recipes(model: ModelColumns) -> list[tuple[str, Step]]:
    """Give the recipe of each column that those groupings' slopes read, under its name."""
    return [
        (grouping.covariate(name), step)
        for grouping in other_groupings(model)
        for bar in model.groupings[grouping.name].bars
        for name, step in bar.columns.items()
    ]
