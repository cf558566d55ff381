from . import datasets, inference, models, plots, structured
from ._core import InputError, TaskgroveWarning
from ._estimators import MultitaskClassifier, MultitaskRegressor
from ._evaluation import Comparison, LeaveOneOut, ResidualCheck
from ._explore import explore
from ._fit import Fit, Part, fit, load, prepare, simulate
from ._judging import Sensitivity, Validation, compare, sensitivity, validate
from .datasets import Tasks
from .models import Tree
from .models._priors import in_units

__version__: str
__all__ = [
    "Comparison",
    "Fit",
    "InputError",
    "LeaveOneOut",
    "MultitaskClassifier",
    "MultitaskRegressor",
    "Part",
    "ResidualCheck",
    "Sensitivity",
    "TaskgroveWarning",
    "Tasks",
    "Tree",
    "Validation",
    "compare",
    "datasets",
    "explore",
    "fit",
    "in_units",
    "inference",
    "load",
    "models",
    "plots",
    "prepare",
    "sensitivity",
    "simulate",
    "structured",
    "validate",
]
