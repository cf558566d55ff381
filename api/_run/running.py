"""Running a routine, and recording all that came of it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from taskgrove._advice import (
    atom_warnings,
    censoring_advice,
    check_chains,
    collinearity_warnings,
    convergence_warnings,
    data_warnings,
    dispersion_warnings,
    gaussian_advice,
    idle_prior_warnings,
    on_unasked_sharing,
    prior_warnings,
    score_of,
    weight_warnings,
)
from taskgrove._core import Progress, progress_display, warn
from taskgrove._run.choosing import (
    Choices,
    choices_for,
    on_collinear_features,
    on_unequal_noise,
    predicts_with_own_noises,
)
from taskgrove._run.finding import on_lines_only, with_found_terms
from taskgrove._run.setup import Setup, setup_for, tree_warnings, unlabelled_notes
from taskgrove._state import (
    Caveat,
    Record,
    Subject,
    about,
    as_run,
    has_default_correlations,
    on_kept_star,
    on_missing_fixed_effects,
    telling_tasks,
    with_usual_priors,
)
from taskgrove.datasets._dask import needs_memory
from taskgrove.datasets._stacks import stacked
from taskgrove.datasets._tables import Table
from taskgrove.inference._base import (
    EM,
    Job,
    Method,
    PaperEM,
    check_pairing,
    check_table,
    method_name,
)
from taskgrove.inference._routines import run
from taskgrove.models._editing import as_regression
from taskgrove.models._zoo import (
    AnyModel,
    is_built_in,
    name_of,
    reads_inputs,
    traits_of,
)


def fit_record(
    table: Table, model: AnyModel, method: Method, seed: int, progress: bool | Progress
) -> Record:
    """Fit a model to a table, from no earlier fit."""
    model = model if table.schema.has_tasks else as_regression(model)
    table = with_found_terms(table, model, method)
    return run_fit(model, method, seed, setup_for(model, table), progress)


def run_fit(
    model: AnyModel,
    method: Method,
    seed: int,
    setup: Setup,
    progress: bool | Progress,
    *,
    start: Mapping[str, np.ndarray] | None = None,
    saved: Choices | None = None,
    at_mode: Callable[..., None] | None = None,
) -> Record:
    """`start` and `at_mode` are as in a `Job`. A `saved` fit's sites stand in for its rows."""
    check_table(model, method, setup.schema)
    urgent, quiet = unlabelled_notes(model, setup)
    urgent += tree_warnings(model, setup)
    started = time.perf_counter()
    with progress_display(progress) as report:
        if setup.partitioned is not None:
            _require_only_sites(model, method)
        chosen = choices_for(model, method, setup) if saved is None else saved
        setup = chosen.setup
        job = Job(
            stacked(setup.design),
            seed,
            report,
            urgent.append,
            start=_start_of_noises(chosen) | dict(start or {}),
            task_column=setup.schema.task_column,
            unlabelled=None if setup.unlabelled is None else stacked(setup.unlabelled),
            rows=chosen.rows,
            counts=chosen.observations,
        )
        if at_mode is not None:
            job = job._replace(at_mode=at_mode)
        if has_default_correlations(model):
            job = job._replace(telling_tasks=telling_tasks(setup.row_counts, job.size))
        effective = with_usual_priors(
            model, method, setup.schema, setup.row_counts, chosen.learns_noise
        )
        effective = as_run(effective, setup.schema, setup.scaling.target_unit, chosen.learns_noise)
        posterior = run(effective, method, job)
    if predicts_with_own_noises(model, chosen) and chosen.unequal is not None:
        noise = posterior.noise.copy()
        noise[..., :-1] = sds = chosen.unequal.sds
        if posterior.history is not None:  # the pilot's sds are under another ρ than the fit's
            typical = np.sqrt(np.average(sds**2, weights=setup.row_counts))
            noise[..., :-1] *= posterior.noise[..., :-1] / typical
        posterior = posterior._replace(noise=noise)
    record = Record(
        model=model,
        method=method,
        seed=seed,
        schema=setup.schema,
        scaling=setup.scaling,
        posterior=posterior,
        row_counts=setup.row_counts,
        target_squares=setup.target_squares,
        seconds=time.perf_counter() - started,
        root=chosen.root,
    )
    return _checked(record.leading(), chosen, about(Subject.FIT, urgent), about(Subject.FIT, quiet))


def _start_of_noises(chosen: Choices) -> dict[str, np.ndarray]:
    """The pilot's residual sds, from which the search has little way to go."""
    if chosen.unequal is None or not chosen.learns_noise:
        return {}
    logs = np.log(chosen.unequal.sds)
    offsets = (logs - logs.mean()) / logs.std()
    return {"noise": np.exp(logs.mean()), "noise_spread": logs.std(), "noise_offsets": offsets}


def _require_only_sites(model: AnyModel, method: Method) -> None:
    check_pairing(model, method)
    if not isinstance(method, EM):
        raise needs_memory(f"The method {method_name(method)!r}", "Use 'em'. ")
    if traits_of(model).borrows_rows:
        raise needs_memory(f"The model {name_of(model)!r}", "Choose another. ")
    if reads_inputs(model):
        raise needs_memory("inputs=", "Leave it out. ")


def _checked(record: Record, chosen: Choices, urgent: list[Caveat], quiet: list[Caveat]) -> Record:
    """Return the record with its warnings. The `urgent` are also given at once."""
    setup = chosen.setup
    census = chosen.census
    model = record.model
    structure = record.schema.structure
    terms = record.posterior.terms
    if census is not None and terms is not None:
        sums = partial(census.residual_sums, terms=terms.means.mean(0))
        census = census._replace(residual_sums=sums)
    reads_priors = not isinstance(record.method, PaperEM)
    if record.posterior.chains is not None:
        checks, notes, converged = check_chains(record, stacked(setup.design))
        quiet += notes
        posterior = record.posterior._replace(converged=converged)
        record = replace(record, checks=checks, posterior=posterior)
    urgent += convergence_warnings(record.posterior, census is not None and setup.has_lone_rows)

    crowded: list[str] = []
    if is_built_in(model):
        score = None if record.schema.target.parts else score_of(record, setup.design)
        if score is not None:  # whose tests are of one predictor
            crowded = atom_warnings(record, score)
            urgent += about(Subject.FIT, crowded + collinearity_warnings(record, score))
        for part in record.by_part.values():
            urgent += about(Subject.FIT, on_missing_fixed_effects(part))
        collinear = about(Subject.ROWS, on_collinear_features(chosen))
        (urgent if structure.settled else quiet).extend(collinear)
        if reads_priors:
            on_priors = prior_warnings(model, record, census) + idle_prior_warnings(model, record)
            urgent += about(Subject.FIT, on_priors)
        if census is not None and score is not None:
            urgent += about(Subject.FIT, dispersion_warnings(record, census, score.information))
        if census is not None:
            urgent += about(Subject.FIT, weight_warnings(record, census))
    for caveat in urgent:
        warn(caveat.text)

    quiet += about(Subject.FIT, on_unasked_sharing(record.schema) + on_lines_only(record))
    quiet += about(Subject.ROWS, setup.doubts)
    quiet += about(Subject.FIT, on_kept_star(record))
    if census is not None:
        quiet += data_warnings(census, record.schema, record.posterior)
        if reads_priors and not crowded:
            advice = gaussian_advice(record, setup.design) if is_built_in(model) else []
            quiet += about(Subject.FIT, on_unequal_noise(model, chosen) + advice)
        quiet += about(Subject.FIT, censoring_advice(record, setup.design))
    return replace(record, caveats=(*urgent, *quiet))
