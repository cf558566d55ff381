"""EM beside MCMC: the weights' means and sds, and the tree."""

from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from taskgrove.reporting._plots.style import BAD, BAND, FAINT, INK, label, settings, thinned
from taskgrove.reporting._plots.text import inches_of, short_names

_CLADE = "#7b4fb5"
_MOST_LABELS = 14


class Agreement(NamedTuple):
    title: str
    name: str  # of the routine that is checked
    table: pd.DataFrame
    z_bound: float
    r_bounds: tuple[float, float]
    clades: pd.DataFrame | None
    similarities: tuple[np.ndarray, np.ndarray] | None  # EM's and MCMC's


def _by_feature(axes: Axes, values: pd.Series, band: tuple[float, float], ideal: float) -> None:
    """A row for each feature, and a dot for each task."""
    places, features = pd.factorize(values.index.get_level_values("feature"))
    tasks = np.arange(len(values)) // len(features)
    heights = places + 0.6 * ((tasks + 0.5) / (tasks.max() + 1) - 0.5)
    axes.axvspan(*band, color=BAND, linewidth=0)
    axes.axvline(ideal, color=FAINT, linewidth=1)
    axes.scatter(values, heights, s=16, c=np.where(values.between(*band), INK, BAD), linewidths=0)
    shown = thinned(len(features), _MOST_LABELS)
    names = short_names(features)
    label(axes.yaxis, shown, [names[place] for place in shown])
    axes.set_ylim(len(features) - 0.5, -0.5)


def _structure(axes: Axes, found: Agreement) -> None:
    assert found.similarities is not None
    em, mcmc = (matrix[np.triu_indices(len(matrix), 1)] for matrix in found.similarities)
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1, zorder=0)
    axes.scatter(mcmc, em, s=16, color=INK, linewidths=0, label="a pair's similarity")
    if found.clades is not None:
        look: dict[str, Any] = {"marker": "D", "facecolors": "none", "edgecolors": _CLADE, "s": 30}
        axes.scatter(found.clades["mcmc"], found.clades["em"], label="a clade's support", **look)
    axes.set(xlabel="MCMC", ylabel=found.name, xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
    axes.set_title("Clusters" if found.clades is None else "Tree", loc="left")
    axes.legend(frameon=False, fontsize=9, handletextpad=0.1)


def plot_validation(found: Agreement) -> Figure:
    count = 2 if found.similarities is None else 3
    margin = max(map(inches_of, short_names(found.table.index.unique("feature"))))
    with mpl.rc_context(settings()):
        figure = Figure((4.0 * count + margin, 4.4), layout="constrained")
        means, sds, *rest = figure.subplots(1, count)
        _by_feature(means, found.table["z"], (-found.z_bound, found.z_bound), 0)
        means.set_title("Means: a dot for each task", loc="left")
        means.set_xlabel(f"{found.name} less MCMC, in MCMC's sds")
        _by_feature(sds, found.table["r"], found.r_bounds, 1)
        sds.set_title("Intervals: the band is the bound", loc="left")
        sds.set_xlabel(f"{found.name}'s sd over MCMC's")
        sds.set_yticks([])
        for axes in rest:
            _structure(axes, found)
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        figure.suptitle(found.title, x=0.01, ha="left", fontweight="bold")
    return figure
