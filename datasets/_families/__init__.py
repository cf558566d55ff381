"""How a row's target is read, and how it comes from its predictor. Each family is one file."""

from taskgrove.datasets._families.family import Family
from taskgrove.datasets._families.forecast import Forecast
from taskgrove.datasets._families.links import Link, Log
from taskgrove.datasets._families.names import FAMILIES, family_named
from taskgrove.datasets._families.quadrature import Expansion
from taskgrove.datasets._families.targets import (
    BINARY,
    CONTINUOUS,
    COUNTS,
    HEAVY_TAILED,
    RATINGS,
    SUCCESSES,
    TargetKind,
    not_counts,
)
