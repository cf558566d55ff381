"""Each task's rows as a Gaussian site: exactly, by EP, or by Laplace's method."""

from taskgrove.inference._sites.ep import Cavities
from taskgrove.inference._sites.in_memory import (
    ep_sites,
    exact_summary,
    residual_sums,
    summariser,
    target_squares,
    whole_task_sites,
)
from taskgrove.inference._sites.laplace import LaplaceSites, TaskRows, task_rows
from taskgrove.inference._sites.on_dask import PartitionedRows
from taskgrove.inference._sites.whole_tasks import MOST_INTEGRATED, typical_variance

__all__ = [
    "MOST_INTEGRATED",
    "Cavities",
    "LaplaceSites",
    "PartitionedRows",
    "TaskRows",
    "ep_sites",
    "exact_summary",
    "residual_sums",
    "summariser",
    "target_squares",
    "task_rows",
    "typical_variance",
    "whole_task_sites",
]
