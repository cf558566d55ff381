"""Each task's rows as a Gaussian site: exactly, by EP, or by Laplace's method."""

from taskgrove.inference._sites.ep import Cavities
from taskgrove.inference._sites.in_memory import (
    ep_sites,
    residual_sizes,
    summariser,
    target_squares,
)
from taskgrove.inference._sites.laplace import LaplaceSites, TaskRows, task_rows
from taskgrove.inference._sites.on_dask import PartitionedRows

__all__ = [
    "Cavities",
    "LaplaceSites",
    "PartitionedRows",
    "TaskRows",
    "ep_sites",
    "residual_sizes",
    "summariser",
    "target_squares",
    "task_rows",
]
