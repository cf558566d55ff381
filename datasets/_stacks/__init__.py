"""Rows with several predictors: each one's own scaling, and all their columns side by side."""

from taskgrove.datasets._stacks.scalings import with_other_scalings
from taskgrove.datasets._stacks.stacking import by_predictor, stacked
