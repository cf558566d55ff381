"""The public data sets that can be had by name."""

from taskgrove.datasets._builtin.loaders import load, load_frame
