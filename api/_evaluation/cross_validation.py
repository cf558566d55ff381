"""Fitting several models to the same folds, and scoring each on the rows that it never saw."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from taskgrove._core import (
    Helper,
    InputError,
    Progress,
    collected_warnings,
    listing,
    plural,
    progress_display,
    silent,
    warn,
    whole_number,
)
from taskgrove._evaluation.scoring import SLIGHT, Paired, Scores, loss_for, paired, score_fold
from taskgrove._run import fit_record
from taskgrove._state import Record
from taskgrove.datasets._encoding import Rows, Schema
from taskgrove.datasets._families import Family
from taskgrove.datasets._tables import LocalTable, folds_of_rows, folds_of_tasks, folds_of_time
from taskgrove.inference._base import EM, Method
from taskgrove.models._editing import changed_fields
from taskgrove.models._priors import specs_of
from taskgrove.models._zoo import AnyModel, Independent, Model

_DESIGNS = {
    "rows": "within tasks",
    "tasks": "leaving whole tasks out",
    "labels": "leaving whole tasks' labels out",
}
LOO = "loo"  # in place of a number of folds
_OF_SHARING = {"scale", "spread", "correlation", "covariance"}  # the priors on how far tasks differ


class Candidate(NamedTuple):
    model: AnyModel
    method: Method
    table: LocalTable | None = None  # the same rows, under its own formula or likelihood
    record: Record | None = None  # its fit to all the rows, if that has been made
    start: Record | None = None  # or else one under other priors, from which that fit is to start


def inheriting(rival: type[Model], model: AnyModel) -> Model:
    """Make a rival with every prior that it has in common with the model, but for those on how far
    tasks differ. A difference between the two is then that of sharing alone."""
    given = changed_fields(model) if isinstance(model, Model) else {}
    own, theirs = specs_of(model), specs_of(rival())
    common = (given.keys() & own.keys() & theirs.keys()) - _OF_SHARING
    # A name may stand for something else: "scale-diffusion" has a root_scale of log sds.
    return rival(**{x: given[x] for x in common if own[x].units == theirs[x].units})


def baseline_for(model: AnyModel, table: LocalTable | None = None) -> Candidate:
    """Make the baseline of separate fits, with the model's other priors."""
    return Candidate(inheriting(Independent, model), EM(), table)


class HeldOut(NamedTuple):
    """The rows that were scored, and each model's scores on them."""

    tasks: tuple[str, ...]
    task: np.ndarray
    y: np.ndarray
    likelihood: Family
    loss: str
    whole_tasks: bool
    design: str  # how the rows were held out, in words
    scores: dict[str, Scores]
    with_block: frozenset[str] = frozenset()  # those that had shared weights, curves or groupings
    places: np.ndarray | None = None  # of the rows, in the table

    @classmethod
    def of(cls, schema: Schema, rows: Rows, *rest: Any) -> "HeldOut":
        likelihood = schema.target.family
        held = cls(schema.tasks, rows.task, rows.y, likelihood, *rest)
        return held._replace(with_block=frozenset(held.scores)) if schema.structure.parts else held

    def on_calibration(self, label: str) -> str:
        scores = self.scores[label]
        return self.likelihood.on_calibration(self.y, scores.prediction, scores.quantile)

    def gain(self, label: str, over: str, rows: np.ndarray | None = None) -> Paired:
        """Return how much less one model loses than another, on all rows or on one task's."""
        chosen = slice(None) if rows is None else rows
        own = self.scores[label]
        other = self.scores[over]
        clusters = self.task if self.whole_tasks and rows is None else None
        found = paired(other.loss[chosen] - own.loss[chosen], clusters)
        predicted = own.prediction[chosen], other.prediction[chosen]
        least = self.likelihood.least_error(*predicted, self.loss)
        return found._replace(se=float(np.maximum(found.se, least)))

    def size(self, label: str) -> float:
        """What a difference in loss is measured against. A log density has no natural zero."""
        unbounded = self.loss == "log" and not self.likelihood.is_discrete
        return 1.0 if unbounded else float(self.scores[label].loss.mean())

    def sign(self, label: str, over: str) -> int:
        """1 if `label` is clearly the better, -1 if it is clearly the worse, and otherwise 0."""
        return self.gain(label, over).sign(SLIGHT * self.size(over))

    def is_slight(self, label: str, over: str) -> bool:
        """Whether a difference is beyond chance, and yet too small to matter."""
        return self.gain(label, over).sign(0) != self.sign(label, over)


