"""From a fit to what its plots show."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from scipy.special import expit

from taskgrove._core.errors import InputError, collected_warnings, quoted, suggestion
from taskgrove._evaluation.comparison import Comparison
from taskgrove._evaluation.conclusions import shifts
from taskgrove._evaluation.prior_sensitivity import Sensitivity
from taskgrove._evaluation.scoring import Scores
from taskgrove._fit.prior_draws import prior_sample
from taskgrove._fit.result import Fit
from taskgrove._fitting import fit as fit_model
from taskgrove._state.training import training_problem
from taskgrove.datasets import Tasks
from taskgrove.datasets._dask.table import require_memory
from taskgrove.datasets._tables.folds import part
from taskgrove.inference._base.joints import Chains
from taskgrove.inference._predict import replicates as _replicates
from taskgrove.models import Independent
from taskgrove.models._zoo.names import zoo_name
from taskgrove.reporting._plots import by_task as _task_plots
from taskgrove.reporting._plots import checks as _check_plots
from taskgrove.reporting._plots import sharing as _sharing_plots
from taskgrove.reporting._plots import trees as _tree_plot
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import thinned
from taskgrove.reporting._plots.text import short_names

_PRIOR_DRAWS, _PRIOR_ROWS = 40, 2000
_VAGUE = 2.5  # a weight's prior sd, in standardised units


def weight_named(fit: Fit, name: object) -> str:
    if str(name) not in (names := fit._schema.weight_names):
        raise InputError(f"There is no weight {quoted(name)}. {suggestion(str(name), names)}")
    return str(name)


def leading_weights(fit: Fit, most: int) -> list[str]:
    """The intercept, and then the features of the largest effects."""
    sizes = np.square(fit._effects[:, 1:]).mean(0)
    return [fit._schema.weight_names[j] for j in [0, *1 + np.argsort(-sizes)][:most]]


def targets(data: Tasks) -> Picture:
    require_memory(data, "This plot")
    labelled = part(data, np.flatnonzero(data._labelled))
    return _task_plots.targets(labelled.y, labelled._task, labelled._schema)


def losses(comparison: Comparison) -> Picture:
    margins = [comparison._margins[label] for label in comparison.index]
    return _sharing_plots.losses(comparison, margins, comparison._loss_title)


def gains(comparison: Comparison, model: str | None) -> Picture:
    if model is None:
        model = comparison.index[0] if comparison._sharer is None else comparison._sharer
    if model not in comparison.index:
        hint = suggestion(str(model), comparison.index)
        raise InputError(f"The comparison has no model {quoted(model)}. {hint}")
    return _task_plots.gains(comparison.per_task.loc[model], model)


def tree(fit: Fit, **limits: int) -> Picture:
    return _tree_plot.tree_alone(fit._drawn_tree, fit._schema, **limits)


def heat_map(fit: Fit) -> Picture:
    return _tree_plot.heat_map(fit._drawn_tree, fit._effects, fit._schema)


def similarity(fit: Fit) -> Picture:
    matrix = fit.similarity
    if fit._posterior.assignments is None or len(matrix) < 2:
        order = fit._drawn_tree._leaf_order()
        meaning = "Prior correlation, averaged over the trees"
    else:
        order = leaves_list(linkage(squareform(1 - matrix.to_numpy(), checks=False), "average"))
        meaning = "How often two tasks share a cluster"
    return _sharing_plots.similarity(matrix.iloc[order, order], meaning)


def weights(fit: Fit, name: str, pinned: Fit | None = None) -> Picture:
    other = None
    if pinned is not None and pinned._schema.tasks == fit._schema.tasks:
        other = pinned.weights[name], pinned.weights_sd[name]
    names = fit._schema.weight_names
    label = short_names(names)[names.index(name)]
    return _task_plots.weights(label, fit.weights[name], fit.weights_sd[name], other)


def shrinkage(fit: Fit, data: Tasks, names: Sequence[str]) -> Picture:
    # With learned penalties the separate fits would be shrunk too, towards zero.
    with collected_warnings():
        alone = fit_model(data, Independent(scale=_VAGUE, spread=0), progress=False)
    before = alone.weights.loc[np.array(alone._record.row_counts) > 0, list(names)]
    return _sharing_plots.shrinkage(before, fit.weights.loc[before.index, list(names)])


def calibration(fit: Fit, y: np.ndarray, scores: Scores, rows: str) -> Picture:
    if fit.likelihood == "logistic":
        return _check_plots.reliability(y, scores.prediction, rows)
    return _check_plots.coverage(scores.quantile, rows)


def residuals(fit: Fit, y: np.ndarray, scores: Scores, rows: str) -> Picture:
    return _check_plots.residuals(y, scores.prediction, fit._schema.target, rows)


def prior_predictive(fit: Fit, data: Tasks) -> Picture:
    require_memory(data, "This plot")
    problem = training_problem(fit._record, data)
    # The same random numbers for any priors, so that a change shows as a change.
    rng = np.random.default_rng([fit._record.seed, 1])
    if zoo_name(fit.model):
        rows = thinned(len(problem.y), _PRIOR_ROWS)
        problem = problem._replace(X=problem.X[rows], task=problem.task[rows], y=problem.y[rows])
    if (draws := prior_sample(fit._record, problem, _PRIOR_DRAWS, rng, rough=True)) is None:
        raise InputError("The priors of this fit cannot be drawn from.")
    if fit.likelihood == "logistic":
        values = expit(_replicates.linear_predictors(draws, problem))
    else:
        values = fit._in_target_units(_replicates.replicate(fit.model, draws, problem, rng))
    return _check_plots.prior_predictive(data.y[data._labelled], values, fit._schema.target)


def convergence(fit: Fit) -> Picture:
    if isinstance(joint := fit._posterior.joint, Chains):
        return _check_plots.trace(joint.stats["lp"], "Log density", "Draw. A line for each chain.")
    found = fit.diagnostics
    if found.method == "em":
        return _check_plots.trace(found.objective[None], "Log evidence + log prior", "Round")
    return _check_plots.trace(found.objective[None], "Held-out log likelihood", "Iteration")


def sensitivity(found: Sensitivity) -> Picture:
    return _check_plots.shifts({k: shifts(found._fit, other) for k, other in found.fits.items()})
