"""Scoring records on held-out rows, checking their residuals, and trying other priors."""

from taskgrove._evaluation.comparison import (
    Comparison,
    comparison_of,
    notes_of,
    on_sharing,
    on_tasks,
    task_table,
)
from taskgrove._evaluation.cross_validation import (
    LOO,
    Candidate,
    HeldOut,
    Plan,
    baseline_for,
    cross_validate,
    inheriting,
    start_on,
)
from taskgrove._evaluation.left_out import leave_each_out, loo_is_close, start_leaving_out
from taskgrove._evaluation.loo import LeaveOneOut, leave_one_out
from taskgrove._evaluation.prior_sensitivity import (
    ALONE,
    FACTOR,
    PriorCheck,
    own_variations,
    refit_each,
    rivals,
    variations,
)
from taskgrove._evaluation.quantiles import residuals_of
from taskgrove._evaluation.residual_tests import with_residual_tests
from taskgrove._evaluation.residual_verdict import ResidualCheck, residual_check
from taskgrove._evaluation.scoring import LossScale, Scores, loss_for, score_table
from taskgrove._evaluation.transformed import on_one_scale, untransformed
