"""Fitting several models to the same folds, and scoring each on the rows that it never saw."""

import sys
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from taskgrove._core.display import progress_display
from taskgrove._core.errors import InputError, collected_warnings, listing, warn, whole_number
from taskgrove._core.helper import Helper
from taskgrove._core.progress import Progress, silent
from taskgrove._evaluation.scoring import SLIGHT, Paired, Scores, loss_for, paired, score_fold
from taskgrove._fit.result import Fit
from taskgrove._fit.running import record_of, table_for
from taskgrove.datasets import Tasks
from taskgrove.datasets._tables.folds import folds_of_rows, folds_of_tasks, part, without_labels
from taskgrove.inference._base.methods import EM, Method
from taskgrove.models import Independent
from taskgrove.models._zoo.base import Model
from taskgrove.models._zoo.names import Story

_DESIGNS = {
    "rows": "within tasks",
    "tasks": "leaving whole tasks out",
    "labels": "leaving whole tasks' labels out",
}


class Candidate(NamedTuple):
    model: Story
    method: Method


def baseline_for(model: Story) -> Candidate:
    """Separate fits with the model's own kind of noise, so that a gain is that of sharing alone."""
    spread = getattr(model, "noise_spread", 0.0) if isinstance(model, Model) else 0.0
    return Candidate(Independent(noise_spread=spread), EM())


class HeldOut(NamedTuple):
    """The rows that were scored, and each model's scores on them."""

    tasks: tuple[str, ...]
    task: np.ndarray
    y: np.ndarray
    likelihood: str
    loss: str
    whole_tasks: bool
    design: str  # how the rows were held out, in words
    scores: dict[str, Scores]

    def gain(self, label: str, over: str, rows: np.ndarray | None = None) -> Paired:
        """On all the rows, or on those of one task."""
        chosen = slice(None) if rows is None else rows
        own, other = self.scores[label], self.scores[over]
        clusters = self.task if self.whole_tasks and rows is None else None
        found = paired(other.loss[chosen] - own.loss[chosen], clusters)
        if self.likelihood != "logistic":
            return found
        # Where a class is rare or absent, the rows' own scatter misses what it would have cost.
        p, q = own.prediction[chosen], other.prediction[chosen]
        swings, rate = logit(p) - logit(q) if self.loss == "log" else 2 * (p - q), (p + q) / 2
        least = np.sqrt((rate * (1 - rate)) @ swings**2) / len(p)
        return found._replace(se=float(np.maximum(found.se, least)))

    def size(self, label: str) -> float:
        """What a difference in loss is measured against. A log density has no natural zero."""
        unbounded = self.loss == "log" and self.likelihood == "gaussian"
        return 1.0 if unbounded else float(self.scores[label].loss.mean())

    def sign(self, label: str, over: str) -> int:
        """1 if `label` is clearly the better, -1 if it is clearly the worse, and otherwise 0."""
        return self.gain(label, over).sign(SLIGHT * self.size(over))


class Plan(NamedTuple):
    """`compare`'s options. Of the folds, only the first `used` are held out."""

    folds: int = 5
    by: str = "rows"
    loss: str | None = None
    seed: int = 0
    used: int | None = None


def _deal(data: Tasks, plan: Plan) -> tuple[np.ndarray, str]:
    """Each row's fold, or -1 where it is never held out, and the design in words."""
    own_folds = isinstance(plan.folds, Iterable) or hasattr(plan.folds, "get_n_splits")
    if own_folds and not isinstance(plan.folds, str) and getattr(plan.folds, "ndim", 1):
        raise InputError(
            "folds is how many folds to deal, such as 5. For folds of your own, pass "
            "taskgrove.MultitaskRegressor or MultitaskClassifier to scikit-learn's "
            "cross_validate, with cv=PredefinedSplit(folds) or any other splitter."
        )
    count = whole_number(plan.folds, "folds", 2)
    rng = np.random.default_rng([whole_number(plan.seed, "seed", 0), 6])
    if not isinstance(plan.by, str) or plan.by not in _DESIGNS:
        raise InputError(f"by takes 'rows', 'tasks' or 'labels', not {plan.by!r}.")
    if plan.by != "rows" and np.ptp(data._task[data._labelled]) == 0:
        raise InputError(
            "Leaving whole tasks out needs two tasks or more with labels, and this table has one."
        )
    folds = (folds_of_tasks if plan.by != "rows" else folds_of_rows)(data, count, rng)
    if folds.max() < 0:
        raise InputError(
            "Every task has one row, so no row can be held out within its task. Check that the "
            "task column is not an ID of rows, or leave whole tasks out with by='tasks'."
        )
    how = _DESIGNS[plan.by]
    if plan.used is not None and plan.used <= folds.max():
        return np.where(folds < plan.used, folds, -1), f"{plan.used} of {count} folds, {how}"
    return folds, f"{folds.max() + 1}-fold cross-validation, {how}"