class _Tried(NamedTuple):
    """One candidate on one fold."""

    scores: Scores
    converged: bool
    has_block: bool


class Plan(NamedTuple):
    """`compare`'s options. Of the folds, only the first `used` are held out."""

    folds: int | str = 5  # or `LOO`
    by: str = "rows"
    loss: str | None = None
    seed: int = 0
    used: int | None = None
    time: Any = None


def _deal(table: LocalTable, plan: Plan) -> tuple[np.ndarray, str]:
    """Return each row's fold, or -1 where it is never held out, and the design in words."""
    own_folds = isinstance(plan.folds, Iterable) or hasattr(plan.folds, "get_n_splits")
    if own_folds and not isinstance(plan.folds, str) and getattr(plan.folds, "shape", None) != ():
        raise InputError(
            "folds is how many folds to deal, such as 5. For folds of your own, pass "
            "taskgrove.MultitaskRegressor or MultitaskClassifier to scikit-learn's "
            "cross_validate, with cv=PredefinedSplit(folds) or any other splitter."
        )
    count = whole_number(plan.folds, "folds, if not 'loo',", 2)
    rng = np.random.default_rng([whole_number(plan.seed, "seed", 0), 6])
    if not isinstance(plan.by, str) or plan.by not in _DESIGNS:
        raise InputError(f"by takes 'rows', 'tasks' or 'labels', not {plan.by!r}.")
    if plan.time is not None:
        if plan.by != "rows":
            raise InputError("time= says which rows to hold out, so it does not go with by=.")
        folds = folds_of_time(table, plan.time, count)
        periods = plural(folds.max() + 1, "period")
        return folds, f"forward validation of {periods}, each from all before it"
    if plan.by != "rows" and table.schema.target.outcomes:
        raise InputError("A target that was left out would have no known units. Use by='rows'.")
    if plan.by != "rows" and np.ptp(table.rows.task[table.rows.labelled]) == 0:
        raise InputError(
            "Leaving whole tasks out needs two tasks or more with labels, and this table has one."
        )
    folds = (folds_of_tasks if plan.by != "rows" else folds_of_rows)(table, count, rng)
    if folds.max() < 0:
        raise InputError(
            "Every task has one row, so no row can be held out within its task. Check that the "
            "task column is not an ID of rows, or leave whole tasks out with by='tasks'."
        )
    how = _DESIGNS[plan.by]
    if plan.used is not None and plan.used <= folds.max():
        return np.where(folds < plan.used, folds, -1), f"{plan.used} of {count} folds, {how}"
    return folds, f"{folds.max() + 1}-fold cross-validation, {how}"


def _held_rows(table: LocalTable, folds: np.ndarray, fold: int) -> np.ndarray:
    return np.flatnonzero((folds == fold) & table.rows.labelled)


