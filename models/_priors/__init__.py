"""What a model's fields may hold, and how those priors are run: by NumPyro, or by EM in NumPy."""

from taskgrove.models._priors.factors import FactorPrior
from taskgrove.models._priors.forms import FORMS
from taskgrove.models._priors.kinds import (
    AUTOCORRELATION,
    BLOCK_SCALE,
    CORRELATION_PRIOR,
    FIXED_SPREAD,
    OPTIONAL_SPREAD,
    POSITIVE,
    POSITIVE_OR_USUAL,
    SHARE,
    between,
)
from taskgrove.models._priors.lines import (
    correlation_factor,
    positive,
    root_factor,
    standard_normal,
    step_factor,
    straying,
    straying_sds,
    wishart_factor,
)
from taskgrove.models._priors.matrices import (
    LKJ,
    Barnard,
    CorrelationPrior,
    InverseWishart,
    MatrixPrior,
    matrix_distribution,
    sized,
    unit_diagonal,
    weak_lkj,
)
from taskgrove.models._priors.prior import (
    Prior,
    as_prior,
    closed_form,
    closed_form_of,
    for_numpyro,
    is_learned,
    least_of,
    quantiles,
    stretched,
    stretched_distribution,
)
from taskgrove.models._priors.quantities import (
    Quantity,
    Variable,
    constant,
    drawn,
    exp,
    floored,
    gathered,
    in_order,
)
from taskgrove.models._priors.specs import (
    COMPONENTS,
    CONCENTRATION,
    CORRELATION,
    COVARIANCE,
    DEFAULT_SPREAD,
    HALF_NORMAL,
    INPUTS,
    NOISE,
    NOISE_SPREAD,
    OF_A_WEIGHT,
    ROOT_SCALE,
    SCALE,
    SPREAD,
    TREE,
    WIDE,
    WIDE_ROOT_SCALE,
    Spec,
    field_of,
    fields_with_leaf,
    prior_of,
    specs_of,
)
from taskgrove.models._priors.tape import Tape, Taped
from taskgrove.models._priors.values import (
    InUnits,
    PositivePrior,
    TextPrior,
    checked_number,
    checked_prior,
    in_units,
    is_zero,
    same_prior,
    text_priors,
)
