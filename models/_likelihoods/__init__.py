"""The lines of a NumPyro model that observe the rows, under any family."""

from taskgrove.models._likelihoods.observing import (
    LEAST_NOISE,
    autocorrelation_of,
    check_rows,
    noise_level,
    observe,
    parameter_prior,
    row_noise,
)
