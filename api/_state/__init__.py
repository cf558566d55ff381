"""The record of a fit, and all that can be warned of in it."""

from taskgrove._state.advice import dispersion_warnings, gaussian_advice, weight_warnings
from taskgrove._state.diagnostics import Diagnostics, headline, on_tree_share
from taskgrove._state.fit_warnings import (
    Census,
    about_the_rows,
    convergence_warnings,
    data_warnings,
    noise_warnings,
    on_unasked_sharing,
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
    "check_chains",
    "check_pairs",
    "collinearity_warnings",
    "convergence_warnings",
    "data_warnings",
    "dispersion_warnings",
    "gaussian_advice",
    "headline",
    "needs_rows",
    "noise_warnings",
    "on_tree_share",
    "on_unasked_sharing",
    "on_unrelated",
    "prior_warnings",
    "sampler_warnings",
    "score_of",
    "shared_collinearity_warnings",
    "training_design",
    "training_places",
    "unrelated_tasks",
    "weight_warnings",
]
