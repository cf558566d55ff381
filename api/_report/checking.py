"""The fits that a report adds to its own: baselines on held-out rows, and other priors."""

from contextlib import suppress
from typing import NamedTuple

from taskgrove._core import Helper, InputError
from taskgrove._evaluation import (
    ALONE,
    FACTOR,
    LOO,
    Candidate,
    Comparison,
    HeldOut,
    Plan,
    PriorCheck,
    comparison_of,
    cross_validate,
    inheriting,
    leave_each_out,
    loo_is_close,
    refit_each,
    rivals,
    start_leaving_out,
    start_on,
    variations,
)
from taskgrove._state import Record
from taskgrove.datasets._tables import LocalTable, Table
from taskgrove.datasets._terms import SLOPES
from taskgrove.inference._base import EM, Method, check_priors, checked_method
from taskgrove.models._zoo import AnyModel, LinearMultitask, Model, Pooled, name_of

# Past any of these, one fold is held out instead of five.
_MANY_ROWS, _MANY_TASKS, _MANY_WEIGHTS = 20_000, 300, 40


class Checks(NamedTuple):
    held: HeldOut
    comparison: Comparison
    sensitivity: PriorCheck
    by_em: Record  # the same model's


def _is_large(table: LocalTable) -> bool:
    """Say whether one fold must do. Such a fit uses every core itself, and so gets no helper."""
    is_long = len(table) > _MANY_ROWS or len(table.schema.tasks) > _MANY_TASKS
    return is_long or len(table.schema.weight_names[SLOPES]) > _MANY_WEIGHTS


def _trial(
    model: Model, method: Method, seed: int, table: LocalTable
) -> tuple[dict[str, Model], dict[str, Candidate], Plan]:
    """Return the model under other priors, all that is to be cross-validated, and the plan."""
    check_priors(model)
    models = variations(model, table.schema, table.row_counts.tolist(), None, FACTOR)
    candidates = rivals(model, method, models)
    for name, checked in (("yu", LinearMultitask), ("pooled", Pooled)):
        candidates.setdefault(name, Candidate(inheriting(checked, model), EM()))
    if loo_is_close(model, table):
        return models, candidates, Plan(LOO, seed=seed)
    return models, candidates, Plan(seed=seed, used=1 if _is_large(table) else None)


def _beside(
    record: Record, models: dict[str, Model], candidates: dict[str, Candidate]
) -> dict[str, Candidate]:
    """Give the fit's own model its record, from which that model under other priors starts."""
    own = name_of(record.model)
    varied = {label: candidates[label]._replace(start=record) for label in models}
    return candidates | varied | {own: candidates[own]._replace(record=record)}


def start_checking(
    helper: Helper,
    table: Table,
    model: AnyModel,
    method: str | Method,
    seed: int,
    record: Record | None = None,
) -> None:
    """Set a helper to work on the checks. The fit and `check` will report any bad input.

    Folds start ahead of the fit. Leaving rows out starts in a second call, with the fit's `record`.
    """
    with suppress(InputError):
        if helper.running and isinstance(model, Model) and isinstance(table, LocalTable):
            models, candidates, plan = _trial(model, checked_method(method), seed, table)
            if not _is_large(table):
                if plan.folds != LOO and record is None:
                    start_on(helper, table, candidates, plan)
                if plan.folds == LOO and record is not None and isinstance(record.method, EM):
                    start_leaving_out(helper, table, _beside(record, models, candidates), plan)
                return
    helper.dismiss()


def check(
    record: Record, table: LocalTable, progress: bool, helper: Helper | None = None
) -> Checks:
    """Check one of the package's own models, all by `em`, and on the same held-out rows."""
    checked = record.model
    assert isinstance(checked, Model)
    own = name_of(checked)
    models, candidates, plan = _trial(checked, record.method, record.seed, table)
    if not isinstance(record.method, EM):
        record = refit_each(record, {"these priors": checked}, EM(), table, progress)[
            "these priors"
        ]
    if plan.folds == LOO:
        candidates = _beside(record, models, candidates)
        held, records = leave_each_out(table, candidates, plan, progress, helper)
        others = {label: records[label] for label in models}
    else:
        others = refit_each(record, models, record.method, table, progress)
        held = cross_validate(table, candidates, plan, progress, helper=helper)
    sensitivity = PriorCheck(record, others, held)
    alone = dict.fromkeys([own, "yu", ALONE, "pooled"], ALONE)
    comparison = comparison_of(held, alone, alone.keys() - {ALONE})
    return Checks(held, comparison, sensitivity, record)
