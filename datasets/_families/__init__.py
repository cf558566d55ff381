"""How a row's target is read, and how it comes from its predictor. Each family is one file."""

from taskgrove.datasets._families.names import (
    FAMILIES,
    continuous_families,
    family_named,
    name_and_link,
    with_censoring,
    with_link,
)
from taskgrove.datasets._glm import (
    AMOUNTS,
    BINARY,
    CONTINUOUS,
    COUNTS,
    HEAVY_TAILED,
    POSITIVE,
    PROPORTIONS,
    RATINGS,
    SUCCESSES,
    ContinuousFamily,
    Expansion,
    Family,
    Forecast,
    Link,
    Log,
    TargetKind,
    not_counts,
)
