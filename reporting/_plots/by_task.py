"""Plots with a row for each task. With many tasks the rows are sorted, and only some are named."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from taskgrove._core import percentage, quoted
from taskgrove.datasets._encoding import Schema, rows_by_task
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import BAD, FAINT, GOOD, INK, PINNED, name_rows
from taskgrove.reporting._plots.text import inches_of, short, short_names

_FEW = 36  # tasks, all of which can be named


def size_for(names: Sequence[str], width: float = 4.6) -> tuple[float, float]:
    margin = max(map(inches_of, names))
    return width + margin, max(1.1 + 0.145 * min(len(names), _FEW), 2.4)


def _order(values: np.ndarray) -> np.ndarray:
    return np.arange(len(values)) if len(values) <= _FEW else np.argsort(-values, kind="stable")


def intervals(
    ax: Axes, centre: Any, low: Any, high: Any, colour: Any, offset: float = 0, **dots: Any
) -> None:
    rows = np.arange(len(centre)) + offset
    crowd = min(_FEW / len(centre), 1)
    ax.hlines(rows, low, high, colors=colour, linewidth=max(1.3 * crowd**0.5, 0.3), alpha=0.65)
    ax.scatter(centre, rows, s=max(16 * crowd, 3), c=colour, linewidths=0, zorder=3, **dots)


def targets(y: np.ndarray, task: np.ndarray, schema: Schema) -> Picture:
    groups = [y[rows] for rows in rows_by_task(task, len(schema.tasks))]
    name = short(schema.target.name)
    if schema.target.positive is None:
        low, centre, high = np.transpose([np.quantile(g, [0.1, 0.5, 0.9]) for g in groups])
        key = f"{name}: the median, and the middle 80% of the rows"
    else:
        counts, centre = np.array([(len(g), g.mean()) for g in groups]).T
        pull = 1.645**2 / counts  # Wilson's interval
        half = np.sqrt(pull * centre * (1 - centre) + pull**2 / 4)
        low, high = ((centre + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
        key = f"Share of {quoted(short(schema.target.positive))}, with its 90% interval"
    order = _order(centre)
    names = short_names(schema.tasks)

    def draw(ax: Axes) -> None:
        ax.axvline(y.mean(), color=FAINT, linewidth=1)
        intervals(ax, centre[order], low[order], high[order], INK)
        name_rows(ax, [names[k] for k in order])
        ax.set_xlabel(key)

    return Picture(
        f"{name} by {short(schema.task_column)}", size_for(names, 5.6), draw, named_rows=True
    )


def gains(table: pd.DataFrame, model: str) -> Picture:
    """`table` is one model's part of `Comparison.per_task`."""
    table = table.sort_values("gain", ascending=False)
    gain = table["gain"].to_numpy()
    margin = 2 * table["se"].fillna(0).to_numpy()
    colours = np.select([table["helped"], table["hurt"]], [GOOD, BAD], "#7d8590")
    names = short_names(table.index)

    def draw(ax: Axes) -> None:
        ax.axvline(0, color=INK, linewidth=0.8)
        intervals(ax, gain, gain - margin, gain + margin, colours)
        name_rows(ax, names, first=np.flatnonzero(table["hurt"])[::-1])
        ax.set_xlabel(
            "Held-out loss saved by pooling the task's own weights, ± 2 se.\n"
            "Green is a clear gain, and red a clear loss."
        )

    return Picture(f"Each task's gain from {short(model)}", size_for(names), draw, named_rows=True)


def weights(
    title: str,
    mean: pd.Series,
    sd: pd.Series,
    pinned: tuple[pd.Series, pd.Series] | None,
    prob: float,
) -> Picture:
    order = mean.index[_order(mean.to_numpy())]
    names = short_names(order)

    def draw(ax: Axes) -> None:
        layers = [("now", INK, mean, sd)] + ([("pinned", PINNED, *pinned)] if pinned else [])
        for place, (layer, colour, centre, spread) in enumerate(layers):
            centre = centre[order].to_numpy()
            half = ndtri((1 + prob) / 2) * spread[order].to_numpy()
            offset = 0.36 * (place - 0.5) * bool(pinned)
            intervals(ax, centre, centre - half, centre + half, colour, offset, label=layer)
        low, high = ax.get_xlim()
        if low < 0 < high:
            ax.axvline(0, color=FAINT, linewidth=1, zorder=0)
        name_rows(ax, names)
        ax.locator_params(axis="x", nbins=5)
        ax.set_xlabel(
            f"Mean and {percentage(prob)} interval" + ".\nOrange is the pinned fit." * bool(pinned)
        )

    return Picture(title, size_for(names, 3.4), draw, named_rows=True)
