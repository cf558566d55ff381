"""The report's plots. Each draws on `ax`, or else on a new pyplot figure, and returns the axes."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes

from taskgrove._core.errors import InputError
from taskgrove._evaluation.comparison import Comparison
from taskgrove._evaluation.prior_sensitivity import Sensitivity
from taskgrove._evaluation.scoring import Scores, loss_for, score_table
from taskgrove._fit.result import Fit
from taskgrove._report import pictures as _pictures
from taskgrove._state.training import needs_rows
from taskgrove.datasets import Tasks
from taskgrove.datasets._dask.table import require_memory

__all__ = [
    "calibration",
    "comparison",
    "convergence",
    "data",
    "gains",
    "heat_map",
    "prior_predictive",
    "residuals",
    "sensitivity",
    "shrinkage",
    "similarity",
    "tree",
    "weights",
]

_T = TypeVar("_T")
_SOURCES = {
    Fit: "fit",
    Comparison: "compare",
    Sensitivity: "sensitivity",
    Tasks: "Tasks.from_frame",
}


def _checked(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise InputError(
            f"This plot takes what taskgrove.{_SOURCES[kind]} returns, not {type(value).__name__}."
        )
    return value


def _training(fit: Fit, data: Tasks | None) -> Tasks:
    if (found := _checked(fit, Fit)._training(data)) is None:
        raise needs_rows("This plot")
    return found


def _scored(fit: Fit, data: Tasks | None) -> tuple[np.ndarray, Scores, str]:
    rows = _training(fit, None) if data is None else _checked(data, Tasks)
    require_memory(rows, "This plot", "Pass held-out rows as data=. ")
    scores = score_table(_checked(fit, Fit), rows, loss_for(rows, None), 1.0)
    y = rows.y[rows._labelled]
    return y, scores, "the training rows" if rows is fit._data else f"{len(y):,} rows"


def data(data: Tasks, *, ax: Axes | None = None) -> Axes:
    """The target in each task."""
    return _pictures.targets(_checked(data, Tasks)).on(ax)


def comparison(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each model's held-out loss above the best one's."""
    return _pictures.losses(_checked(comparison, Comparison)).on(ax)


def gains(comparison: Comparison, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each task's gain or loss against fitting it alone, by default under the best other model."""
    return _pictures.gains(_checked(comparison, Comparison), model).on(ax)


def tree(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The tree, with support. A star, for a model without one."""
    return _pictures.tree(_checked(fit, Fit)).on(ax)


def heat_map(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """All the weights on one scale, with the tasks in the tree's order."""
    return _pictures.heat_map(_checked(fit, Fit)).on(ax)


def similarity(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """`fit.similarity`, with like tasks together."""
    return _pictures.similarity(_checked(fit, Fit)).on(ax)


def weights(fit: Fit, feature: str = "intercept", *, ax: Axes | None = None) -> Axes:
    """One weight in each task, with its 90% interval: the mean ± 1.645 sds."""
    return _pictures.weights(fit, _pictures.weight_named(_checked(fit, Fit), feature)).on(ax)


def shrinkage(
    fit: Fit,
    features: Sequence[str] | None = None,
    *,
    data: Tasks | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How sharing moved each task's weights from a fit to its own rows under a vague prior, by
    default for the six leading weights. A loaded fit needs its training rows, as `data`."""
    rows = _training(fit, data)
    chosen = [features] if isinstance(features, str) else features
    names = [_pictures.weight_named(fit, f) for f in chosen or _pictures.leading_weights(fit, 6)]
    return _pictures.shrinkage(fit, rows, names).on(ax)


def calibration(fit: Fit, data: Tasks | None = None, *, ax: Axes | None = None) -> Axes:
    """Predicted probabilities, or intervals, against what happened in `data`. Give held-out rows:
    the default is the training rows, which flatter the fit."""
    return _pictures.calibration(fit, *_scored(fit, data)).on(ax)


def residuals(fit: Fit, data: Tasks | None = None, *, ax: Axes | None = None) -> Axes:
    """Errors against predictions, on the same rows as `calibration`."""
    return _pictures.residuals(fit, *_scored(fit, data)).on(ax)


def prior_predictive(fit: Fit, *, data: Tasks | None = None, ax: Axes | None = None) -> Axes:
    """Targets drawn from the priors, beside the real ones."""
    return _pictures.prior_predictive(fit, _training(fit, data)).on(ax)


def convergence(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The objective round by round, or each chain's log density."""
    return _pictures.convergence(_checked(fit, Fit)).on(ax)


def sensitivity(sensitivity: Sensitivity, *, ax: Axes | None = None) -> Axes:
    """How far each weight moves under each set of priors."""
    return _pictures.sensitivity(_checked(sensitivity, Sensitivity)).on(ax)
