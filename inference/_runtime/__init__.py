"""Precision, compilation and optimisers. Nothing here knows of models."""

from taskgrove.inference._runtime.anderson import Anderson, Move
from taskgrove.inference._runtime.compiling import compiled, compiled_once
from taskgrove.inference._runtime.curvature import Curvature, RecentCurvature, WholeCurvature
from taskgrove.inference._runtime.optimisers import (
    aitken_extrapolation,
    is_stationary,
    laplace_draws,
    laplace_root,
    lbfgs_ascent,
    measured_curvature,
    preconditioner,
    quasi_newton_ascent,
)
from taskgrove.inference._runtime.precision import numerics
