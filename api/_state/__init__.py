"""The record of a fit, and all that can be warned of in it."""

from taskgrove._state.caveats import Caveat, Subject, about
from taskgrove._state.defaults import (
    as_run,
    has_default_correlations,
    telling_tasks,
    with_usual_priors,
)
from taskgrove._state.diagnostics import Diagnostics, diagnostics_of, headline, on_tree_share
from taskgrove._state.outline import Input, Outline
from taskgrove._state.parts import MEAN, parts_of
from taskgrove._state.record import Record, check_pairs
from taskgrove._state.residuals import ResidualTest, on_residuals
from taskgrove._state.splits import Split, why_no_splits
from taskgrove._state.training import as_fitted, needs_rows, training_design, training_places
from taskgrove._state.tree_checks import on_kept_star, on_missing_fixed_effects, sampler_warnings
from taskgrove._state.unrelated import on_unrelated, unrelated_tasks
