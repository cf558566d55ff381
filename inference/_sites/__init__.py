"""Each task's rows as a Gaussian site: exactly, by EP, or by Laplace's method."""

from taskgrove.inference._sites.in_memory import summariser
from taskgrove.inference._sites.laplace import LaplaceSites, TaskRows, task_rows
from taskgrove.inference._sites.on_dask import PartitionedRows

__all__ = ["LaplaceSites", "PartitionedRows", "TaskRows", "summariser", "task_rows"]
