"""A feature's curve, with its band."""

import pandas as pd
from matplotlib.axes import Axes

from taskgrove._core import percentage
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import BAND, INK, PINNED
from taskgrove.reporting._plots.text import short


def curve(
    name: str, table: pd.DataFrame, outcome: str, pinned: pd.DataFrame | None, prob: float
) -> Picture:
    """The tables are as `Fit.curve` gives them."""

    def draw(ax: Axes) -> None:
        ax.fill_between(table["x"], table["lower"], table["upper"], color=BAND, linewidth=0)
        ax.plot(table["x"], table["mean"], color=INK)
        if pinned is not None:
            ax.plot(pinned["x"], pinned["mean"], color=PINNED)
        key = ".\nOrange is the pinned fit." * (pinned is not None)
        ax.set_xlabel(f"{short(name)}\nThe average task, with its {percentage(prob)} band{key}")
        ax.set_ylabel(outcome)
        ax.locator_params(nbins=6)

    return Picture(f"Curve of {short(name)}", (4.8, 3.4), draw)
