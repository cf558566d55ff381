"""Many small, related data sets: a model for each, and a tree of which share strength."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from taskgrove import datasets
from taskgrove.datasets._errors import InputError, TaskgroveWarning
from taskgrove.datasets._lazy import lazy_names

if TYPE_CHECKING:
    from taskgrove import inference, models, plots, structured
    from taskgrove._comparing import compare
    from taskgrove._comparison import Comparison
    from taskgrove._estimators import MultitaskClassifier, MultitaskRegressor
    from taskgrove._explore import explore
    from taskgrove._fit import Fit, load
    from taskgrove._fitting import fit, prepare
    from taskgrove._sensitivity import Sensitivity, sensitivity
    from taskgrove._simulation import simulate
    from taskgrove._validation import Validation, validate
    from taskgrove.datasets import Tasks
    from taskgrove.models import Tree
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "Comparison": "_comparison",
            "Fit": "_fit",
            "MultitaskClassifier": "_estimators",
            "MultitaskRegressor": "_estimators",
            "Sensitivity": "_sensitivity",
            "Tasks": "datasets",
            "Tree": "models",
            "Validation": "_validation",
            "compare": "_comparing",
            "explore": "_explore",
            "fit": "_fitting",
            "inference": "inference",
            "load": "_fit",
            "models": "models",
            "plots": "plots",
            "prepare": "_fitting",
            "sensitivity": "_sensitivity",
            "simulate": "_simulation",
            "structured": "structured",
            "validate": "_validation",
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
