"""The tree, with support, beside a heat map of the weights."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from taskgrove._core import Float, quoted, written_out
from taskgrove.datasets._encoding import Schema
from taskgrove.models._trees import Dendrogram, depths, spans
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import (
    FAINT,
    GROUP_COLOURS,
    INK,
    label,
    name_rows,
    settings,
    thinned,
)
from taskgrove.reporting._plots.text import common_unit, inches_of, short, short_names

_MOST_LABELS = 220
_MOST_DRAWN = 1000  # leaves, past which their lines could not be told apart
_MOST_NUMBERED = 40  # tasks, in the heat map
_MOST_COLUMNS = 80  # that are named
_PHONE_ROWS, _PHONE_WIDTH = 36, 4.4  # the most names on a small screen, and its inches
_REPEAT = 6.0  # inches of a tall heat map, after which its columns are named again


class Groups(NamedTuple):
    titles: dict[frozenset[str], str]  # by each group's tasks
    split: str | None = None  # the term, where they are its split and so no branches of the tree


def plot_tree(
    tree: Dendrogram, groups: Groups, effects: Float[np.ndarray, "K D"], schema: Schema
) -> Figure:
    """`effects` are the weights for one sd of a feature, or for 0 to 1, in the target's units."""
    tasks, size = effects.shape
    row = float(np.clip(6.5 / tasks, 0.125, 0.4))  # inches
    map_width = float(np.clip((0.72 if tasks <= _MOST_NUMBERED else 0.26) * size, 2.4, 11))
    names = short_names(tree.labels)
    wider, taller = _column_margins(schema, map_width / size)
    figure_size = (
        5.8 + map_width + max(map(inches_of, names)) + wider,
        2.0 + row * min(tasks, _MOST_LABELS) + taller,
    )
    with mpl.rc_context(settings()):
        figure = Figure(figure_size, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.1))
        left, right = figure.subplots(1, 2, width_ratios=(4.4, map_width))
        font = min(10.0, 62 * row)
        order = tree.leaf_order()
        colours = _draw_tree(left, tree, groups, font, row)
        _draw_weights(right, effects[order], schema, font, map_width / size)

        shown = thinned(tasks, _MOST_LABELS)
        label(right.yaxis, shown, [names[leaf] for leaf in order[shown]], fontsize=font)
        _colour_names(right.get_yticklabels(), [colours[leaf] for leaf in order[shown]])
        left.set_ylim(right.get_ylim())
        title = f"Tasks, by {short(schema.task_column)}"
        left.set_title(title, loc="left", fontweight="bold", pad=10)
        title = f"Weights for {short(schema.target.name)}"
        right.set_title(title, loc="left", fontweight="bold", pad=10)
    return figure


def _size(names: list[str], width: float, most: int) -> tuple[float, float]:
    return width + max(map(inches_of, names)), max(1.5 + 0.145 * min(len(names), most), 2.8)


def tree_alone(
    tree: Dendrogram, groups: Groups, schema: Schema, most: int = _MOST_LABELS
) -> Picture:
    """It is given the height of up to `most` names."""
    names = short_names(tree.labels)

    def draw(ax: Axes) -> None:
        row = ax.bbox.height / ax.figure.dpi / len(tree.labels)
        order = tree.leaf_order()
        colours = _draw_tree(ax, tree, groups, float(np.clip(66 * row, 7, 10)), row)
        ax.yaxis.tick_right()
        ax.yaxis.set_label_position("right")
        texts = name_rows(ax, [names[leaf] for leaf in order])
        _colour_names(texts.values(), [colours[order[row]] for row in texts])

    return Picture(f"Tasks, by {short(schema.task_column)}", _size(names, 4.8, most), draw)


def heat_map(tree: Dendrogram, effects: Float[np.ndarray, "K D"], schema: Schema) -> Picture:
    names = short_names(tree.labels)

    def draw(ax: Axes) -> None:
        order = tree.leaf_order()
        width, height = np.divide(ax.bbox.size, ax.figure.dpi)
        font = min(10.0, 70 * height / len(order))
        _draw_weights(ax, effects[order], schema, font, 0.85 * width / effects.shape[1])
        name_rows(ax, [names[leaf] for leaf in order])

    map_width = float(np.clip(0.72 * effects.shape[1], 2.4, 11))
    width, height = _size(names, 2.2 + map_width, _MOST_LABELS)
    wider, taller = _column_margins(schema, map_width / effects.shape[1])
    size = width + wider, height + taller
    return Picture(f"Weights for {short(schema.target.name)}", size, draw)


