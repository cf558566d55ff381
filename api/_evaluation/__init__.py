"""Judging fits: on held-out rows, under other priors, and against MCMC."""

from taskgrove._evaluation.comparison import (
    Comparison,
    comparison_of,
    notes_of,
    on_sharing,
    on_tasks,
    task_table,
)
from taskgrove._evaluation.contest import USUAL_MODELS, compare
from taskgrove._evaluation.cross_validation import (
    Candidate,
    HeldOut,
    Plan,
    baseline_for,
    cross_validate,
    inheriting,
    start_on,
)
from taskgrove._evaluation.prior_sensitivity import (
    ALONE,
    FACTOR,
    Sensitivity,
    first_line,
    refits,
    rivals,
    sensitivity,
    shifts_by_priors,
    variations,
)
from taskgrove._evaluation.scoring import LossScale, Scores, loss_for, score_table
from taskgrove._evaluation.validation import Validation, validate

__all__ = [
    "ALONE",
    "FACTOR",
    "USUAL_MODELS",
    "Candidate",
    "Comparison",
    "HeldOut",
    "LossScale",
    "Plan",
    "Scores",
    "Sensitivity",
    "Validation",
    "baseline_for",
    "compare",
    "comparison_of",
    "cross_validate",
    "first_line",
    "inheriting",
    "loss_for",
    "notes_of",
    "on_sharing",
    "on_tasks",
    "refits",
    "rivals",
    "score_table",
    "sensitivity",
    "shifts_by_priors",
    "start_on",
    "task_table",
    "validate",
    "variations",
]
