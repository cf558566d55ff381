"""The user's ways to judge a `Fit`: on held-out rows, under other priors, and against MCMC."""

from taskgrove._judging.contest import USUAL_MODELS, compare
from taskgrove._judging.other_priors import Sensitivity, prior_check_of, sensitivity
from taskgrove._judging.validation import Validation, validate