def _held_rows(data: Tasks, folds: np.ndarray, fold: int) -> np.ndarray:
    return np.flatnonzero((folds == fold) & data._labelled)


def _try_fold(
    data: Tasks,
    folds: np.ndarray,
    fold: int,
    candidates: Mapping[str, Candidate],
    plan: Plan,
    report: Progress = silent,
) -> dict[str, tuple[Scores, bool]]:
    """Each candidate's scores on one fold, and whether its fit converged."""
    rows, found = _held_rows(data, folds, fold), dict[str, tuple[Scores, bool]]()
    total = (int(folds.max()) + 1) * len(candidates)

    def tick(*_: object) -> None:
        report("Cross-validating", fold * len(candidates) + len(found), total)

    with collected_warnings():
        whole = data._seen_from(folds != fold)
        if plan.by == "labels":
            training = without_labels(whole, rows)
        else:
            training = part(whole, np.flatnonzero(folds != fold))
        for label, (model, method) in candidates.items():
            fit = Fit(record_of(model, method, plan.seed, table_for(model, training), tick))
            scores = score_fold(fit, whole, rows, loss_for(data, plan.loss))
            found[label] = scores, fit._posterior.converged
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
    data: Tasks, folds: np.ndarray, candidates: Mapping[str, Candidate], plan: Plan
) -> list[tuple[Tasks, np.ndarray, int, Mapping[str, Candidate], Plan]]:
    return [(data, folds, fold, candidates, plan) for fold in range(folds.max() + 1)]


def start_on(helper: Helper, data: Tasks, candidates: Mapping[str, Candidate], plan: Plan) -> None:
    """Set it to work for a later `cross_validate`, which must have the same arguments."""
    helper.begin(_try_fold, _jobs(data, _deal(data, plan)[0], candidates, plan))


def cross_validate(
    data: Tasks,
    candidates: Mapping[str, Candidate],
    plan: Plan,
    progress: bool | Progress,
    n_jobs: int | None = 1,
    helper: Helper | None = None,
) -> HeldOut:
    loss, (folds, design) = loss_for(data, plan.loss), _deal(data, plan)
    jobs, done = _jobs(data, folds, candidates, plan), helper.done if helper else {}
    with progress_display(progress) as report:
        if (workers := _workers(n_jobs)) == 1:
            found = [done.get(fold) or _try_fold(*job, report) for fold, job in enumerate(jobs)]
        else:
            import joblib

            spread = joblib.Parallel(
                min(workers, len(jobs)), return_as="generator", batch_size=1, max_nbytes=None
            )
            found = []
            for each in spread(joblib.delayed(_try_fold)(*job) for job in jobs):
                found.append(each)
                report("Cross-validating", len(found), len(jobs))
    unsettled = [label for label in candidates if not all(each[label][1] for each in found)]
    if unsettled:
        warn(
            f"In some folds, {listing(unsettled)} did not converge, which may flatter the others. "
            "Fit each to the whole table, and read its diagnostics."
        )
    rows = np.concatenate([_held_rows(data, folds, fold) for fold in range(len(jobs))])
    scores = {k: Scores(*np.concatenate([each[k][0] for each in found], 1)) for k in candidates}
    seen = data.tasks, data._task[rows], data.y[rows], data.likelihood
    return HeldOut(*seen, loss, plan.by != "rows", design, scores)
