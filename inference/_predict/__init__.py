"""Predictions from a posterior, and new targets from any draws."""

from taskgrove.inference._predict.overall import covariance_of_mean, joint_sites
from taskgrove.inference._predict.predictive import (
    predictions,
    predictive_interval,
    predictive_mean,
    probabilities,
)
from taskgrove.inference._predict.replicates import (
    Draws,
    linear_predictors,
    prior_draws,
    replicate,
    row_log_likelihoods,
)

__all__ = [
    "Draws",
    "covariance_of_mean",
    "joint_sites",
    "linear_predictors",
    "predictions",
    "predictive_interval",
    "predictive_mean",
    "prior_draws",
    "probabilities",
    "replicate",
    "row_log_likelihoods",
]
