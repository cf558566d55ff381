"""A model with other priors, and a model in words or as Python."""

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

__all__ = [
    "MATRIX_PRIORS",
    "adjustable",
    "changed_fields",
    "described",
    "in_standard_units",
    "in_words",
    "loosened",
    "model_code",
    "parts_of",
    "spelled",
    "with_priors",
]
