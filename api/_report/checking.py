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
    fitted_whole,
    inheriting,
    leave_each_out,
    loo_is_close,
    refit_each,
    rivals,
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
    large = len(table) > _MANY_ROWS or len(table.schema.tasks) > _MANY_TASKS
    used = 1 if large or len(table.schema.weight_names[SLOPES]) > _MANY_WEIGHTS else None
    return models, candidates, Plan(seed=seed, used=used)


def start_checking(
    helper: Helper, table: Table, model: AnyModel, method: str | Method, seed: int
) -> None:
    """Set a helper to cross-validate ahead of the fit, which will report any bad input."""
    with suppress(InputError):
        if helper.running and isinstance(model, Model) and isinstance(table, LocalTable):
            _, candidates, plan = _trial(model, checked_method(method), seed, table)
            if plan.folds != LOO and plan.used is None:  # a large fit uses every core itself
                return start_on(helper, table, candidates, plan)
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
    others = refit_each(record, models, record.method, table, progress)
    if plan.folds == LOO:
        made = others | {own: record}
        candidates = {k: each._replace(record=made.get(k)) for k, each in candidates.items()}
        candidates = fitted_whole(table, candidates, plan.seed, progress)
        held = leave_each_out(table, candidates, plan, progress)
    else:
        held = cross_validate(table, candidates, plan, progress, helper=helper)
    sensitivity = PriorCheck(record, others, held)
    alone = dict.fromkeys([own, "yu", ALONE, "pooled"], ALONE)
    comparison = comparison_of(held, alone, alone.keys() - {ALONE})
    return Checks(held, comparison, sensitivity, record)
