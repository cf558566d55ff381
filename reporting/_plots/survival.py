"""Survival curves: the share of rows whose target is above each value."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from taskgrove._core import Float, percentage
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import INK
from taskgrove.reporting._plots.text import short, short_names


class Survival(NamedTuple):
    """The curves of one set of rows."""

    times: Float[np.ndarray, " T"]
    fitted: Float[np.ndarray, "3 T"]  # its mean, and the ends of its band
    steps: Float[np.ndarray, "2 M"]  # the rows' own estimate: from each time on, the share above


def survival(curves: Mapping[str, Survival], name: str, by: str | None, prob: float) -> Picture:
    """Draw a fitted curve and the rows' own steps for each level of `by`, or for all the rows."""
    colours = [INK] if by is None else colormaps["tab10"](np.arange(len(curves)))

    def draw(ax: Axes) -> None:
        lines = []
        for (times, (mean, lower, upper), steps), colour in zip(
            curves.values(), colours, strict=True
        ):
            ax.fill_between(times, lower, upper, color=colour, alpha=0.15, linewidth=0)
            lines += ax.plot(times, mean, color=colour)
            ax.step(*steps, where="post", color=colour, linewidth=0.7)
        if by is not None:
            labels = short_names(list(curves))
            ax.legend(lines, labels, title=short(by), frameon=False, fontsize=8, title_fontsize=8)
        ax.set_xlim(times[0], times[-1])
        ax.set_ylim(0, 1.02)
        ax.set_xlabel(
            f"{short(name)}\nCurves are the fit, with its {percentage(prob)} band. Steps are "
            "Kaplan-Meier's."
        )
        ax.set_ylabel("Share of rows above")

    return Picture("Survival curves", (5.6, 3.7), draw)
