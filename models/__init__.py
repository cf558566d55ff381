"""The generative stories, each a NumPyro model whose fields are its priors."""

from taskgrove.models._bickel import Bickel
from taskgrove.models._coalescent import Coalescent
from taskgrove.models._dirichlet_mixture import DirichletMixture
from taskgrove.models._feda import FEDA
from taskgrove.models._independent import Independent
from taskgrove.models._linear_multitask import LinearMultitask
from taskgrove.models._matrix_priors import LKJ, Barnard, InverseWishart
from taskgrove.models._matrix_stick_breaking import MatrixStickBreaking
from taskgrove.models._pooled import Pooled
from taskgrove.models._scale_diffusion import ScaleDiffusion
from taskgrove.models._tree import Tree
from taskgrove.models._weight_diffusion import WeightDiffusion

__all__ = [
    "FEDA",
    "LKJ",
    "Barnard",
    "Bickel",
    "Coalescent",
    "DirichletMixture",
    "Independent",
    "InverseWishart",
    "LinearMultitask",
    "MatrixStickBreaking",
    "Pooled",
    "ScaleDiffusion",
    "Tree",
    "WeightDiffusion",
]
