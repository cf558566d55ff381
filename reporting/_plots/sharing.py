"""Plots of what sharing did: to the loss, to the weights, and between which tasks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from taskgrove._core import written_out
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import FAINT, GOOD, INK, label, name_rows, spaced
from taskgrove.reporting._plots.text import inches_of, short_names


def losses(table: pd.DataFrame, margins: Sequence[float], loss_title: str) -> Picture:
    behind = table["difference"].to_numpy()
    half = np.nan_to_num(margins)
    names = short_names(table.index)
    reach = np.sort(behind + half)
    # One hopeless model would hide the differences between the rest.
    limit = 1.3 * reach[-2] if len(reach) > 2 and reach[-1] > 6 * reach[-2] > 0 else np.inf

    def draw(ax: Axes) -> None:
        ax.axvline(0, color=FAINT, linewidth=1)
        for row, (value, width, far) in enumerate(
            zip(behind, half, table["distinct"], strict=True)
        ):
            if value - width > limit:
                text = f"{written_out(value)} ± {written_out(width, 2)} →"
                ax.text(limit, row, text, ha="right", va="center", size=9)
                ax.update_datalim([(limit, row)])
            else:
                ax.errorbar(value, row, xerr=width, fmt="o", color=INK if far else GOOD, ms=5)
        ax.autoscale_view()
        ax.locator_params(axis="x", nbins=6)
        name_rows(ax, names)
        ax.set_xlabel(
            f"Extra {loss_title},\nwith its 95% interval. Green is the best, or too close to tell."
        )

    size = 5 + max(map(inches_of, names)), 1.3 + 0.34 * len(names)
    return Picture("Held-out loss above the best model's", size, draw, named_rows=True)


def similarity(matrix: pd.DataFrame, meaning: str) -> Picture:
    """The tasks are in the order to be shown."""
    names = short_names(matrix.index)
    side = float(np.clip(2 + 0.15 * len(names), 3.6, 8)) + max(map(inches_of, names))

    def draw(ax: Axes) -> None:
        image = ax.imshow(matrix, cmap="BuGn", vmin=0, vmax=1, aspect="auto", interpolation="none")
        inches = min(ax.bbox.size) / ax.figure.dpi
        shown = spaced(len(names), inches)
        label(ax.yaxis, shown, [names[k] for k in shown], size=8)
        upright = {"rotation": 90, "rotation_mode": "anchor", "ha": "right", "va": "center"}
        label(ax.xaxis, shown, [names[k] for k in shown], size=8, **upright)
        ax.spines[:].set_visible(False)
        bar = ax.figure.colorbar(image, ax=ax, shrink=0.6, aspect=28, pad=0.03)
        bar.set_label(meaning, size=9)
        bar.ax.tick_params(labelsize=9)

    return Picture("Similarity of the tasks", (side + 0.9, side), draw)


def shrinkage(alone: pd.DataFrame, shared: pd.DataFrame) -> Picture:
    """Both are tasks by the weights to be shown."""
    names = short_names(shared.columns)
    tilted = max(map(inches_of, names)) > 1
    sds = alone.std(ddof=0)
    units = sds.where(sds > 1e-9 * alone.abs().max(), np.inf)
    before, after = (((each - alone.mean()) / units).to_numpy() for each in (alone, shared))

    def draw(ax: Axes) -> None:
        places = np.broadcast_to(np.arange(len(names)), before.shape).ravel()
        ends = np.stack([places - 0.3, before.ravel(), places + 0.3, after.ravel()], 1)
        alpha = float(np.clip(14 / len(before), 0.06, 0.5))
        size = 12 if len(before) < 60 else 4
        ax.add_collection(
            LineCollection(list(ends.reshape(-1, 2, 2)), color=INK, alpha=alpha, lw=0.7)
        )
        ax.scatter(ends[:, 0], ends[:, 1], size, FAINT, linewidths=0, label="own rows only")
        ax.scatter(ends[:, 2], ends[:, 3], size, GOOD, linewidths=0, zorder=3, label="shared")
        tilt = {"rotation": 25, "ha": "right"} if tilted else {}
        label(ax.xaxis, np.arange(len(names)), names, **tilt)
        ax.set_ylabel("Distance from the average task,\nin sds of the separate fits")
        ax.legend(ncols=2, frameon=False, fontsize=9, loc="lower right", bbox_to_anchor=(1, 0.97))

    margin = 0.4 * max(map(inches_of, names)) if tilted else 0
    size = max(1.4 + 1.05 * len(names), 6) + margin, 3.9 + margin
    return Picture("Shrinkage: a line for each task", size, draw)
