"""What the pictures share: ink, fonts, and labels that stay text."""

import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from taskgrove._core import warn
from taskgrove.reporting._plots.text import inches_of

INK, FAINT = "#2b2f36", "#a9afb8"
GOOD, BAD, BAND, PINNED = "#00876c", "#c4402f", "#dff0e9", "#d98200"
GROUP_COLOURS = ("#00876c", "#7b4fb5", "#c77700", "#b03a82", "#5f7f1c", "#0b7fa0", "#8a5a3c")
_LINE = 0.125  # inches that a label needs
_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Arial Unicode MS", "Microsoft YaHei")


def settings() -> Any:
    installed = set(font_manager.get_font_names())
    return {
        "text.parse_math": False,  # a name with $ in it is still a name
        "text.usetex": False,
        "font.family": ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed)],
        "text.color": INK,
    }


def lay_out(figure: Figure) -> None:
    """Fix the layout. Left to `savefig`, it would be found at each saving, by drawing all twice."""
    engine = figure.get_layout_engine()
    if engine is not None:
        engine.execute(figure)
        with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        lay_out(figure)
        figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    if any("Glyph" in str(warning.message) for warning in caught):
        warn("The picture shows boxes for letters that no installed font has. Try Noto Sans CJK.")
    return buffer.getvalue()


def thinned(count: int, most: int) -> np.ndarray:
    return np.arange(0, count, -(-count // most))


def label(axis: mpl.axis.Axis, places: np.ndarray, names: Sequence[str], **style: Any) -> None:
    axis.set_ticks(places, names, parse_math=False, **style)


def spaced(count: int, inches: float, first: Iterable[int] = ()) -> np.ndarray:
    """As many of `count` rows as can be named in that space, beginning with those in `first`."""
    step = int(np.ceil(count * _LINE / max(inches, _LINE)))
    free = np.ones(count, bool)
    chosen = []
    for row in (*first, 0, count - 1, *range(count)):
        if free[row]:
            chosen.append(row)
            free[max(row - step + 1, 0) : row + step] = False
    return np.sort(chosen)


class LightAxes(Axes):
    """Rows are named by plain text here. As ticks, they would take most of a live view's time."""

    names: Sequence[str] = ()


def name_rows(ax: Axes, names: Sequence[str], first: Iterable[int] = ()) -> dict[int, Text]:
    """Name rows from the top, as many as fit, on the side of the axis's label.

    A user's names should come through `short_names`.
    """
    shown = spaced(len(names), ax.bbox.height / ax.figure.dpi, first)
    chosen = [names[row] for row in shown]
    size = 8 if len(shown) > 12 else 9
    margin = max(0.6, 0.015 * len(names))
    ax.set_ylim(len(names) - 1 + margin, -margin)
    if len(shown) < len(names):
        ax.set_ylabel(f"{len(shown)} of {len(names):,} are named")
    if not isinstance(ax, LightAxes):
        label(ax.yaxis, shown, chosen, size=size)
        return dict(zip(shown, ax.get_yticklabels(), strict=True))

    ax.names = chosen
    ax.yaxis.labelpad = 10 + 72 * max(map(inches_of, chosen))
    ax.set_yticks([])
    x, side = (1.015, "left") if ax.yaxis.get_label_position() == "right" else (-0.015, "right")
    style: dict[str, Any] = {"size": size, "ha": side, "va": "center", "parse_math": False}
    place = ax.get_yaxis_transform()
    return {row: ax.text(x, row, names[row], transform=place, **style) for row in shown}
