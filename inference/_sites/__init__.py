"""Each task's rows as a Gaussian site: exactly, by EP, or by Laplace's method."""

from taskgrove.inference._sites.cavities import LEAST_REMAINDER, row_sites
from taskgrove.inference._sites.in_memory import EPSites, ep_sites, summariser
from taskgrove.inference._sites.laplace import LaplaceSites, TaskRows, task_rows
from taskgrove.inference._sites.on_dask import PartitionedRows, PartitionedSites
from taskgrove.inference._sites.serial import SerialRows
from taskgrove.inference._sites.sums import exact_summary, residual_sums, target_squares, task_sites
from taskgrove.inference._sites.whole_tasks import MOST_INTEGRATED, typical_variance
