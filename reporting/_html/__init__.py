"""The report, and a notebook's view of a fit."""
