"""The report's plots. Each draws on `ax`, or else on a new pyplot figure, and returns the axes."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes

from taskgrove import _report
from taskgrove._core import InputError
from taskgrove._estimates import checked_probability
from taskgrove._evaluation import Comparison, LossScale, Scores, loss_for, score_table
from taskgrove._fit import Fit, record_of, training_of
from taskgrove._judging import Sensitivity, prior_check_of
from taskgrove._questions import Inquiry, Question, line_of
from taskgrove._state import Record, needs_rows
from taskgrove.datasets._tables import Table
from taskgrove.datasets._tasks import Tasks, table_of

__all__ = [
    "alike",
    "calibration",
    "caterpillar",
    "comparison",
    "convergence",
    "curve",
    "data",
    "differences",
    "effects",
    "gains",
    "heat_map",
    "levels",
    "likelihood",
    "means",
    "prior_predictive",
    "quantiles",
    "residuals",
    "sensitivity",
    "shrinkage",
    "similarity",
    "slopes",
    "survival",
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


def _record(fit: Fit) -> Record:
    return record_of(_checked(fit, Fit))


def _training(fit: Fit, data: Tasks | None) -> Table:
    found = training_of(_checked(fit, Fit), data)
    if found is None:
        raise needs_rows("This plot")
    return found


def _scored(fit: Fit, data: Tasks | None) -> tuple[np.ndarray, Scores, str, np.ndarray]:
    given = _training(fit, None) if data is None else table_of(_checked(data, Tasks))
    table = given.in_memory("This plot", "Pass held-out rows as data=. ")
    scores = score_table(_record(fit), table, loss_for(table.schema, None), LossScale())
    rows = table.rows.only_labelled()
    title = "the training rows" if table is training_of(fit) else f"{len(rows):,} rows"
    return rows.y, scores, title, np.array(table.schema.tasks)[rows.task]


def data(data: Tasks, *, ax: Axes | None = None) -> Axes:
    """The target in each task.

    Args:
        data: The rows, which must be in memory.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.targets_picture(table_of(_checked(data, Tasks)).in_memory("This plot")).on(ax)


