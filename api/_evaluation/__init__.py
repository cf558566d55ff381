"""Scoring records on held-out rows, and refitting them under other priors."""

from taskgrove._evaluation.comparison import (
    Comparison,
    comparison_of,
    notes_of,
    on_sharing,
    on_tasks,
    task_table,
)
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
    PriorCheck,
    refit_each,
    rivals,
    variations,
)
from taskgrove._evaluation.scoring import LossScale, Scores, loss_for, score_table

__all__ = [
    "ALONE",
    "FACTOR",
    "Candidate",
    "Comparison",
    "HeldOut",
    "LossScale",
    "Plan",
    "PriorCheck",
    "Scores",
    "baseline_for",
    "comparison_of",
    "cross_validate",
    "inheriting",
    "loss_for",
    "notes_of",
    "on_sharing",
    "on_tasks",
    "refit_each",
    "rivals",
    "score_table",
    "start_on",
    "task_table",
    "variations",
]
