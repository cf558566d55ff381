from ._editing import from_paper
from ._priors import LKJ, Barnard, InverseWishart
from ._trees import Coalescent, Tree
from ._zoo import (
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
    "from_paper",
]