def comparison(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each model's held-out loss above the best one's.

    Args:
        comparison: What `taskgrove.compare` returned.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.losses_picture(_checked(comparison, Comparison)).on(ax)


def gains(comparison: Comparison, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each task's gain or loss against a fit that leaves its own weights unpooled.

    Args:
        comparison: What `taskgrove.compare` returned.
        model: The label of a model in the comparison. The default is the best one that shares
            anything.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.gains_picture(_checked(comparison, Comparison), model).on(ax)


def tree(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The tree, with support. A star, for a model without one.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.tree_picture(_record(fit)).on(ax)


def heat_map(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """All the weights on one scale, with the tasks in the tree's order.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.heat_map_picture(_record(fit)).on(ax)


def similarity(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """`fit.similarity`, with like tasks together.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.similarity_picture(_record(fit)).on(ax)


def alike(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """`fit.alike`, with like tasks together.

    Args:
        fit: What `taskgrove.fit` returned.
        ax: Where to draw. The default is a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.alike_picture(_record(fit)).on(ax)


def weights(
    fit: Fit, feature: str = "intercept", *, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """One weight in each task, with its interval.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        feature: The weight's name, which is a column of `fit.weights`.
        prob: The probability that each interval holds.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    record = _record(fit)
    return _report.weights_picture(
        record,
        _report.weight_named(record, feature),
        as_terms=False,
        prob=checked_probability(prob),
    ).on(ax)


def effects(fit: Fit, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
    """A forest plot of `fit.effects`, on one scale, with the range of the tasks behind each.

    Each effect is for the step that its label names, which is about one sd. That of a level, or
    of a column of 0 and 1, is whole.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        prob: The probability that each interval holds.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.effects_picture(_record(fit), checked_probability(prob)).on(ax)


def means(
    fit: Fit,
    column: Any,
    by: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    over: str = "rows",
    scale: str = "response",
    prob: float = 0.9,
    data: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """`fit.means(column)`, with a colour for each value of `by`. Numbers get a curve and a band.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        column: One of the table's own, before any transform.
        by: Another column, or a list of them.
        at: As for `Fit.means`.
        over: Likewise.
        scale: Likewise.
        prob: The probability that each interval holds.
        data: The training rows again, which a loaded fit needs for `over="rows"`.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    inquiry = Inquiry(_record(fit), training_of(fit, data))
    return _report.means_picture(inquiry, column, Question(by, at, over, scale, prob)).on(ax)


def differences(
    fit: Fit,
    column: Any,
    by: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    over: str = "rows",
    scale: str = "response",
    prob: float = 0.9,
    adjust: bool = True,
    data: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """`fit.differences(column)`: in rows, or along any column of numbers in `by`.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        column: One of the table's own, before any transform.
        by: Another column, or a list of them.
        at: As for `Fit.means`.
        over: Likewise.
        scale: Likewise.
        prob: The probability that each interval holds.
        adjust: Whether the intervals allow for the number of pairs.
        data: The training rows again, which a loaded fit needs for `over="rows"`.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    inquiry = Inquiry(_record(fit), training_of(fit, data))
    return _report.differences_picture(
        inquiry, column, Question(by, at, over, scale, prob), adjust
    ).on(ax)


def slopes(
    fit: Fit,
    column: Any,
    by: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    over: str = "rows",
    scale: str = "response",
    prob: float = 0.9,
    data: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """`fit.slopes(column)`: in rows, or along any column of numbers in `by`.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        column: One of the table's own, before any transform.
        by: Another column, or a list of them.
        at: As for `Fit.means`.
        over: Likewise.
        scale: Likewise.
        prob: The probability that each interval holds.
        data: The training rows again, which a loaded fit needs for `over="rows"`.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    inquiry = Inquiry(_record(fit), training_of(fit, data))
    return _report.slopes_picture(inquiry, column, Question(by, at, over, scale, prob)).on(ax)


def caterpillar(
    fit: Fit, term: str = "intercept", *, at: Any = None, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """`fit.task_effects(term)`, in order, about the overall effect.

    If the term is in `fit.splits`, each group has a colour, and a line at its mean.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        term: A row of `fit.effects` that varies by task.
        at: For the intercept: "average", or a dict of columns' values, as in `task_effects`.
        prob: The probability that each interval holds.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    table = _checked(fit, Fit).task_effects(term, at=at, prob=prob)
    name = str(term) if at is None else "Level"
    return _report.caterpillar_picture(_record(fit), str(term), name, table, prob).on(ax)


def curve(fit: Fit, feature: str, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
    """`fit.curve(feature)`, with its band; or for a surface, its contours.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        feature: As for `Fit.curve`.
        prob: The probability that each interval holds.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    record, name = _record(fit), str(feature)
    line = line_of(Inquiry(record, training_of(fit)), name, checked_probability(prob))
    if line is not None:
        return _report.line_picture(record, name, line, prob).on(ax)
    return _report.curve_picture(record, name, prob=prob).on(ax)


def levels(
    fit: Fit, column: str, *, term: str | None = None, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """`fit.levels(column)`, with intervals.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        column: One of the table's `groupings`.
        term: Which of the terms that vary by it. The default is the first.
        prob: The probability that each interval holds.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.levels_picture(
        _record(fit), str(column), None, checked_probability(prob), term
    ).on(ax)


def shrinkage(
    fit: Fit,
    features: Sequence[str] | None = None,
    *,
    data: Tasks | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How sharing moved each task's weights from a fit that leaves them unpooled.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        features: The weights to show. The default is up to six: the intercept, and the features of
            the largest effects.
        data: The training rows, which a loaded fit needs.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    record = _record(fit)
    rows = _training(fit, data)
    chosen = [features] if isinstance(features, str) else features
    names = [_report.weight_named(record, f) for f in chosen or _report.leading_weights(record, 6)]
    return _report.shrinkage_picture(record, rows, names, as_terms=not chosen).on(ax)


def calibration(fit: Fit, data: Tasks | None = None, *, ax: Axes | None = None) -> Axes:
    """Predicted probabilities, or intervals, against what happened.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        data: Held-out rows. The default is the training rows, which flatter the fit.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.calibration_picture(_record(fit), *_scored(fit, data)[:3]).on(ax)


def residuals(fit: Fit, data: Tasks | None = None, *, ax: Axes | None = None) -> Axes:
    """Errors against predictions.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        data: Held-out rows. The default is the training rows, which flatter the fit.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.residuals_picture(_record(fit), *_scored(fit, data)).on(ax)


def likelihood(fit: Fit, data: Tasks | None = None, *, ax: Axes | None = None) -> Axes:
    """Whether the likelihood suits the training rows.

    For counts, successes and ratings it is a rootogram. For a continuous target, it sets the
    residuals against the likelihood's quantiles.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        data: The training rows again, for a loaded fit.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.likelihood_picture(_record(fit), _training(fit, data).in_memory("This plot")).on(
        ax
    )


def quantiles(fit: Fit, data: Tasks | None = None, *, ax: Axes | None = None) -> Axes:
    """The residuals that `Fit.check_residuals` tests, against the rank of their predictions.

    If the model is right, the three red lines follow the grey ones, whatever the likelihood.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        data: The training rows again, for a loaded fit.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.quantiles_picture(_record(fit), _training(fit, data)).on(ax)


def survival(
    fit: Fit,
    by: str | None = None,
    *,
    prob: float = 0.9,
    data: Tasks | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Survival curves of a continuous target, beside Kaplan and Meier's estimates.

    Each curve is the chance that the true value is above each time, averaged over training rows.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        by: A column, each of whose levels gets a curve. Many numbers are cut into thirds.
        prob: The probability of the bands.
        data: The training rows again, for a loaded fit.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    rows = _training(fit, data).in_memory("This plot")
    return _report.survival_picture(_record(fit), rows, by, checked_probability(prob)).on(ax)


def prior_predictive(fit: Fit, *, data: Tasks | None = None, ax: Axes | None = None) -> Axes:
    """Targets drawn from the priors, beside the real ones. For a binary target, probabilities.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        data: The training rows, which a loaded fit needs.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.prior_predictive_picture(
        _record(fit), _training(fit, data).in_memory("This plot")
    ).on(ax)


def convergence(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The objective round by round, or each chain's log density.

    Args:
        fit: What `taskgrove.fit` or `taskgrove.load` returned.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.convergence_picture(_record(fit)).on(ax)


def sensitivity(sensitivity: Sensitivity, *, ax: Axes | None = None) -> Axes:
    """How far each weight moves under each set of priors.

    Args:
        sensitivity: What `taskgrove.sensitivity` returned.
        ax: The axes to draw on. The default is those of a new pyplot figure.

    Returns:
        The axes.
    """
    return _report.sensitivity_picture(prior_check_of(_checked(sensitivity, Sensitivity))).on(ax)
