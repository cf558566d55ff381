"""The tree, with support, beside a heat map of the weights."""

import itertools
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from taskgrove.datasets._schema import Schema
from taskgrove.models import Tree, _shape
from taskgrove.reporting._picture import Picture
from taskgrove.reporting._style import (
    FAINT,
    INK,
    inches_of,
    label,
    name_rows,
    settings,
    short,
    thinned,
)

_GROUP_COLOURS = ("#00876c", "#7b4fb5", "#c77700", "#b03a82", "#5f7f1c", "#0b7fa0", "#8a5a3c")
_MOST_LABELS = 220
_MOST_NUMBERED = 40  # tasks, in the heat map


def plot_tree(tree: Tree, effects: Float[np.ndarray, "K D"], schema: Schema) -> Figure:
    """`effects` are the weights of standardised features, in the target's units."""
    tasks, size = effects.shape
    row = float(np.clip(6.5 / tasks, 0.125, 0.4))  # inches
    map_width = float(np.clip((0.72 if tasks <= _MOST_NUMBERED else 0.26) * size, 2.4, 11))
    longest = max(len(short(name)) for name in tree.labels)
    figure_size = (5.8 + map_width + 0.07 * longest, 2.4 + row * min(tasks, _MOST_LABELS))
    with mpl.rc_context(settings()):
        figure = Figure(figure_size, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.1))
        left, right = figure.subplots(1, 2, width_ratios=(4.4, map_width))
        font = min(10.0, 62 * row)
        order, colours = tree._leaf_order(), _draw_tree(left, tree, font, row)
        _draw_weights(right, effects[order], schema, font, map_width / size)

        shown = thinned(tasks, _MOST_LABELS)
        label(right.yaxis, shown, [tree.labels[leaf] for leaf in order[shown]], fontsize=font)
        _colour_names(right.get_yticklabels(), [colours[leaf] for leaf in order[shown]])
        left.set_ylim(right.get_ylim())
        title = f"Tasks, by {short(schema.task_column)}"
        left.set_title(title, loc="left", fontweight="bold", pad=10)
        title = f"Weights for {short(schema.target.name)}"
        right.set_title(title, loc="left", fontweight="bold", pad=10)
    return figure


def _size(tree: Tree, width: float, most: int) -> tuple[float, float]:
    return width + max(map(inches_of, tree.labels)), max(
        1.5 + 0.145 * min(len(tree.labels), most), 2.8
    )


def tree_alone(tree: Tree, schema: Schema, most: int = _MOST_LABELS) -> Picture:
    """It is given the height of up to `most` names."""

    def draw(ax: Axes) -> None:
        row, order = ax.bbox.height / ax.figure.dpi / len(tree.labels), tree._leaf_order()
        colours = _draw_tree(ax, tree, float(np.clip(66 * row, 7, 10)), row)
        ax.yaxis.tick_right()
        ax.yaxis.set_label_position("right")
        texts = name_rows(ax, [tree.labels[leaf] for leaf in order])
        _colour_names(texts.values(), [colours[order[row]] for row in texts])

    return Picture(f"Tasks, by {short(schema.task_column)}", _size(tree, 4.8, most), draw)


def heat_map(tree: Tree, effects: Float[np.ndarray, "K D"], schema: Schema) -> Picture:
    def draw(ax: Axes) -> None:
        order, (width, height) = tree._leaf_order(), np.divide(ax.bbox.size, ax.figure.dpi)
        font = min(10.0, 70 * height / len(order))
        _draw_weights(ax, effects[order], schema, font, 0.85 * width / effects.shape[1])
        name_rows(ax, [tree.labels[leaf] for leaf in order])

    size = _size(tree, 2.2 + float(np.clip(0.72 * effects.shape[1], 2.4, 11)), _MOST_LABELS)
    return Picture(f"Weights for {short(schema.target.name)}", size, draw)


def _colour_names(texts: Iterable[Text], colours: list[str]) -> None:
    for text, colour in zip(texts, colours, strict=True):
        text.set(color=colour, fontweight="normal" if colour == INK else "bold")


