"""The overall effects as a forest, and one term's tasks as a caterpillar."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from taskgrove.reporting._plots.by_task import intervals, size_for
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import BAD, BAND, FAINT, GOOD, INK, name_rows
from taskgrove.reporting._plots.text import short, short_names

_SURE = 0.95  # that a task is above the overall effect, or below it


def forest(table: pd.DataFrame, outcome: str) -> Picture:
    """`table` has rows of `Fit.effects`, put on one scale."""
    names = short_names(table.index)
    rows = np.arange(len(table))
    mean = table["mean"].to_numpy()
    reach = 1.645 * table["between"].to_numpy()

    def draw(ax: Axes) -> None:
        ax.axvline(0, color=FAINT, linewidth=1, zorder=0)
        ax.hlines(rows, mean - reach, mean + reach, colors=BAND, linewidth=9, zorder=1)
        ax.hlines(rows, table["lower"], table["upper"], colors=INK, linewidth=1.6)
        ax.scatter(mean, rows, 22, INK, linewidths=0, zorder=3)
        name_rows(ax, names)
        ax.locator_params(axis="x", nbins=6)
        ax.set_xlabel(
            f"Change in {outcome}, for one sd of a number or a change of level.\n"
            "The line is the 90% interval. The pale bar holds most tasks."
        )

    width, _ = size_for(names, 5.4)
    return Picture(
        "Overall effects", (width, max(1.2 + 0.24 * len(names), 2.0)), draw, named_rows=True
    )


def caterpillar(name: str, table: pd.DataFrame, overall: float) -> Picture:
    """`table` is `Fit.task_effects`."""
    table = table.sort_values("rank")
    names = short_names(table.index)
    colours = np.select(
        [table["above"] > _SURE, table["above"] < 1 - _SURE], [GOOD, BAD], "#7d8590"
    )

    def draw(ax: Axes) -> None:
        ax.axvline(overall, color=INK, linewidth=0.8)
        mean, lower, upper = table[["mean", "lower", "upper"]].to_numpy().T
        intervals(ax, mean, lower, upper, colours)
        name_rows(ax, names)
        ax.locator_params(axis="x", nbins=5)
        ax.set_xlabel(
            "Mean and 90% interval. The line is the overall effect.\n"
            "Coloured tasks are clearly to one side."
        )

    return Picture(f"{short(name)} in each task", size_for(names, 4.2), draw, named_rows=True)
