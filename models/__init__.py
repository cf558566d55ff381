"""The generative stories, each a NumPyro model whose fields are its priors."""

from taskgrove.models._priors import LKJ, Barnard, InverseWishart
from taskgrove.models._trees import Coalescent, Tree
from taskgrove.models._zoo import (
    FEDA,
    Bickel,
    DirichletMixture,
    Independent,
    LinearMultitask,
    MatrixStickBreaking,
    Pooled,
    ScaleDiffusion,
    WeightDiffusion,
)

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
