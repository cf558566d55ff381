"""Where the intercept stands among a task's weights, and so among the columns of X."""

import numpy as np

from taskgrove._core import Float

INTERCEPT = 0
SLOPES = slice(1, None)  # the other weights, which belong to the features, in their order
ROOT_INTERCEPT_SD = 10**0.5  # the prior sd of the overall intercept, over that of a slope


def with_intercept(
    of_slopes: Float[np.ndarray, "*N D-1"], of_intercept: float = 1.0
) -> Float[np.ndarray, "*N D"]:
    """Give values for the features, along the last axis, one more for the intercept."""
    own = np.full((*np.shape(of_slopes)[:-1], 1), of_intercept)
    return np.concatenate([own, of_slopes], -1)
