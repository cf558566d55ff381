"""A feature's curve with its band, the curves of a factor's levels, and a surface."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from taskgrove._core import percentage
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import BAND, INK, PINNED
from taskgrove.reporting._plots.text import short, short_names

_SIZE = (4.8, 3.4)
_MOST_NAMED = 10  # levels, which is as many as there are colours
_PINNED_KEY = ".\nOrange is the pinned fit."


def curve(
    name: str, table: pd.DataFrame, outcome: str, pinned: pd.DataFrame | None, prob: float
) -> Picture:
    """The tables are as `Fit.curve` gives them."""

    def draw(ax: Axes) -> None:
        ax.fill_between(table["x"], table["lower"], table["upper"], color=BAND, linewidth=0)
        ax.plot(table["x"], table["mean"], color=INK)
        if pinned is not None:
            ax.plot(pinned["x"], pinned["mean"], color=PINNED)
        key = "" if pinned is None else _PINNED_KEY
        ax.set_xlabel(f"{short(name)}\nOn average, with its {percentage(prob)} band{key}")
        ax.set_ylabel(outcome)
        ax.locator_params(nbins=6)

    return Picture(f"Curve of {short(name)}", _SIZE, draw)


def curves_by_level(
    name: str, factor: str, table: pd.DataFrame, outcome: str, prob: float
) -> Picture:
    """Draw a curve for each level, over that level's own rows. Many levels get no bands."""
    is_numbers = pd.api.types.is_numeric_dtype(table["x"])
    if not is_numbers:
        labels = list(table["x"].unique())
        table = table.assign(x=table["x"].map(dict(zip(labels, short_names(labels), strict=True))))
    levels = dict(iter(table.groupby("level", sort=False)))
    are_few = len(levels) <= _MOST_NAMED

    def draw(ax: Axes) -> None:
        lines = []
        for place, own in enumerate(levels.values()):
            colour = colormaps["tab10"](place) if are_few else INK
            lines += ax.plot(own["x"], own["mean"], color=colour, linewidth=1.5 if are_few else 0.6)
            if are_few:
                band = own["x"], own["lower"], own["upper"]
                ax.fill_between(*band, color=colour, alpha=0.15, linewidth=0)
        if are_few:
            ax.legend(
                lines, short_names(list(levels)), title=short(factor), frameon=False, fontsize=8
            )
        key = f"with {percentage(prob)} bands" if are_few else f"in each level of {short(factor)}"
        ax.set_xlabel(f"{short(name)}\nOn average, {key}")
        ax.set_ylabel(outcome)
        ax.locator_params("both" if is_numbers else "y", nbins=6)

    return Picture(f"Curves of {short(name)}, by {short(factor)}", _SIZE, draw)


def surface(names: tuple[str, ...], table: pd.DataFrame, outcome: str) -> Picture:
    """Draw the contours of the mean. They fade where the band is wide, as it is far from rows."""
    first, second = map(short, names)
    x, z = table["x"].unique(), table["z"].unique()
    mean = table["mean"].to_numpy().reshape(len(x), len(z)).T
    widths = (table["upper"] - table["lower"]).to_numpy().reshape(len(x), len(z)).T

    def draw(ax: Axes) -> None:
        filled = ax.contourf(x, z, mean, levels=12, cmap="viridis")
        doubtful = 3 * np.quantile(widths, 0.25)
        if widths.max() > doubtful:
            ax.contourf(x, z, widths, [doubtful, np.inf], colors="white", alpha=0.6)
        ax.figure.colorbar(filled, ax=ax, label=outcome)
        ax.set_xlabel(f"{first}\nOn average. It is pale where it is most in doubt.")
        ax.set_ylabel(second)
        ax.locator_params(nbins=6)

    return Picture(f"Surface of {first} and {second}", _SIZE, draw)
