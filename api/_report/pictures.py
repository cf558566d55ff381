"""From a fit to what its plots show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from scipy.special import ndtri

from taskgrove._answers import (
    curve_table,
    leading_terms,
    marked_groups,
    smooths_named,
    split_term_by_task,
)
from taskgrove._core import InputError, collected_warnings, quoted, suggestion
from taskgrove._estimates import (
    Contrasts,
    Meanings,
    alike_table,
    effect_table,
    levels_by_term,
    similarity_table,
    stepped_weights,
    steps_of,
    terms_by_task,
    weight_means,
    weight_sds,
)
from taskgrove._evaluation import Comparison, PriorCheck, Scores, notes_of, residuals_of
from taskgrove._run import fit_record, prior_sample
from taskgrove._state import Record, Split, training_design
from taskgrove.datasets._families import Forecast
from taskgrove.datasets._tables import LocalTable, Table
from taskgrove.datasets._terms import LEVEL_INTERCEPT, CurveBy, Pair, Surface, TaskCurve
from taskgrove.inference._base import EM
from taskgrove.inference._predict import linear_predictors, replicate
from taskgrove.models._zoo import Independent, is_built_in
from taskgrove.reporting import _plots
from taskgrove.reporting._plots import Picture, short, short_names, thinned

_MOST_EFFECTS = 30  # in the forest
_PRIOR_DRAWS = 40
_PRIOR_ROWS = 2000
_CHECKED_DRAWS, _CHECKED_ROWS = 200, 20_000
_VAGUE = 2.5  # a weight's prior sd, in standardised units


def weight_named(record: Record, name: object) -> str:
    if str(name) not in (names := record.schema.weight_names):
        raise InputError(f"There is no weight {quoted(name)}. {suggestion(str(name), names)}")
    return str(name)


def leading_weights(record: Record, most: int) -> list[str]:
    """Name the intercept, and then the largest of the terms that vary by task."""
    terms = Contrasts.by_task(record)
    sizes = np.square(terms.values(record.mean_weights) * terms.steps).mean(0)
    order = [j for j in np.lexsort((-sizes, terms.are_slopes)) if terms.varies[j]]
    return [terms.names[place] for place in order[:most]]


def effects_picture(record: Record, prob: float = 0.9) -> Picture:
    effects = effect_table(record, prob)
    if not Contrasts.of(record).are_slopes.any():
        raise InputError("This fit has no features, so there are no effects to draw.")
    table = effects[["mean", "lower", "upper", "between"]].assign(step=steps_of(record))
    table = table.loc[leading_terms(record, effects, _MOST_EFFECTS).index]
    meanings = Meanings(record.schema)
    table["is_overall"] = [meanings.of(term).is_overall for term in table.index]
    return _plots.forest(table, _outcome(record), prob)


def caterpillar_picture(
    record: Record, term: str, name: str, table: pd.DataFrame, prob: float
) -> Picture:
    """Draw a term's table of `Fit.task_effects` under this name, with any split on that term."""
    if record.scaling.by_outcome:
        raise InputError("Several targets' effects are in different units. Use plots.heat_map.")
    for split in record.splits:
        if split.term.name == term:
            return _plots.split(name, table, split.groups, split.term.where, prob)
    return _plots.caterpillar(name, table, table["mean"].mean(), prob)


def split_picture(
    record: Record, split: Split, pinned: Record | None = None, prob: float = 0.9
) -> Picture:
    """Draw a split's term in each task. A `pinned` fit is not drawn, since it splits alike."""
    table = split_term_by_task(record, split, prob)
    where = split.term.where
    if record.scaling.by_outcome:
        where = f"{where} in {record.unit}".lstrip()
    return _plots.split(split.term.name, table, split.groups, where, prob)


def _outcome(record: Record) -> str:
    if record.scaling.by_outcome:
        return "each target, in its sds"
    (name,) = short_names([record.schema.target.name])
    likelihood = record.likelihood
    if record.schema.target.categories is not None:
        return f"the {short(str(record.unit), 2)}"
    return name if likelihood.has_identity_link else f"the {likelihood.link.unit} of {name}"


def targets_picture(table: LocalTable) -> Picture:
    labelled = table.part(np.flatnonzero(table.rows.labelled))
    rows, schema = labelled.rows, labelled.schema
    if schema.target.outcomes and schema.target.is_continuous:
        in_sds = replace(schema.target, name="Sds from the mean")
        return _plots.targets(labelled.design().y, rows.task, replace(schema, target=in_sds))
    return _plots.targets(rows.y, rows.task, schema)


def losses_picture(comparison: Comparison) -> Picture:
    margins = [notes_of(comparison).margins[label] for label in comparison.index]
    return _plots.losses(comparison, margins, notes_of(comparison).loss_title)


def gains_picture(comparison: Comparison, model: str | None) -> Picture:
    if model is None:
        sharer = notes_of(comparison).sharer
        model = str(comparison.index[0]) if sharer is None else sharer
    if model not in comparison.index:
        hint = suggestion(str(model), comparison.index)
        raise InputError(f"The comparison has no model {quoted(model)}. {hint}")
    return _plots.gains(comparison.per_task.loc[model], model)


