"""The M-step: the mode of the hyperparameters, under the model's own priors."""

from taskgrove.inference._mstep.block import BlockEvidence
from taskgrove.inference._mstep.evidence import Evidence, TreeEvidence, differentiated
from taskgrove.inference._mstep.hyperprior import Hyperprior
from taskgrove.inference._mstep.objective import Point
from taskgrove.inference._mstep.search import Expectation, Search
