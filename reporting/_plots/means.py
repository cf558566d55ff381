"""Marginal means, differences and slopes: along a column of numbers, or in a row for each."""

import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import offset_copy

from taskgrove._core import percentage
from taskgrove.reporting._plots.by_task import size_for
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import FAINT, INK, label, name_rows
from taskgrove.reporting._plots.text import inches_of, short, short_names

# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MOST_SERIES = len(_COLOURS)
_SIZE, _SMALL = (5.0, 3.5), (3.6, 2.7)  # the second is for several side by side
_MARGINS = (0.72, 0.1, 0.5, 0.3)
_AXIS = 2.7  # inches along which levels can be named
_FEW_POINTS = 12  # each of which gets its own interval, in place of a band
_LEGEND_LINE, _LEGEND_DROP = 0.17, 0.48  # inches: of a line, and from the axes down to the first


def _wrapped(text: str, width: int) -> list[str]:
    """Break a label into as few lines as this width needs, which are of like lengths."""
    count = len(textwrap.wrap(text, width))
    widths = range(len(text) // max(count, 1) + 1, width + 2)
    ways = (textwrap.wrap(text, min(each, width)) for each in widths)
    return next((lines for lines in ways if len(lines) <= count), [text])


def _names(index: pd.Index) -> list[str]:
    return short_names(x if np.isscalar(x) else ", ".join(map(str, x)) for x in index)


def _row_names(index: pd.Index, *, names_last: bool) -> list[str]:
    """Name each row as "visit=2, b - a", with the last level's column only if asked."""
    heads = [f"{name}=" for name in index.names]
    heads[-1] = heads[-1] if names_last else ""
    keys = index if index.nlevels > 1 else ((key,) for key in index)
    return short_names(
        ", ".join(f"{head}{x}" for head, x in zip(heads, key, strict=True)) for key in keys
    )


def _series(table: pd.DataFrame, along: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Split a table by the other levels of its index, and name each part."""
    others = [name for name in table.index.names if name != along]
    if not others:
        yield "", table
        return
    codes, keys = table.index.droplevel(along).factorize()
    for number, name in enumerate(_names(keys)):
        yield name, table[codes == number].droplevel(others)


def fits_along(table: pd.DataFrame, along: str) -> bool:
    """Say whether a column's values can stand side by side, with a colour for each series."""
    values = table.index.get_level_values(along).unique()
    if len(table) > MOST_SERIES * len(values):
        return False
    if values.dtype.kind in "if":
        return True
    return len(values) * (max(map(inches_of, short_names(values))) + 0.1) <= _AXIS


def _draw_series(ax: Axes, x: np.ndarray, part: pd.DataFrame, name: str, colour: str) -> None:
    mean, lower, upper = part[["mean", "lower", "upper"]].to_numpy().T
    is_numbers = part.index.dtype.kind in "if"
    if is_numbers and len(x) > _FEW_POINTS:
        ax.fill_between(x, lower, upper, color=colour, alpha=0.16, linewidth=0)
        ax.plot(x, mean, color=colour, label=name)
        return
    ax.vlines(x, lower, upper, colors=colour, linewidth=1.6)
    joined = "-" if is_numbers or name else ""
    ax.plot(x, mean, color=colour, marker="o", markersize=4.5, linestyle=joined, lw=0.8, label=name)


def along_a_column(
    table: pd.DataFrame,
    along: str,
    title: str,
    outcome: str,
    prob: float,
    *,
    is_share: bool = False,
    marks_zero: bool = False,
    limits: tuple[float, float] | None = None,
    is_small: bool = False,
) -> Picture:
    """Draw estimates against one level of their index. `limits` are those of the upright axis."""
    series = list(_series(table, along))
    values = series[0][1].index
    is_numbers = values.dtype.kind in "if"
    x = values.to_numpy(float) if is_numbers else np.arange(len(values), dtype=float)
    gap = np.diff(np.sort(x)).min() if len(x) > 1 else 1.0
    dodge = 0.0 if len(x) > _FEW_POINTS else gap * min(0.09, 0.5 / len(series))
    upright = _wrapped(short(outcome, 5.5), 30)
    heading = short(", ".join(str(name) for name in table.index.names if name != along))
    widest = max(inches_of(name) for name, _ in series) + 0.5
    columns = max(int(_AXIS // widest), 1)
    legend = _LEGEND_LINE * (1 - (-len(series) // columns)) if heading else 0.0

    def draw(ax: Axes) -> None:
        if marks_zero:
            ax.axhline(0, color=FAINT, linewidth=1, zorder=0)
        for number, (name, part) in enumerate(series):
            shifted = x + dodge * (number - (len(series) - 1) / 2)
            _draw_series(ax, shifted, part, name, _COLOURS[number] if heading else INK)
        if not is_numbers:
            label(ax.xaxis, x, short_names(values))
            ax.set_xlim(-0.5, len(x) - 0.5)
        elif len(x) <= 6:
            ax.set_xticks(x)
        else:
            ax.locator_params(axis="x", nbins=5)
        ax.locator_params(axis="y", nbins=5)
        if limits is not None:
            ax.set_ylim(limits)
        if is_share:
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_xlabel(f"{short(along, 1.7)}, with {percentage(prob)} intervals")
        ax.set_ylabel("\n".join(upright))
        if heading:
            style = {
                "fontsize": 8.5,
                "title_fontsize": 8.5,
                "columnspacing": 1,
                "borderaxespad": 0,
                "borderpad": 0.2,
            }
            below = offset_copy(ax.transAxes, ax.figure.figure, y=-_LEGEND_DROP)
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
            lines = ax.get_lines()[-len(series) :]
            names = [name for name, _ in series]  # as labels, those that start with _ would be lost
            ax.legend(lines, names, title=heading, ncols=columns, frameon=False, **style, **place)

    left, right, bottom, top = _MARGINS
    margins = left + 0.15 * (len(upright) - 1), right, bottom + legend + 0.1 * bool(heading), top
    width, height = _SMALL if is_small else _SIZE
    return Picture(title, (width, height + legend), draw, margins=margins)


def in_rows(
    table: pd.DataFrame,
    title: str,
    outcome: str,
    prob: float,
    *,
    marks_zero: bool = False,
    names_last: bool = False,
) -> Picture:
    """Draw each estimate in a row of its own. One that is not estimable says so."""
    names = _row_names(table.index, names_last=names_last)
    rows = np.arange(len(table))
    key = [*_wrapped(short(outcome, 6), 40), f"with {percentage(prob)} intervals"]

    def draw(ax: Axes) -> None:
        if marks_zero:
            ax.axvline(0, color=FAINT, linewidth=1, zorder=0)
        ax.hlines(rows, table["lower"], table["upper"], colors=INK, linewidth=1.6)
        ax.scatter(table["mean"], rows, 22, INK, linewidths=0, zorder=3)
        for row in rows[table["mean"].isna()]:
            place = ax.get_yaxis_transform()
            ax.text(0.5, row, "not estimable", transform=place, ha="center", va="center", size=8)
        name_rows(ax, names)
        ax.locator_params(axis="x", nbins=5)
        ax.set_xlabel("\n".join(key))

    width, height = size_for(names, 3.0)
    height = min(height, 1.0 + 0.3 * len(names)) + 0.15 * len(key)
    return Picture(title, (width, height), draw, named_rows=True)
