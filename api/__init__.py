"""Many small, related data sets: a model for each, and a tree of which share strength."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from taskgrove import datasets
from taskgrove._core.errors import InputError, TaskgroveWarning
from taskgrove._core.lazy import lazy_names

if TYPE_CHECKING:
    from taskgrove import inference, models, plots, structured
    from taskgrove._estimators import MultitaskClassifier, MultitaskRegressor
    from taskgrove._evaluation.comparison import Comparison
    from taskgrove._evaluation.contest import compare
    from taskgrove._evaluation.prior_sensitivity import Sensitivity, sensitivity
    from taskgrove._evaluation.validation import Validation, validate
    from taskgrove._explore import explore
    from taskgrove._fit.fitting import fit, prepare
    from taskgrove._fit.result import Fit, load
    from taskgrove._fit.simulation import simulate
    from taskgrove.datasets import Tasks
    from taskgrove.models import Tree
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "Comparison": "_evaluation.comparison",
            "Fit": "_fit.result",
            "MultitaskClassifier": "_estimators",
            "MultitaskRegressor": "_estimators",
            "Sensitivity": "_evaluation.prior_sensitivity",
            "Tasks": "datasets",
            "Tree": "models",
            "Validation": "_evaluation.validation",
            "compare": "_evaluation.contest",
            "explore": "_explore",
            "fit": "_fit.fitting",
            "inference": "inference",
            "load": "_fit.result",
            "models": "models",
            "plots": "plots",
            "prepare": "_fit.fitting",
            "sensitivity": "_evaluation.prior_sensitivity",
            "simulate": "_fit.simulation",
            "structured": "structured",
            "validate": "_evaluation.validation",
        },
    )

__version__ = version("taskgrove")
__all__ = [
    "Comparison",
    "Fit",
    "InputError",
    "MultitaskClassifier",
    "MultitaskRegressor",
    "Sensitivity",
    "TaskgroveWarning",
    "Tasks",
    "Tree",
    "Validation",
    "compare",
    "datasets",
    "explore",
    "fit",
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
