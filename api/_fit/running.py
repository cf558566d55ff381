"""Running a routine, and recording all that came of it."""

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from taskgrove._core import Progress, progress_display, warn
from taskgrove._fit.setup import Setup, as_run, tree_warnings, unlabelled_notes, with_own_noises
from taskgrove._fit.sharing import with_sharing
from taskgrove._state import (
    Census,
    Record,
    atom_warnings,
    check_chains,
    collinearity_warnings,
    convergence_warnings,
    data_warnings,
    dispersion_warnings,
    gaussian_advice,
    noise_warnings,
    on_unasked_sharing,
    prior_warnings,
    score_of,
    shared_collinearity_warnings,
    weight_warnings,
)
from taskgrove.datasets._dask import needs_memory
from taskgrove.inference._base import (
    EM,
    Chains,
    Job,
    Method,
    PaperEM,
    Summariser,
    check_pairing,
    check_table,
    method_name,
    takes_block,
)
from taskgrove.inference._routines import run
from taskgrove.inference._sites import PartitionedRows
from taskgrove.models._zoo import Model, Story, name_of, reads_inputs, traits_of, zoo_name


def run_fit(
    model: Story,
    method: Method,
    seed: int,
    setup: Setup,
    progress: bool | Progress,
    *,
    start: Mapping[str, np.ndarray] | None = None,
    rows: Summariser | None = None,
) -> Record:
    """`start` and `rows` are as in a `Job`."""
    check_table(model, method, setup.schema)
    model = with_own_noises(model, method, setup.schema)
    urgent, quiet = unlabelled_notes(model, setup)
    urgent += tree_warnings(model, setup)
    started = time.perf_counter()
    squares = setup.target_squares
    census = Census.of(setup.design, squares) if len(setup.design) else None
    with progress_display(progress) as report:
        if setup.partitioned is not None:
            _require_only_sites(model, method)
            rows, census = _summed_on_dask(setup.partitioned)
            squares = tuple(census.squares.tolist())
        if census is not None and not setup.schema.structure.settled:
            setup = with_sharing(setup, takes_block(model, method), census, rows)
        job = Job(
            setup.design,
            seed,
            report,
            urgent.append,
            start=start or {},
            task_column=setup.schema.task_column,
            unlabelled=setup.unlabelled,
            rows=rows,
        )
        posterior = run(as_run(model, setup.schema, setup.scaling), method, job)
    record = Record(
        model=model,
        method=method,
        seed=seed,
        schema=setup.schema,
        scaling=setup.scaling,
        posterior=posterior,
        row_counts=setup.row_counts,
        target_squares=squares,
        seconds=time.perf_counter() - started,
    )
    return _checked(record, setup, census, urgent, quiet)


def _require_only_sites(model: Story, method: Method) -> None:
    check_pairing(model, method)
    if not isinstance(method, EM):
        raise needs_memory(f"The method {method_name(method)!r}", "Use 'em'. ")
    if traits_of(model).borrows_rows:
        raise needs_memory(f"The model {name_of(model)!r}", "Choose another. ")
    if reads_inputs(model):
        raise needs_memory("inputs=", "Leave it out. ")


def _summed_on_dask(rows: PartitionedRows) -> tuple[Summariser, Census]:
    sites, counts, squares = rows.summarised()
    return sites, Census(counts, squares, rows.table.constant, rows.residual_sums)


def _checked(
    record: Record, setup: Setup, census: Census | None, urgent: list[str], quiet: list[str]
) -> Record:
    """With its warnings. The `urgent` are given at once, and all are kept for the diagnostics."""
    model = record.model
    structure = record.schema.structure
    terms = record.posterior.terms
    if census is not None and terms is not None:
        net = setup.design.shifted(setup.design.block.times(terms.means.mean(0)))
        census = Census.of(net, record.target_squares)
    reads_priors = not isinstance(record.method, PaperEM)
    if isinstance(record.posterior.joint, Chains):
        checks, notes, converged = check_chains(record, setup.design)
        quiet += notes
        posterior = record.posterior._replace(converged=converged)
        record = replace(record, checks=checks, posterior=posterior)
    urgent += convergence_warnings(record.posterior, census is not None and setup.has_lone_rows)

    crowded: list[str] = []
    if isinstance(model, Model) and zoo_name(model):
        score = score_of(record, setup.design)
        crowded = atom_warnings(record, score)
        urgent += crowded + collinearity_warnings(record, score)
        collinear = shared_collinearity_warnings(record, score)
        (urgent if structure.settled else quiet).extend(collinear)
        if reads_priors:
            urgent += prior_warnings(model, record, census)
        if census is not None:
            urgent += dispersion_warnings(record, census, score.information)
            urgent += weight_warnings(record, census)
    for message in urgent:
        warn(message)

    quiet += [*on_unasked_sharing(record.schema), *setup.doubts]
    if census is not None:
        quiet += data_warnings(census, record.schema, record.posterior)
        if reads_priors and not crowded:
            quiet += noise_warnings(model, census, record.schema, record.posterior)
            quiet += gaussian_advice(record, setup.design) if zoo_name(model) else []
    return replace(record, warnings=(*urgent, *quiet))
