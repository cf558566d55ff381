"""What every routine is given, and what it returns."""

from taskgrove.inference._base.binding import bound
from taskgrove.inference._base.job import Job, check_memory, require_finite
from taskgrove.inference._base.joints import (
    Approximation,
    Chains,
    Draws,
    GivenAssignments,
    GivenScales,
    OnTrees,
    WithBlock,
    flat,
    has_tree_variable,
)
from taskgrove.inference._base.loadings import Loadings, TermLoadings, variances
from taskgrove.inference._base.marginals import Mixture, Predictor, TermCovariances, TermMixture
from taskgrove.inference._base.methods import (
    EM,
    METHODS,
    NUTS,
    HardEM,
    LaplaceEM,
    Method,
    PaperEM,
    checked_method,
    method_name,
)
from taskgrove.inference._base.pairing import (
    check_block,
    check_pairing,
    check_priors,
    check_table,
    check_target,
    takes_block,
)
from taskgrove.inference._base.posterior import (
    Adjustments,
    Posterior,
    approximate_posterior,
    mixture_of,
)
from taskgrove.inference._base.response import Estimate, LinearResponse, Moments, degrees_of_freedom
from taskgrove.inference._base.summary import (
    FixedSites,
    FrozenTerms,
    Summariser,
    Summary,
    noise_term,
    over_noise,
)
from taskgrove.inference._base.task_features import TaskFeatures
from taskgrove.inference._base.term_sites import TermRows, TermSites