def for_a_phone(
    tree: Dendrogram, groups: Groups, effects: Float[np.ndarray, "K D"], schema: Schema
) -> list[Picture]:
    """Part `plot_tree` into two narrow pictures, each a screen tall and with the tasks' names."""
    branches = tree_alone(tree, groups, schema)
    weights = heat_map(tree, effects, schema)

    def draw(ax: Axes) -> None:
        branches.draw(ax)
        ax.set_xlabel(ax.get_xlabel(), loc="left")  # it is wider than the branches

    names = short_names(tree.labels)
    tree_width, height = _size(names, 3.0, _PHONE_ROWS)
    map_width = float(np.clip(0.3 * effects.shape[1], 1.6, 11))
    wider, taller = _column_margins(schema, map_width / effects.shape[1])
    width = _size(names, 1.6 + map_width + wider, _PHONE_ROWS)[0]
    return [
        branches._replace(size=(max(tree_width, _PHONE_WIDTH), height), draw=draw),
        weights._replace(size=(max(width, _PHONE_WIDTH), height + taller)),
    ]


def _colour_names(texts: Iterable[Text], colours: list[str]) -> None:
    for text, colour in zip(texts, colours, strict=True):
        text.set(color=colour, fontweight="normal" if colour == INK else "bold")


def _places(tree: Dendrogram) -> tuple[np.ndarray, np.ndarray]:
    """Each node's height, and its row: midway between its outermost children's."""
    depth = depths(tree.edges)
    leaves = len(tree.labels)
    low = np.full(len(depth), np.inf)
    high = np.full(len(depth), -np.inf)
    low[:leaves] = high[:leaves] = spans(tree.edges)[0][:leaves]
    for node, parent in enumerate(tree.edges.parents):
        middle = (low[node] + high[node]) / 2
        low[parent] = min(low[parent], middle)
        high[parent] = max(high[parent], middle)
    return depth.max() - depth, (low + high) / 2


def _owners(tree: Dendrogram, groups: Groups) -> np.ndarray:
    """For each node, the number of the group that holds all its leaves, or -1.

    A split's groups own their leaves alone.
    """
    numbers = {task: number for number, group in enumerate(groups.titles) for task in group}
    owners = {leaf: numbers.get(task, -1) for leaf, task in enumerate(tree.labels)}
    if groups.split is not None:
        return np.append(list(owners.values()), np.full(len(tree.support), -1))
    for node, parent in enumerate(tree.edges.parents.tolist()):
        if owners.setdefault(parent, owners[node]) != owners[node]:
            owners[parent] = -1
    return np.array([owners[node] for node in range(len(owners))])


def _note(ax: Axes, text: str, place: tuple[float, float], **style: Any) -> None:
    """Above the edge that leads to a node."""
    box = {"facecolor": "white", "alpha": 0.7, "pad": 0.3, "linewidth": 0}
    style |= {"textcoords": "offset points", "ha": "right", "va": "bottom", "bbox": box}
    ax.annotate(text, place, xytext=(-2, 1.5), **style)


