"""The families whose rows have several predictors: for zeros, for a dispersion, or for classes."""

from taskgrove.datasets._joint.categorical import CLASSES, MOST_CLASSES, Categorical
from taskgrove.datasets._joint.compound import WithParts, with_parts
from taskgrove.datasets._joint.expansions import JointExpansion, JointForecast, outer, times
from taskgrove.datasets._joint.joint import JointFamily, is_joint, slopes_by_differences
from taskgrove.datasets._joint.parts import (
    CLASS,
    DISPERSION,
    HURDLE,
    OPTIONS,
    ZERO,
    name_of_part,
    takes_part,
)
