"""Predictions from a posterior, and new targets from any draws."""

from taskgrove.inference._predict.doubt import Doubt
from taskgrove.inference._predict.joint_means import MeanSlopes, mean_jets
from taskgrove.inference._predict.leaving_out import (
    Cavity,
    Leaving,
    each_left_out,
    left_out_log_densities,
    left_out_predictions,
    parameter_scores,
)
from taskgrove.inference._predict.log_priors import log_prior_densities
from taskgrove.inference._predict.mean_intervals import mean_interval
from taskgrove.inference._predict.new_labels import DrawnRows, new_effects
from taskgrove.inference._predict.population import Population, dense_columns
from taskgrove.inference._predict.predictive import (
    Predictions,
    predictions,
    predictive_interval,
    predictive_mean,
    probabilities,
)
from taskgrove.inference._predict.replicates import (
    likelihood_of,
    linear_predictors,
    prior_draws,
    replicate,
    row_log_likelihoods,
)