def _places(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Each node's height, and its row: midway between its outermost children's."""
    depth, leaves = _shape.depths(tree._edges), len(tree.labels)
    low, high = np.full(len(depth), np.inf), np.full(len(depth), -np.inf)
    low[:leaves] = high[:leaves] = _shape.spans(tree._edges)[0][:leaves]
    for node, parent in enumerate(tree._edges.parents):
        middle = (low[node] + high[node]) / 2
        low[parent], high[parent] = min(low[parent], middle), max(high[parent], middle)
    return depth.max() - depth, (low + high) / 2


def _draw_tree(ax: Axes, tree: Tree, font: float, row: float) -> list[str]:
    """Draw the tree, with `row` inches to a leaf, and return every node's colour."""
    parents, leaves = np.asarray(tree._edges.parents), len(tree.labels)
    (x, y), (start, stop) = _places(tree), _shape.spans(tree._edges)
    reach, members = x.max() or 1.0, tree._members()
    groups, firm = tree._shown_groups()
    inks = dict(zip(groups, itertools.cycle(_GROUP_COLOURS)))
    colours = [INK] * len(x)
    for node in reversed(range(len(parents))):
        colours[node] = colours[parents[node]]
        if node >= leaves and members[node - leaves] in inks:
            colours[node] = inks[members[node - leaves]]
            if firm:
                ends, edge = (start[node] - 0.42, stop[node] - 0.58), x[node] + 0.02 * reach
                ax.fill_betweenx(ends, 0, edge, color=colours[node], alpha=0.13, linewidth=0)

    support = np.append(np.zeros(leaves), np.nan_to_num(tree._support, nan=0.0))[:-1]
    elbows = [[(x[p], y[p]), (x[p], y[n]), (x[n], y[n])] for n, p in enumerate(parents)]
    ax.add_collection(LineCollection(elbows, colors=colours[:-1], linewidths=font / 6.5))
    ax.hlines(y[:leaves], x[:leaves], 0, colors=FAINT, linestyles=":", linewidths=0.7)
    for node in np.flatnonzero(support).tolist():
        named = members[node - leaves] in inks
        has_room = x[parents[node]] - x[node] > 0.07 * reach * font / 10
        visible = stop[node] - start[node] > max(2 * leaves / _MOST_LABELS, 0.2 / row)
        if visible and (named or has_room or support[node] >= 0.8):
            ax.annotate(
                f"{support[node]:.0%}",
                (x[node], y[node]),
                xytext=(-2, 1.5),
                textcoords="offset points",
                ha="right",
                va="bottom",
                fontsize=0.8 * font,
                fontweight="bold" if named else "normal",
                color=colours[node],
                bbox={"facecolor": "white", "alpha": 0.7, "pad": 0.3, "linewidth": 0},
            )

    ax.set(xlim=(1.04 * reach, 0), yticks=[])
    ax.spines[["left", "top", "right"]].set_visible(False)
    key = ["Merge height: tasks that merge lower share more."]
    if support.any():
        key.append("Percentages are support: the share of trees with that clade.")
    if inks:
        key.append(
            f"Colours mark {'firm groups' if firm else 'the main branches: tentative groups'}."
        )
    ax.set_xlabel("\n".join(key), fontsize=8.5, linespacing=1.4)
    return colours


def _draw_weights(ax: Axes, effects: np.ndarray, schema: Schema, font: float, cell: float) -> None:
    limit = np.quantile(np.abs(effects), 0.99) or 1.0
    image = ax.imshow(
        effects, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    if cell > 0.55 and len(effects) <= _MOST_NUMBERED:
        digits = ".2f" if 0.1 <= limit < 100 else ".2g"
        style: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "size": 0.8 * font,
            "in_layout": False,
        }
        for (row, column), value in np.ndenumerate(effects):
            colour = "white" if abs(value) > 0.6 * limit else INK
            text = format(value, f"z{digits}").replace("-", "−")
            ax.text(column, row, text, color=colour, **style)

    shown = thinned(effects.shape[1], 80)
    names = [schema.weight_names[column] for column in shown]
    tilt = {"rotation": 35 if cell > 0.3 else 90, "ha": "right", "rotation_mode": "anchor"}
    label(ax.xaxis, shown, names, fontsize=9 if cell > 0.2 else 7, **tilt)
    ax.tick_params(length=0, pad=5)
    ax.spines[:].set_visible(False)
    if effects.shape[1] <= 80:
        ax.vlines(np.arange(effects.shape[1] - 1) + 0.5, *ax.get_ylim(), colors="white")

    bar = ax.figure.colorbar(
        image,
        ax=ax,
        shrink=min(1, 4.5 / ax.figure.bbox.height * ax.figure.dpi),
        aspect=28,
        pad=0.03,
        anchor=(0, 1),
    )
    unit = "log odds" if schema.target.classes else "the target"
    bar.set_label(f"Change in {unit}\nfor one sd of a feature", fontsize=9)
    bar.outline.set_visible(False)  # type: ignore[operator]
