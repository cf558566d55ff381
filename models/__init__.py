"""The generative stories, each a NumPyro model whose fields are its priors."""

from taskgrove.models._coalescent import Coalescent
from taskgrove.models._independent import Independent
from taskgrove.models._linear_multitask import LinearMultitask
from taskgrove.models._pooled import Pooled
from taskgrove.models._priors import LKJ
from taskgrove.models._tree import Tree
from taskgrove.models._weight_diffusion import WeightDiffusion

__all__ = [
    "LKJ",
    "Coalescent",
    "Independent",
    "LinearMultitask",
    "Pooled",
    "Tree",
    "WeightDiffusion",
]
