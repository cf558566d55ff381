"""The overall effects as a forest, and one term's tasks as a caterpillar."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from taskgrove._core import percentage, written_out
from taskgrove.reporting._plots.by_task import intervals, size_for
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import BAD, BAND, FAINT, GOOD, INK, name_rows
from taskgrove.reporting._plots.text import inches_of, short, short_names

_SURE = 0.95  # that a task is above the overall effect, or below it


def forest(table: pd.DataFrame, outcome: str, prob: float) -> Picture:
    """Draw rows of `Fit.effects`, each times its `step`. Those not `is_overall` are starred."""
    names = [
        name + ("" if step == 1 else f" (per {written_out(step)})") + ("" if is_overall else " *")
        for name, step, is_overall in zip(
            short_names(table.index), table["step"], table["is_overall"], strict=True
        )
    ]
    key = [
        f"Change in {outcome},",
        "per 1, or per the sd in brackets.",
        f"Line: {percentage(prob)} interval."
        + (" Pale bar: most tasks." if table["between"].any() else ""),
    ]
    title = "Overall effects"
    if not table["is_overall"].all():
        title = "Effects"
        key.append("* Tied to other terms, so not overall.")
    table = table[["mean", "lower", "upper", "between"]].mul(table["step"], axis=0)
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
        ax.set_xlabel("\n".join(key))

    width, _ = size_for(names, max(3.4, inches_of(key[0])))  # so that it fits a phone
    height = max(0.9 + 0.15 * len(key) + 0.24 * len(names), 2.0)
    return Picture(title, (width, height), draw, named_rows=True)


def caterpillar(name: str, table: pd.DataFrame, overall: float, prob: float) -> Picture:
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
            f"Mean and {percentage(prob)} interval. The line is the tasks' mean.\n"
            "Coloured tasks are clearly to one side."
        )

    return Picture(f"{short(name)} in each task", size_for(names, 4.2), draw, named_rows=True)
