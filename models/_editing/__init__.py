"""A model with other priors, and a model in words or as Python."""

from taskgrove.models._editing.spelling import (
    ARGUMENTS,
    changed_fields,
    described,
    in_words,
    model_code,
    spelled,
)
from taskgrove.models._editing.swapping import adjustable, in_standard_units, loosened, with_priors

__all__ = [
    "ARGUMENTS",
    "adjustable",
    "changed_fields",
    "described",
    "in_standard_units",
    "in_words",
    "loosened",
    "model_code",
    "spelled",
    "with_priors",
]