def _try_fold(
    table: LocalTable,
    folds: np.ndarray,
    fold: int,
    candidates: Mapping[str, Candidate],
    plan: Plan,
    report: Progress = silent,
) -> dict[str, _Tried]:
    """Fit each candidate without one fold, and score it on that fold."""
    rows = _held_rows(table, folds, fold)
    found = dict[str, _Tried]()
    total = (int(folds.max()) + 1) * len(candidates)

    def tick(*_: object) -> None:
        report("Cross-validating", fold * len(candidates) + len(found), total)

    with collected_warnings():
        seen = folds != fold if plan.time is None else folds < fold
        tables = dict.fromkeys(each.table or table for each in candidates.values())
        wholes = {each: each.seen_from(seen) for each in tables}
        seen_rows = np.flatnonzero(seen)
        # The models share each table's training rows, and so its search for terms.
        parts = {
            each: own.without_labels(rows) if plan.by == "labels" else own.part(seen_rows)
            for each, own in wholes.items()
        }
        for label, (model, method, own_table, *_) in candidates.items():
            own, training = wholes[own_table or table], parts[own_table or table]
            record = fit_record(training, model, method, plan.seed, tick)
            scores = score_fold(record, own, rows, loss_for(own.schema, plan.loss))
            has_block = bool(record.schema.structure.parts)
            found[label] = _Tried(scores, record.posterior.converged, has_block)
    return found


def _workers(n_jobs: int | None) -> int:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral | None) or n_jobs == 0:
        raise InputError(
            f"The number of jobs must be a whole number, or -1 for one a core, not {n_jobs!r}."
        )
    # Only those who have imported joblib can have configured it.
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    import joblib

    return joblib.effective_n_jobs(n_jobs)


def _jobs(
    table: LocalTable, folds: np.ndarray, candidates: Mapping[str, Candidate], plan: Plan
) -> list[tuple[LocalTable, np.ndarray, int, Mapping[str, Candidate], Plan]]:
    # A worker does not need the user's own frames.
    tables = {table, *(each.table for each in candidates.values() if each.table is not None)}
    light = {each: replace(each, origin=None) for each in tables}
    sent = {
        k: x._replace(table=light[x.table or table], record=None) for k, x in candidates.items()
    }
    return [(light[table], folds, fold, sent, plan) for fold in range(folds.max() + 1)]


def start_on(
    helper: Helper, table: LocalTable, candidates: Mapping[str, Candidate], plan: Plan
) -> None:
    """Set a helper to work for a later `cross_validate`, which must have the same arguments."""
    helper.begin(_try_fold, _jobs(table, _deal(table, plan)[0], candidates, plan))


def cross_validate(
    table: LocalTable,
    candidates: Mapping[str, Candidate],
    plan: Plan,
    progress: bool | Progress,
    n_jobs: int | None = 1,
    helper: Helper | None = None,
) -> HeldOut:
    first = next(iter(candidates.values())).table or table
    loss = loss_for(first.schema, plan.loss)
    folds, design = _deal(table, plan)
    jobs = _jobs(table, folds, candidates, plan)
    with progress_display(progress) as report:
        workers = _workers(n_jobs)
        if workers == 1:
            found = [
                (helper and helper.result(fold)) or _try_fold(*job, report)
                for fold, job in enumerate(jobs)
            ]
        else:
            import joblib

            spread = joblib.Parallel(
                min(workers, len(jobs)), return_as="generator", batch_size=1, max_nbytes=None
            )
            found = []
            for each in spread(joblib.delayed(_try_fold)(*job) for job in jobs):
                found.append(each)
                report("Cross-validating", len(found), len(jobs))
    unsettled = [label for label in candidates if not all(each[label].converged for each in found)]
    if unsettled:
        warn(
            f"In some folds, {listing(unsettled)} did not converge, which may flatter the others. "
            "Fit each to the whole table, and read its diagnostics."
        )
    rows = np.concatenate([_held_rows(table, folds, fold) for fold in range(len(jobs))])
    scores = {k: Scores(*np.concatenate([each[k].scores for each in found], 1)) for k in candidates}
    schema = replace(table.schema, target=first.schema.target)
    held = HeldOut.of(schema, table.rows.take(rows), loss, plan.by != "rows", design, scores)
    with_block = frozenset(k for k in candidates if found[0][k].has_block)
    return held._replace(with_block=with_block, places=rows)
