"""Rows in series: their times, and the correlation that ar(time, group) gives their residuals."""

from taskgrove.datasets._series.autoregression import PART, Autoregression
from taskgrove.datasets._series.clock import days_of
from taskgrove.datasets._series.links import Links, Neighbours