def _marked(record: Record) -> _plots.Groups:
    split = record.split_of_groups
    return _plots.Groups(marked_groups(record), None if split is None else split.term.name)


def tree_picture(record: Record, **limits: int) -> Picture:
    return _plots.tree_alone(record.dendrogram, _marked(record), record.schema, **limits)


def tree_figure(record: Record) -> Figure:
    """Draw the tree beside a heat map of the weights."""
    groups = _marked(record)
    return _plots.plot_tree(record.dendrogram, groups, stepped_weights(record), record.schema)


def heat_map_picture(record: Record) -> Picture:
    return _plots.heat_map(record.dendrogram, stepped_weights(record), record.schema)


def phone_pictures(record: Record) -> list[Picture]:
    groups = _marked(record)
    return _plots.for_a_phone(record.dendrogram, groups, stepped_weights(record), record.schema)


def similarity_picture(record: Record) -> Picture:
    if record.posterior.assignments is not None:
        return alike_picture(record)
    order = record.dendrogram.leaf_order()
    meaning = "Prior correlation, averaged over the trees"
    return _plots.similarity(similarity_table(record).iloc[order, order], meaning)


def alike_picture(record: Record) -> Picture:
    matrix = alike_table(record)
    if record.posterior.assignments is None or len(matrix) < 2:
        order = record.dendrogram.leaf_order()
        meaning = "How often two tasks are alike"
    else:
        order = leaves_list(linkage(squareform(1 - matrix.to_numpy(), checks=False), "average"))
        meaning = "How often two tasks share a cluster"
    return _plots.similarity(matrix.iloc[order, order], meaning)


