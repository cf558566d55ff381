"""What every routine is given, and what it returns."""

from taskgrove.inference._base.binding import bound, priors_only, with_fields
from taskgrove.inference._base.doubt import Doubt, Moments, degrees_of_freedom, half_width
from taskgrove.inference._base.job import Job, check_memory, require_finite
from taskgrove.inference._base.joints import (
    Approximation,
    Chains,
    GivenAssignments,
    GivenScales,
    OnTrees,
    WithBlock,
    flat,
    has_tree_site,
)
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
    Mixture,
    Posterior,
    Terms,
    TermSpread,
    approximate_posterior,
)
from taskgrove.inference._base.summary import (
    FixedSites,
    Summariser,
    Summary,
    noise_term,
    over_noise,
)
from taskgrove.inference._base.terms import TermRows, TermSites, sparse_rows, term_variance

__all__ = [
    "EM",
    "METHODS",
    "NUTS",
    "Approximation",
    "Chains",
    "Doubt",
    "FixedSites",
    "GivenAssignments",
    "GivenScales",
    "HardEM",
    "Job",
    "LaplaceEM",
    "Method",
    "Mixture",
    "Moments",
    "OnTrees",
    "PaperEM",
    "Posterior",
    "Summariser",
    "Summary",
    "TermRows",
    "TermSites",
    "TermSpread",
    "Terms",
    "WithBlock",
    "approximate_posterior",
    "bound",
    "check_block",
    "check_memory",
    "check_pairing",
    "check_priors",
    "check_table",
    "check_target",
    "checked_method",
    "degrees_of_freedom",
    "flat",
    "half_width",
    "has_tree_site",
    "method_name",
    "noise_term",
    "over_noise",
    "priors_only",
    "require_finite",
    "sparse_rows",
    "takes_block",
    "term_variance",
    "with_fields",
]
