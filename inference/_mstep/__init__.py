"""The M-step: the mode of the hyperparameters, under the model's own priors."""

from taskgrove.inference._mstep.block import BlockEvidence
from taskgrove.inference._mstep.evidence import TreeEvidence, value_of
from taskgrove.inference._mstep.objective import log_prior, nearest_allowed
from taskgrove.inference._mstep.positives import PositiveValues
from taskgrove.inference._mstep.scalars import quantiles, with_placeholders
from taskgrove.inference._mstep.search import Expectation, Search

__all__ = [
    "BlockEvidence",
    "Expectation",
    "PositiveValues",
    "Search",
    "TreeEvidence",
    "log_prior",
    "nearest_allowed",
    "quantiles",
    "value_of",
    "with_placeholders",
]
