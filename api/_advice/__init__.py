"""What a fit warns of: its data, its likelihood, its priors and its chains."""

from taskgrove._advice.advice import (
    censoring_advice,
    dispersion_warnings,
    gaussian_advice,
    likelihood_for_values,
    weight_warnings,
)
from taskgrove._advice.fit_warnings import (
    Census,
    convergence_warnings,
    data_warnings,
    on_unasked_sharing,
)
from taskgrove._advice.mcmc_checks import (
    ESS_LIMITS,
    R_HAT_LIMITS,
    check_chains,
    smoothed_log_densities,
)
from taskgrove._advice.prior_conflicts import idle_prior_warnings, prior_warnings
from taskgrove._advice.score_tests import atom_warnings, collinearity_warnings, score_of
