"""What the families are made of: their interface, links, kinds of target, and integrals."""

from taskgrove.datasets._glm.censoring import censored
from taskgrove.datasets._glm.continuous import LEAST_AMOUNT, ContinuousFamily, by_functions
from taskgrove.datasets._glm.discrete import (
    LARGEST_COUNT,
    CountingFamily,
    DiscreteFamily,
    range_of_log_ratio,
)
from taskgrove.datasets._glm.family import CENSORED, Family, Further
from taskgrove.datasets._glm.forecast import Forecast, roots_by_row
from taskgrove.datasets._glm.links import (
    CLOGLOG,
    IDENTITY,
    LARGEST_LOG,
    LOGIT,
    PROBIT,
    Link,
    Log,
    Mirrored,
    ProbabilityLink,
)
from taskgrove.datasets._glm.quadrature import Expansion, expected
from taskgrove.datasets._glm.special import (
    log_beta_cdf,
    log_gamma_tail,
    log_rising,
    of_beta_shapes,
    quick_log_gamma,
    scaled_log_gamma,
)
from taskgrove.datasets._glm.targets import (
    AMOUNTS,
    BINARY,
    CONTINUOUS,
    COUNTS,
    HEAVY_TAILED,
    POSITIVE,
    PROPORTIONS,
    RATINGS,
    SUCCESSES,
    TargetKind,
    not_counts,
)
from taskgrove.datasets._glm.tilting import tilted_by_quadrature
