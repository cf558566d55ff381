"""Many small, related data sets: a model for each, and a tree of which share strength."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from taskgrove import datasets, inference, models
from taskgrove._comparing import compare
from taskgrove._comparison import Comparison
from taskgrove._fit import Fit, load
from taskgrove._fitting import fit, prepare
from taskgrove._sensitivity import Sensitivity, sensitivity
from taskgrove._simulation import simulate
from taskgrove._validation import Validation, validate
from taskgrove.datasets import Tasks
from taskgrove.datasets._errors import InputError, TaskgroveWarning
from taskgrove.models import Tree

if TYPE_CHECKING:
    from taskgrove import plots, structured
    from taskgrove._estimators import MultitaskClassifier, MultitaskRegressor
    from taskgrove._explore import explore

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

# These bring in scikit-learn, matplotlib or numba, which most programs need not wait for.
_LATE = {
    "MultitaskClassifier": "_estimators",
    "MultitaskRegressor": "_estimators",
    "explore": "_explore",
    "plots": "plots",
    "structured": "structured",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'taskgrove' has no attribute {name!r}")
    module = import_module(f"taskgrove.{_LATE[name]}")
    return module if name == _LATE[name] else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE})