def _by_task(record: Record, as_terms: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the weights' means and sds, with several targets' in sds of each to share an axis."""
    means, sds = terms_by_task(record) if as_terms else (weight_means(record), weight_sds(record))
    centres, units = record.scaling.outcome_scales(record.schema.tasks)
    if record.scaling.by_outcome:
        means = means.assign(intercept=means["intercept"] - centres)
    return means.div(units, axis=0), sds.div(units, axis=0)


def weights_picture(
    record: Record,
    name: str,
    pinned: Record | None = None,
    *,
    as_terms: bool = True,
    prob: float = 0.9,
) -> Picture:
    """Draw one weight in each task. With `as_terms`, a level is set against the first."""
    means, sds = _by_task(record, as_terms)
    other = None
    if pinned is not None and pinned.schema.tasks == record.schema.tasks:
        their_means, their_sds = _by_task(pinned, as_terms)
        other = their_means[name], their_sds[name]
    label = short_names(means.columns)[means.columns.get_loc(name)]
    if as_terms:
        label += short(Meanings(record.schema).heading(name).removeprefix(name))
    label += ", in sds of each target" * bool(record.scaling.by_outcome)
    return _plots.weights(f"Weight of {label}", means[name], sds[name], other, prob)


def levels_picture(
    record: Record,
    name: str,
    pinned: Record | None = None,
    prob: float = 0.9,
    term: str | None = None,
) -> Picture:
    """Show one term in each level of a grouping. The default is its first."""
    tables = levels_by_term(record, name)
    term = next(iter(tables)) if term is None else term
    if term not in tables:
        raise InputError(
            f"No term {quoted(term)} varies by {quoted(name)}. {suggestion(term, tables)}"
        )
    table = tables[term]
    theirs = None if pinned is None else levels_by_term(pinned, name).get(term)
    other = None
    if theirs is not None and table.index.equals(theirs.index):
        other = theirs["mean"], theirs["sd"]
    title = f"Effects of {short_names([name])[0]}"
    if term != LEVEL_INTERCEPT:
        title = f"Slopes of {short_names([term])[0]} by {short_names([name])[0]}"
    return _plots.weights(title, table["mean"], table["sd"], other, prob)


def curve_picture(
    record: Record, name: str, pinned: Record | None = None, prob: float = 0.9
) -> Picture:
    """Draw a curve, the curves of a factor's levels, or a surface. Only the first is pinned."""
    term, *_ = smooths_named(record, name)
    table = curve_table(record, name, prob)
    outcome = _outcome(record)
    if isinstance(term, Pair):
        return _plots.curves_by_level(term.sides[0], term.sides[1], table, outcome, prob)
    if isinstance(term, TaskCurve):
        return _plots.curves_by_level(term.along, record.schema.task_column, table, outcome, prob)
    if isinstance(term, Surface):
        return _plots.surface(term.sides, table, outcome)
    if isinstance(term, CurveBy) and "level" in table:
        return _plots.curves_by_level(term.along, term.by, table, outcome, prob)
    title = term.name
    if isinstance(term, CurveBy) and term.level is None:
        title, outcome = term.along, f"the effect of one more {short_names([term.by])[0]}"
    return _plots.curve(title, table, outcome, pinned and curve_table(pinned, name, prob), prob)


def line_picture(record: Record, feature: str, table: pd.DataFrame, prob: float) -> Picture:
    """Draw the line of a feature that needs no curve."""
    return _plots.curve(feature, table, _outcome(record), None, prob)


def shrinkage_picture(
    record: Record, table: Table, names: Sequence[str], *, as_terms: bool = True
) -> Picture:
    # With learned penalties the separate fits would be shrunk too, towards zero.
    with collected_warnings():
        alone = fit_record(table, Independent(scale=_VAGUE, spread=0), EM(), 0, progress=False)
    before = _by_task(alone, as_terms)[0].loc[np.array(alone.row_counts) > 0, list(names)]
    return _plots.shrinkage(before, _by_task(record, as_terms)[0].loc[before.index, list(names)])


def calibration_picture(record: Record, y: np.ndarray, scores: Scores, rows: str) -> Picture:
    if record.schema.target.is_binary:
        return _plots.reliability(y, scores.prediction, rows)
    return _plots.coverage(scores.quantile, rows)


def residuals_picture(
    record: Record, y: np.ndarray, scores: Scores, rows: str, tasks: Any
) -> Picture:
    """Draw errors against predictions. The rows' `tasks` put several targets in sds of each."""
    target = record.schema.target
    if target.is_censored:
        raise InputError("A censored row has no error. Use plots.survival, or plots.likelihood.")
    if target.categories is not None:
        raise InputError("Classes have no residuals to draw. Use plots.calibration.")
    centres, units = record.scaling.outcome_scales(tasks)
    if record.scaling.by_outcome:
        target = replace(target, name="sds from the mean")
    return _plots.residuals(
        (y - centres) / units, (scores.prediction - centres) / units, target, rows
    )


def likelihood_picture(record: Record, table: LocalTable) -> Picture:
    """Draw a rootogram for whole numbers, or else a quantile plot of the residuals."""
    record, target = record.whole, record.schema.target
    design = training_design(record, table)
    design = design.take(thinned(len(design), _CHECKED_ROWS))
    if target.is_binary or not is_built_in(record.model):
        cause = "a binary target" if target.is_binary else "a model of your own"
        raise InputError(f"This check is not for {cause}. Use plots.calibration.")
    if design.parts and not target.family.is_discrete:
        z = np.sort(residuals_of(record, table).z)
        return _plots.tails(z, ndtri((np.arange(len(z)) + 0.5) / len(z)))
    if not target.family.is_discrete:
        family = record.likelihood
        f = record.posterior.predictor(design).mean
        noise = record.posterior.mean_noise[design.task]
        levels = (np.arange(len(design)) + 0.5) / len(design)
        if family.has_noise and not family.is_censored:
            residuals = (design.y - f) / (
                noise if design.se is None else np.hypot(noise, design.se)
            )
            return _plots.tails(np.sort(residuals), family.residual_quantiles(levels))
        facts = {name: values[:, None] for name, values in design.facts().items()}
        own = family.given(**facts).of_task(design.task[:, None])
        known = Forecast(f[:, None], np.zeros((len(f), 1)), noise[:, None])
        quantiles = own.predictive_cdf(known, design.y).clip(1e-15, 1 - 1e-15)
        return _plots.tails(np.sort(ndtri(quantiles)), ndtri(levels))
    kept = thinned(len(record.draws["weights"]), _CHECKED_DRAWS)
    rng = np.random.default_rng([record.seed, 1])
    draws = {name: part[kept] for name, part in record.draws.items()}
    new = replicate(record.model, draws, design, rng)
    return _plots.rootogram(design.y, new, target.name, target.ratings or target.categories)


def quantiles_picture(record: Record, table: Table | None) -> Picture:
    """Draw the residuals that are tested, against the rank of their predictions."""
    found = residuals_of(record, table)
    return _plots.quantile_residuals(found.f, found.z)


def prior_predictive_picture(record: Record, table: LocalTable) -> Picture:
    record = record.whole
    design = training_design(record, table)
    # The same random numbers for any priors, so that a change shows as a change.
    rng = np.random.default_rng([record.seed, 1])
    if is_built_in(record.model):
        design = design.take(thinned(len(design), _PRIOR_ROWS))
    draws = prior_sample(record, design, _PRIOR_DRAWS, rng, rough=True)
    if draws is None:
        raise InputError("The priors of this fit cannot be drawn from.")
    if record.schema.target.is_binary:  # whose draws would all be 0 or 1
        values = record.likelihood.mean(linear_predictors(draws, design))
    else:
        values = record.user_targets(replicate(record.model, draws, design, rng), design)
    return _plots.prior_predictive(table.rows.only_labelled().y, values, record.schema.target)


def convergence_picture(record: Record) -> Picture:
    chains = record.posterior.chains
    if chains is not None:
        return _plots.trace(chains.stats["lp"], "Log density", "Draw. A line for each chain.")
    objective = record.posterior.objective[None]
    if isinstance(record.method, EM):
        return _plots.trace(objective, "Log evidence + log prior", "Round")
    return _plots.trace(objective, "Held-out log likelihood", "Iteration")


def sensitivity_picture(found: PriorCheck) -> Picture:
    return _plots.shifts(found.shifts)
