"""A model with other priors, and a model in words or as Python."""

from taskgrove.models._editing.own_priors import (
    adjustable_sites,
    loosened_sites,
    own_fields,
    with_site_priors,
)
from taskgrove.models._editing.paper import from_paper
from taskgrove.models._editing.regression import REGRESSION_NOISE, as_regression
from taskgrove.models._editing.spelling import (
    MATRIX_PRIORS,
    changed_fields,
    described,
    in_words,
    model_code,
    parts_of,
    spelled,
)
from taskgrove.models._editing.swapping import adjustable, in_standard_units, loosened, with_priors
