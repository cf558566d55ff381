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
    own_variations,
    refit_each,
    rivals,
    variations,
)
from taskgrove._evaluation.scoring import LossScale, Scores, loss_for, score_table
