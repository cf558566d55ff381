"""The bases in which a term's columns are written, and how each is chosen from the rows."""

from taskgrove.datasets._bases.bars import bar_basis
from taskgrove.datasets._bases.mixed_equations import MixedRows, MixedSolution, whiteners
from taskgrove.datasets._bases.pilot import MOST_FOUND_VALUES, Sample, likeliest_shape, splines_for
from taskgrove.datasets._bases.splines import (
    USUAL_KNOTS,
    Spline,
    Tally,
    axes_for,
    spline_for,
    spline_of_size,
)
from taskgrove.datasets._bases.waves import Waves
