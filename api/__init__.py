"""Many small, related data sets: a model for each, and a tree of which share strength."""

from importlib.metadata import version

from taskgrove import datasets, inference, models
from taskgrove._fit import Fit, load
from taskgrove._fitting import fit, prepare
from taskgrove._simulation import simulate
from taskgrove._validation import Validation, validate
from taskgrove.datasets import Tasks
from taskgrove.datasets._errors import InputError, TaskgroveWarning
from taskgrove.models import Tree

__version__ = version("taskgrove")
__all__ = [
    "Fit",
    "InputError",
    "TaskgroveWarning",
    "Tasks",
    "Tree",
    "Validation",
    "datasets",
    "fit",
    "inference",
    "load",
    "models",
    "prepare",
    "simulate",
    "validate",
]
