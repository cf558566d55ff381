"""The same table under other priors, or with more rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from taskgrove._core import Progress, warn
from taskgrove._run.choosing import Choices
from taskgrove._run.finding import with_found_terms
from taskgrove._run.more_rows import check_more_rows
from taskgrove._run.noises import UnequalNoise
from taskgrove._run.running import run_fit
from taskgrove._run.saved_terms import at_the_saved_noise, summary_with_terms
from taskgrove._run.setup import Setup, setup_for
from taskgrove._state import Caveat, Record, Subject, about, as_fitted, needs_rows, training_design
from taskgrove.datasets._tables import Table
from taskgrove.inference._base import EM, FixedSites, Method, Summary, over_noise
from taskgrove.models._editing import as_regression, own_fields, with_priors, with_site_priors
from taskgrove.models._priors import field_of, fields_with_leaf, is_zero, same_prior, specs_of
from taskgrove.models._zoo import (
    AnyModel,
    Model,
    TextModel,
    given_tree,
    reads_inputs,
    traits_of,
)

_FROZEN = (
    "This refit keeps the saved fit's Gaussian summary of each task's rows, which is close only "
    "under similar priors. Pass data= to use the rows themselves."
)


def with_other_priors(record: Record, table: Table | None, priors: dict[str, Any]) -> AnyModel:
    """Swap a model's fields by name. In a user's own model, any other name is a site's."""
    model = record.model
    if isinstance(model, Model | TextModel):
        return with_priors(model, priors)
    sites = {name: prior for name, prior in priors.items() if name not in own_fields(model)}
    model = with_priors(model, {name: priors[name] for name in priors.keys() - sites.keys()})
    return with_site_priors(model, sites, model_arguments(record, table)) if sites else model


def model_arguments(record: Record, table: Table | None) -> dict[str, Any]:
    """Return the arguments on which the fit ran its NumPyro model."""
    if table is None:
        raise needs_rows("This refit")
    local = table.in_memory("A model of your own")
    has_more_rows = local.labelled_count > sum(record.row_counts)
    return (local.design() if has_more_rows else training_design(record, local)).arguments()


def refitted(
    old: Record,
    model: AnyModel,
    method: Method,
    table: Table | None,
    progress: bool | Progress,
    at_mode: Callable[..., None] | None = None,
) -> Record:
    """Fit a model to a table or to a record's saved sites, starting from its hyperparameters."""
    model = model if old.schema.has_tasks else as_regression(model)
    run = partial(run_fit, start=_warm_start(old, model), at_mode=at_mode)
    if table is not None:
        table = with_found_terms(as_fitted(old, table), model, method)
        return run(model, method, old.seed, setup_for(model, table), progress)

    if old.schema.target.parts:
        raise needs_rows("This refit")
    setup = Setup(old.without_rows(), old.schema, old.scaling, old.row_counts, old.target_squares)
    rows = FixedSites(_saved_summary(old, model, method))
    counts = np.array(old.row_counts)
    saved = Choices(setup, rows, observations=counts, learns_noise=old.learned_noise, root=old.root)
    noises = old.posterior.mean_noise[:-1]
    if old.layout.has_terms:
        saved = saved._replace(learns_noise=False)
        new = at_the_saved_noise(
            old, model, lambda x: run(x, method, old.seed, setup, progress, saved=saved)
        )
    else:
        if np.ptp(noises) and not old.learned_noise:  # they were for its predictions alone
            saved = saved._replace(unequal=UnequalNoise(noises, would_sway=True))
        new = run(model, method, old.seed, setup, progress, saved=saved)
    notes = [each for each in old.caveats if each.subject is Subject.ROWS]
    if not old.likelihood.is_conjugate:
        warn(_FROZEN)
        notes.insert(0, Caveat(Subject.FIT, _FROZEN))
    return replace(new, caveats=(*new.caveats, *notes), outline=old.outline)


def updated(
    old: Record,
    priors: dict[str, Any],
    method: Method,
    tables: tuple[Table | None, Table],
    progress: bool | Progress,
) -> Record:
    """Fit a larger table as a fresh fit would, but starting from a record's hyperparameters.

    The `tables` are the record's own, which a loaded fit lacks, and the larger one.
    """
    doubts = about(Subject.ROWS, check_more_rows(old, *tables))
    for doubt in doubts:
        warn(doubt.text)
    model = with_other_priors(old, tables[1], priors)
    new = refitted(old, model, method, with_found_terms(tables[1], model, method), progress)
    return replace(new, caveats=(*doubts, *new.caveats))


def _warm_start(old: Record, model: AnyModel) -> dict[str, np.ndarray]:
    values = old.whole.posterior.hyperparameters
    sites = [*fields_with_leaf(model, "scalar", "block"), "noise_spread"]
    for name, spec in specs_of(model).items():
        # The offsets are in units of the spread.
        if spec.offsets and same_prior(field_of(model, name), field_of(old.model, name)):
            sites.append(spec.offsets)
    for name in fields_with_leaf(model, "matrix"):
        if field_of(model, name) == field_of(old.model, name) and isinstance(old.method, EM):
            sites += [site for site in values if site.startswith(name)]  # one for each bar
    return {site: values[site] for site in sites if site in values}


def _saved_summary(old: Record, model: AnyModel, method: Method) -> Summary:
    """Rebuild what `em` reads of the rows from a fit's sites, exactly for a Gaussian target."""
    sites = old.posterior.joint.sites
    tree = given_tree(model)
    other_tasks = tree is not None and tree.spelled_as(old.schema.tasks).labels != old.schema.tasks
    reads_rows = traits_of(model).borrows_rows or reads_inputs(model) or other_tasks
    reads_rows = reads_rows or old.posterior.history is not None
    reads_rows = reads_rows or bool(old.likelihood.field or old.schema.target.extras.se)
    reads_rows = reads_rows or old.likelihood.is_censored
    lacks_squares = old.likelihood.is_conjugate and old.target_squares is None
    if sites is None or lacks_squares or not isinstance(method, EM) or reads_rows:
        raise needs_rows("This refit")
    if old.layout.has_terms:
        return summary_with_terms(old, model)
    if not old.likelihood.is_conjugate:
        return Summary.of_sites(sites)
    values = old.posterior.hyperparameters
    noise = values.get("task_noise", values["noise"])
    sites = over_noise(sites, 1 / noise)
    rows = np.array(old.row_counts, float)
    if old.schema.target.extras.sample_weight:
        if old.layout.task_bars is not None:  # its sites have no column of ones to count them by
            raise needs_rows("This refit")
        rows = sites.row_precision
    squares = np.array(old.target_squares)
    if len(squares) != len(rows):  # a fit with shared weights saves only their total
        if old.learned_noise or not is_zero(field_of(model, "noise_spread")):
            raise needs_rows("A refit with a noise for each task, of a file that has only totals,")
        squares = squares * rows / rows.sum()  # under one noise, only their sum counts
    return Summary(sites, -squares / 2, rows)
