"""Each task's rows as a Gaussian site: exactly, by EP, or by Laplace's method."""

from taskgrove.inference._sites.in_memory import EPSites, summariser, whole_task_sites
from taskgrove.inference._sites.laplace import LaplaceSites, TaskRows, task_rows
from taskgrove.inference._sites.on_dask import PartitionedRows
from taskgrove.inference._sites.sums import exact_summary, residual_sums, target_squares, task_sites
from taskgrove.inference._sites.whole_tasks import MOST_INTEGRATED, typical_variance

__all__ = [
    "MOST_INTEGRATED",
    "EPSites",
    "LaplaceSites",
    "PartitionedRows",
    "TaskRows",
    "exact_summary",
    "residual_sums",
    "summariser",
    "target_squares",
    "task_rows",
    "task_sites",
    "typical_variance",
    "whole_task_sites",
]
