"""The losses ℓ, each with its conjugate ℓ*(u) = max over z of uz - ℓ(z)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from taskgrove.inference.structured._planes import HINGE, LOGISTIC, SQUARED_HINGE


class Loss(NamedTuple):
    code: int
    flat_below: float  # a plane with less slack than this cannot matter
    steepest: float  # its largest slope, past which ℓ* is infinite
    value: Callable[[np.ndarray], np.ndarray]
    conjugate: Callable[[np.ndarray], np.ndarray]


def _negative_entropy(u: np.ndarray) -> np.ndarray:
    return -entr(u.clip(0, 1)) - entr(1 - u.clip(0, 1))


LOSSES = {
    "squared-hinge": Loss(SQUARED_HINGE, 0.0, np.inf, lambda z: z.clip(0) ** 2, lambda u: u**2 / 4),
    "hinge": Loss(HINGE, 0.0, 1.0, lambda z: z.clip(0), np.zeros_like),
    "logistic": Loss(LOGISTIC, -np.inf, 1.0, lambda z: np.logaddexp(0, z), _negative_entropy),
}
