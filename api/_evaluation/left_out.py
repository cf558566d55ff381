"""Scoring several models by leaving each row out, which takes one fit of each in place of five."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from taskgrove._core import (
    Helper,
    InputError,
    Progress,
    collected_warnings,
    listing,
    progress_display,
    silent,
    warn,
)
from taskgrove._evaluation.cross_validation import Candidate, HeldOut, Plan
from taskgrove._evaluation.loo import log_densities, training_rows
from taskgrove._evaluation.scoring import LossScale, Scores, loss_for, scores_of
from taskgrove._run import fit_record, refitted
from taskgrove._state import Record
from taskgrove.datasets._tables import LocalTable
from taskgrove.inference._predict import left_out_predictions
from taskgrove.models._zoo import Model, is_built_in, traits_of

_ROWS_FOR_A_WEIGHT = 5  # in the median task. With fewer, loo understates a mixture of trees


def loo_is_close(model: Model, table: LocalTable) -> bool:
    """Say whether leaving rows out of a fit by `em`, by their cavities, is as good as refits."""
    traits = traits_of(model)
    counts = table.row_counts
    if counts.max() < 2:  # when nothing would be left of a task to predict it by
        return False
    has_rows = np.median(counts[counts > 0]) >= _ROWS_FOR_A_WEIGHT * len(table.schema.varying_names)
    is_mixture = (traits.has_tree or traits.has_atoms) and len(counts) > 2
    return bool(has_rows or not is_mixture) and not traits.borrows_rows


def _scored(
    table: LocalTable, candidate: Candidate, plan: Plan, report: Progress = silent
) -> tuple[Record, Scores]:
    """Fit a candidate to all the rows, unless that has been done, and leave each row out."""
    model, method, own, record, start = candidate
    if not is_built_in(model):
        raise InputError("folds='loo' serves the built-in models. For your own, give a number.")
    table = own or table
    with collected_warnings():
        if start is not None:
            record = refitted(start, model, method, table, report)
        record = record or fit_record(table, model, method, plan.seed, report)
    rows = training_rows(record, table, "folds='loo'")
    found = left_out_predictions(record.whole.posterior, rows.design, rows.leaving)
    if record.posterior.chains is not None:
        found = found._replace(log_density=log_densities(record, rows))
    loss = loss_for(table.schema, plan.loss)
    labelled = table.rows.only_labelled()
    return record, scores_of(record, labelled, rows.design, found, loss, LossScale.of(table))


def start_leaving_out(
    helper: Helper, table: LocalTable, candidates: Mapping[str, Candidate], plan: Plan
) -> None:
    """Set a helper to work on the fits that a later `leave_each_out` of these will need."""
    unfitted = [each for each in candidates.values() if each.record is None]
    helper.begin(_scored, [(table, each, plan) for each in unfitted])


def leave_each_out(
    table: LocalTable,
    candidates: Mapping[str, Candidate],
    plan: Plan,
    progress: bool | Progress,
    helper: Helper | None = None,
) -> tuple[HeldOut, dict[str, Record]]:
    """Score each candidate on every labelled row, as predicted from the others. Keep its fit."""
    if plan.by != "rows" or plan.time is not None:
        raise InputError(
            "folds='loo' leaves out one row at a time, so by= and time= need a number."
        )
    first = next(iter(candidates.values())).table or table
    loss = loss_for(first.schema, plan.loss)
    records: dict[str, Record] = {}
    scores = {}
    unfitted = [label for label, each in candidates.items() if each.record is None]
    with progress_display(progress) as report:

        def tick(*_: object) -> None:
            report("Fitting the models", len(records), len(candidates))

        for label, each in candidates.items():
            made = helper.result(unfitted.index(label)) if helper and label in unfitted else None
            records[label], scores[label] = made or _scored(table, each, plan, tick)
    if unsettled := [label for label, each in records.items() if not each.posterior.converged]:
        warn(f"{listing(unsettled)} did not converge, which may flatter the others.")
    schema = replace(table.schema, target=first.schema.target)
    design = "each predicted from all the others"
    held = HeldOut.of(schema, table.rows.only_labelled(), loss, False, design, scores)
    with_block = frozenset(k for k, each in records.items() if each.schema.structure.parts)
    places = np.flatnonzero(table.rows.labelled)
    return held._replace(with_block=with_block, places=places), records