def _name_split(
    ax: Axes, groups: Groups, rows: np.ndarray, owners: np.ndarray, font: float
) -> None:
    """Write each group's title beside the middle one of its leaves, which have these `rows`."""
    for number, title in enumerate(groups.titles.values()):
        own = np.sort(rows[owners == number])
        style = {"fontsize": 0.85 * font, "fontweight": "bold", "color": GROUP_COLOURS[number]}
        _note(ax, title, (0, own[len(own) // 2]), **style)


def _draw_tree(ax: Axes, tree: Dendrogram, groups: Groups, font: float, row: float) -> list[str]:
    """Draw the tree, with `row` inches to a leaf, and return every node's colour."""
    parents = np.asarray(tree.edges.parents)
    leaves = len(tree.labels)
    x, y = _places(tree)
    start, stop = spans(tree.edges)
    reach = x.max() or 1.0
    owners = _owners(tree, groups)
    colours = [INK if k < 0 else GROUP_COLOURS[k % len(GROUP_COLOURS)] for k in owners]
    shown = np.argsort(start[:leaves])[thinned(leaves, _MOST_DRAWN)]
    drawn = np.append(np.sort(shown), np.arange(leaves, len(parents)))
    above = parents[drawn]
    elbows = np.array([(x[above], y[above]), (x[above], y[drawn]), (x[drawn], y[drawn])])
    lines: Any = elbows.transpose(2, 0, 1)
    ax.add_collection(
        LineCollection(lines, colors=[colours[n] for n in drawn], linewidths=font / 6.5)
    )
    ax.hlines(y[shown], x[shown], 0, colors=FAINT, linestyles=":", linewidths=0.7)
    visible = stop - start > max(2 * leaves / _MOST_LABELS, 0.2 / row)

    # A group need not be one clade. Each of its branches is shaded, and the largest is labelled.
    tops = np.flatnonzero((owners[:-1] >= 0) & (owners[parents] < 0))
    tops = tops[((stop - start)[tops] > leaves / _MOST_DRAWN) & (groups.split is None)]
    titles = dict(enumerate(groups.titles.values()))
    for node in sorted(tops, key=lambda node: start[node] - stop[node]):
        ends = (start[node] - 0.42, stop[node] - 0.58)
        edge = x[node] + 0.02 * reach
        ax.fill_betweenx(ends, 0, edge, color=colours[node], alpha=0.13, linewidth=0)
        title = titles.pop(owners[node], None)
        if title and visible[node]:
            style = {"fontsize": 0.85 * font, "fontweight": "bold", "color": colours[node]}
            _note(ax, title, (x[node], y[node]), **style)

    support = np.append(np.zeros(leaves), np.nan_to_num(tree.support, nan=0.0))
    has_room = x[parents] - x[:-1] > 0.07 * reach * font / 10
    supported = (support[:-1] >= 0.5) & has_room & visible[:-1] & (owners[:-1] < 0)
    for node in np.flatnonzero(supported):
        _note(ax, f"{support[node]:.0%}", (x[node], y[node]), fontsize=0.8 * font, color=INK)

    ax.set(xlim=(1.04 * reach, 0), yticks=[])
    ax.spines[["left", "top", "right"]].set_visible(False)
    key = ["Merge height: tasks that merge lower share more."]
    if groups.split is not None:
        key.append(f"Colours are the split on {quoted(short(groups.split))}, not branches.")
        _name_split(ax, groups, y[:leaves], owners[:leaves], font)
    elif any(title.endswith("%") for title in groups.titles.values()):
        key.append("A group's percentage is how often two of its tasks are alike.")
    elif not groups.titles and support.any():
        key.append("No group of tasks stands out.")
    if supported.any():
        key.append("A branch's percentage is the share of the trees that have it.")
    ax.set_xlabel("\n".join(key), fontsize=8.5, linespacing=1.4)
    return colours


def _tilt(cell: float) -> float:
    """Of the columns' names, in degrees, where a column is `cell` inches wide."""
    return 35 if cell > 0.3 else 90


def _column_margins(schema: Schema, cell: float) -> tuple[float, float]:
    """The width and the height that long names of columns add to a figure."""
    longest = max(map(inches_of, short_names(schema.weight_names)))
    angle = np.radians(_tilt(cell))
    return max(longest * np.cos(angle) - 1, 0), 2 * longest * np.sin(angle)


def _name_columns(ax: Axes, schema: Schema, cell: float) -> None:
    """At the foot and at the top, and on a tall map along the columns too."""
    names = short_names(schema.weight_names)
    shown = thinned(len(names), _MOST_COLUMNS)
    ax.tick_params(axis="x", labeltop=True)
    style: dict[str, Any] = {"rotation": _tilt(cell), "rotation_mode": "anchor"}
    label(ax.xaxis, shown, [names[j] for j in shown], fontsize=9 if cell > 0.2 else 7, **style)
    for tick in ax.xaxis.get_major_ticks():
        tick.label1.set(ha="right", va="center")
        tick.label2.set(ha="left", va="center")

    # A name runs up the edge of its column, and must leave most of each cell to be seen.
    if cell < 0.2:
        return
    stretches = round(ax.bbox.height / ax.figure.dpi / _REPEAT)
    style = {"rotation": 90, "ha": "left", "va": "center", "size": 7, "in_layout": False}
    style["bbox"] = {"facecolor": "white", "alpha": 0.8, "pad": 0.5, "linewidth": 0}
    for height in np.linspace(0, 1, stretches + 1)[1:-1]:
        for column, name in enumerate(names):
            ax.text(column - 0.5, height, name, transform=ax.get_xaxis_transform(), **style)


def _write_numbers(ax: Axes, values: np.ndarray, limit: float, font: float) -> None:
    """Every cell has the same decimals: enough for two or three digits of `limit`."""
    decimals = 0 if limit >= 100 else max(2, 1 - int(np.floor(np.log10(limit))))
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": 0.8 * font, "in_layout": False}
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.6 * limit else INK
        ax.text(column, row, f"{value:z,.{decimals}f}".replace("-", "−"), color=colour, **style)


def _draw_weights(ax: Axes, effects: np.ndarray, schema: Schema, font: float, cell: float) -> None:
    limit = float(np.quantile(np.abs(effects), 0.99)) or 1.0
    unit, unit_name = common_unit(limit)
    image = ax.imshow(
        effects, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    if cell > 0.55 and len(effects) <= _MOST_NUMBERED:
        _write_numbers(ax, effects / unit, limit / unit, font)

    _name_columns(ax, schema, cell)
    ax.tick_params(length=0, pad=5)
    ax.spines[:].set_visible(False)
    if effects.shape[1] <= _MOST_COLUMNS:
        ax.vlines(np.arange(effects.shape[1] - 1) + 0.5, *ax.get_ylim(), colors="white")

    bar = ax.figure.colorbar(
        image,
        ax=ax,
        shrink=min(1, 4.5 / ax.figure.bbox.height * ax.figure.dpi),
        aspect=28,
        pad=0.03,
        anchor=(0, 1),
        format=FuncFormatter(lambda value, _: written_out(value / unit)),
    )
    outcome = schema.target.family.link.unit
    key = f"Change in {outcome}\nfor one sd, or 0 to 1, of a feature"
    bar.set_label(f"{key},\nin {unit_name}" if unit_name else key, fontsize=9)
    bar.outline.set_visible(False)  # type: ignore[operator]
