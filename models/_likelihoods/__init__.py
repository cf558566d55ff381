"""How a row's target comes from its linear predictor. Each likelihood is one file."""

from taskgrove.models._likelihoods.base import Forecast, Likelihood
from taskgrove.models._likelihoods.names import LIKELIHOODS, likelihood_named
from taskgrove.models._likelihoods.observing import (
    LEAST_NOISE,
    check_rows,
    noise_level,
    observe,
    target_distribution,
)

__all__ = [
    "LEAST_NOISE",
    "LIKELIHOODS",
    "Forecast",
    "Likelihood",
    "check_rows",
    "likelihood_named",
    "noise_level",
    "observe",
    "target_distribution",
]
