"""The kinds of predictor that a row may have besides its mean's, and which families take each."""

import numpy as np

from taskgrove.datasets._glm import COUNTS, SUCCESSES, Family

ZERO = "zero"  # the log odds of an extra zero
HURDLE = "hurdle"  # the log odds of any zero
DISPERSION = "dispersion"  # the log of the noise's sd, or of the family's own parameter
CLASS = "class"  # one for each class but the first
OPTIONS = {ZERO: "zero_formula", HURDLE: "hurdle_formula", DISPERSION: "dispersion_formula"}


def name_of_part(kind: str) -> str:
    """Name a part as `Fit.estimates` does, where a hurdle's is "zero" too."""
    return ZERO if kind == HURDLE else kind


def _is_positive(family: Family) -> bool:
    """Say whether its target is continuous, and cannot be zero."""
    excludes = family.target_kind.excludes
    return not family.is_discrete and excludes is not None and bool(excludes(np.zeros(1))[0])


def takes_part(family: Family, kind: str) -> bool:
    """Say whether such a predictor means something beside this family's mean."""
    if kind == DISPERSION:
        return family.has_noise or (family.differs_by_target and not family.further)
    counts = (COUNTS,) if kind == HURDLE else (COUNTS, SUCCESSES)
    return family.target_kind in counts or _is_positive(family)
