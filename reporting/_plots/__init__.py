"""The pictures. Each takes arrays and frames, and knows nothing of a fit."""

from taskgrove.reporting._plots.by_task import gains, targets, weights
from taskgrove.reporting._plots.checks import (
    coverage,
    prior_predictive,
    reliability,
    residuals,
    shifts,
    trace,
)
from taskgrove.reporting._plots.curves import curve, curves_by_level, surface
from taskgrove.reporting._plots.effects import caterpillar, forest
from taskgrove.reporting._plots.fitting import quantile_residuals, rootogram, tails
from taskgrove.reporting._plots.means import MOST_SERIES, along_a_column, fits_along, in_rows
from taskgrove.reporting._plots.picture import Picture, to_uri
from taskgrove.reporting._plots.sharing import losses, shrinkage, similarity
from taskgrove.reporting._plots.splits import split
from taskgrove.reporting._plots.style import thinned, to_png
from taskgrove.reporting._plots.survival import Survival, survival
from taskgrove.reporting._plots.text import short, short_names
from taskgrove.reporting._plots.trees import Groups, for_a_phone, heat_map, plot_tree, tree_alone
from taskgrove.reporting._plots.validation import Agreement, plot_validation
