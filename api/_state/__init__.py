"""The record of a fit, and all that can be warned of in it."""

from taskgrove._state.diagnostics import Diagnostics, headline, on_tree_share
from taskgrove._state.fit_warnings import (
    Census,
    about_the_rows,
    convergence_warnings,
    data_warnings,
    noise_warnings,
    on_unasked_sharing,
)
from taskgrove._state.groups import (
    can_list_groups,
    caveats_on_groups,
    certainty_of,
    described_groups,
    marked_groups,
    on_a_group,
    on_lack_of_groups,
)
from taskgrove._state.mcmc_checks import ESS_LIMITS, R_HAT_LIMITS, check_chains
from taskgrove._state.misfit import (
    atom_warnings,
    collinearity_warnings,
    score_of,
    shared_collinearity_warnings,
)
from taskgrove._state.prior_conflicts import prior_warnings
from taskgrove._state.record import Record, check_pairs
from taskgrove._state.terms import (
    bend_table,
    bent_features,
    curve_table,
    grouping_sds,
    level_table,
    shared_table,
)
from taskgrove._state.training import as_fitted, needs_rows, training_design, training_places
from taskgrove._state.tree_checks import sampler_warnings
from taskgrove._state.unrelated import on_unrelated, unrelated_tasks

__all__ = [
    "ESS_LIMITS",
    "R_HAT_LIMITS",
    "Census",
    "Diagnostics",
    "Record",
    "about_the_rows",
    "as_fitted",
    "atom_warnings",
    "bend_table",
    "bent_features",
    "can_list_groups",
    "caveats_on_groups",
    "certainty_of",
    "check_chains",
    "check_pairs",
    "collinearity_warnings",
    "convergence_warnings",
    "curve_table",
    "data_warnings",
    "described_groups",
    "grouping_sds",
    "headline",
    "level_table",
    "marked_groups",
    "needs_rows",
    "noise_warnings",
    "on_a_group",
    "on_lack_of_groups",
    "on_tree_share",
    "on_unasked_sharing",
    "on_unrelated",
    "prior_warnings",
    "sampler_warnings",
    "score_of",
    "shared_collinearity_warnings",
    "shared_table",
    "training_design",
    "training_places",
    "unrelated_tasks",
]
