"""One term in each task, coloured by the groups into which the tasks split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from taskgrove._core import percentage, plural, written_apart
from taskgrove.reporting._plots.by_task import intervals, size_for
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import GROUP_COLOURS, name_rows, thinned
from taskgrove.reporting._plots.text import short, short_names

_MOST_DRAWN = 1000  # tasks
_UNPLACED = "#7d8590"


def split(
    name: str, table: pd.DataFrame, groups: Sequence[np.ndarray], where: str, prob: float
) -> Picture:
    """Draw a caterpillar of each task's `mean`, `lower` and `upper`, with a line for each group.

    `groups` hold places in the table, and `where` says how the term that they split on is taken.
    """
    mean, lower, upper = table[["mean", "lower", "upper"]].to_numpy().T
    order = np.argsort(-mean, kind="stable")[thinned(len(mean), _MOST_DRAWN)]
    names = short_names(table.index[order])
    colours = np.full(len(mean), _UNPLACED)
    for tasks, colour in zip(groups, GROUP_COLOURS, strict=False):
        colours[tasks] = colour
    values = [mean[tasks].mean() for tasks in groups]
    key = [f"Mean and {percentage(prob)} interval. A line is a group's mean."]
    if where:
        key.append(f"The groups are split {where}.")
    if len(order) < len(mean):
        key.append(f"Of {len(mean):,} tasks, {len(order):,} are drawn, evenly by rank.")
    if _UNPLACED in colours:
        key.append("Grey tasks are of no clear kind.")

    def draw(ax: Axes) -> None:
        intervals(ax, mean[order], lower[order], upper[order], colours[order])
        figures = written_apart(values)
        for place in np.argsort(values)[::-1]:
            label = f"{figures[place]} in {plural(len(groups[place]), 'task')}"
            ax.axvline(values[place], color=GROUP_COLOURS[place], linewidth=0.9, label=label)
        ax.legend(loc="lower right", fontsize=8.5, framealpha=0.9, edgecolor="none")
        name_rows(ax, names)
        ax.locator_params(axis="x", nbins=5)
        ax.set_xlabel("\n".join(key))

    return Picture(f"{short(name)} in each task", size_for(names, 4.2), draw, named_rows=True)
