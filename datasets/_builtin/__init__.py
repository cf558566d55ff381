"""The public data sets that can be had by name."""
