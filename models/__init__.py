"""The generative stories, each a NumPyro model whose fields are its priors."""

from taskgrove.models._priors.matrices import LKJ, Barnard, InverseWishart
from taskgrove.models._trees.coalescent import Coalescent
from taskgrove.models._trees.tree import Tree
from taskgrove.models._zoo.bickel import Bickel
from taskgrove.models._zoo.dirichlet_mixture import DirichletMixture
from taskgrove.models._zoo.feda import FEDA
from taskgrove.models._zoo.independent import Independent
from taskgrove.models._zoo.linear_multitask import LinearMultitask
from taskgrove.models._zoo.matrix_stick_breaking import MatrixStickBreaking
from taskgrove.models._zoo.pooled import Pooled
from taskgrove.models._zoo.scale_diffusion import ScaleDiffusion
from taskgrove.models._zoo.weight_diffusion import WeightDiffusion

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
