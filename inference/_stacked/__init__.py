"""Rows with several predictors: their sites, their forecasts, and each part's own posterior."""

from taskgrove.inference._stacked.forecasts import JointPredictor, joint_cavity
from taskgrove.inference._stacked.sites import StackedCavities, StackedSites
from taskgrove.inference._stacked.views import Picks, part_of
