"""A plot that is yet to be drawn: on a user's axes, or on a figure of its own."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from taskgrove._core import InputError
from taskgrove.reporting._plots.style import INK, LightAxes, lay_out, settings
from taskgrove.reporting._plots.text import inches_of

_TITLE_WIDTH = 1.2  # against the same text on an axis


class Picture(NamedTuple):
    title: str
    size: tuple[float, float]  # that suits it, in inches
    draw: Callable[[Axes], object]
    named_rows: bool = False  # whether names are all that stands beside it
    # The inches that it needs at its left, right, foot and top, where those are known.
    margins: tuple[float, float, float, float] | None = None

    def on(self, ax: Axes | None) -> Axes:
        if ax is None:
            from matplotlib import pyplot  # so that a notebook shows it

            ax = pyplot.figure(figsize=self.size, layout="constrained").subplots()
        if not isinstance(ax, Axes):
            raise InputError(f"ax takes one matplotlib Axes, not {type(ax).__name__}.")
        with mpl.rc_context(settings()):
            ax.spines[["top", "right"]].set_visible(False)
            ax.tick_params(labelsize=9, labelcolor=INK)
            self.draw(ax)
            self._entitle(ax)
            for axis in (ax.xaxis, ax.yaxis):
                axis.label.set(size=9, color=INK, parse_math=False, usetex=False)
        return ax

    def _entitle(self, ax: Axes, x: float = 0) -> None:
        # Left to matplotlib, the title clears labels at the top, but takes time to place.
        y = None if ax.xaxis.get_tick_params().get("labeltop") else 1
        ax.set_title(self.title, loc="left", x=x, y=y, size=10.5, weight="bold", parse_math=False)

    def figure(self) -> Figure:
        figure = Figure(self.size, layout="constrained")
        self.on(figure.subplots())
        return figure

    def page_figure(self) -> Figure:
        """Draw it for a page, without a layout engine if it can do without one."""
        if self.margins is None:
            return self.quick_figure() if self.named_rows else self.figure()
        left, right, bottom, top = self.margins
        width, height = self.size
        figure = Figure(self.size)
        figure.set_layout_engine("none")
        spans = 1 - (left + right) / width, 1 - (bottom + top) / height
        self.on(figure.add_axes((left / width, bottom / height, *spans)))
        return figure

    def quick_figure(self) -> Figure:
        """For a page. A layout engine would take most of the time, so the margins are
        estimated from the rows' names."""
        title_width = _TITLE_WIDTH * inches_of(self.title)
        width = max(self.size[0], title_width + 0.2)
        height = self.size[1]
        figure = Figure((width, height))
        figure.set_layout_engine("none")
        ax = LightAxes(figure, (0, 0, 1, 1 - 0.95 / height))
        self.on(figure.add_axes(ax))
        if len(figure.axes) > 1:
            return self.figure()
        side = 0.2 + max(map(inches_of, ax.names), default=0) + 0.25 * bool(ax.get_ylabel())
        left, right = (0.2, side) if ax.yaxis.get_label_position() == "right" else (side, 0.2)
        bottom = 0.48 + 0.15 * ax.get_xlabel().count("\n")
        spans = max(1 - (left + right) / width, 0.2), 1 - (bottom + 0.3) / height
        ax.set_position((left / width, bottom / height, *spans))
        overhang = max(left + title_width + 0.1 - width, 0)
        self._entitle(ax, x=-overhang / (spans[0] * width))
        return figure


def to_uri(figure: Figure) -> str:
    """SVG for a page. Its text stays text, so the browser finds a font for every letter."""
    buffer = io.BytesIO()
    options = {"svg.fonttype": "none", "svg.hashsalt": "taskgrove"}
    with mpl.rc_context(options), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        lay_out(figure)
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    # A browser without matplotlib's font would otherwise fall back to one with serifs.
    svg = buffer.getvalue().replace(b"'DejaVu Sans'", b"'DejaVu Sans', sans-serif")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
