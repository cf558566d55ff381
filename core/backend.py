"""Array functions that serve both NumPy, for EM, and JAX, for the NumPyro models."""

import math
from typing import Any

import numpy as np
import scipy.special

from taskgrove._core.arrays import EitherArray
from taskgrove._core.deferred import is_jax_array, jax, jnp
from taskgrove._core.jit import bare_kernel, for_kernels


def namespace(array: EitherArray) -> Any:
    return jnp if is_jax_array(array) else np


def segment_sum(values: np.ndarray, segments: np.ndarray, count: int) -> np.ndarray:
    """Add up the entries of the first axis that are in the same segment."""
    if values.ndim == 1:
        return np.bincount(segments, values, count)
    flat = for_kernels(np.asarray(values)).reshape(len(values), math.prod(values.shape[1:]))
    totals = np.zeros((count, flat.shape[1]))
    _add_rows(flat, for_kernels(np.asarray(segments), np.int64), totals)
    return totals.reshape(count, *values.shape[1:])


@bare_kernel
def _add_rows(values: np.ndarray, segments: np.ndarray, totals: np.ndarray) -> None:
    if len(segments) != len(values):
        raise ValueError("The segments do not fit the rows.")
    for row in range(len(values)):
        if not 0 <= segments[row] < len(totals):
            raise ValueError("The segments do not fit the rows.")
        total = totals[segments[row]]
        for column in range(len(total)):
            total[column] += values[row, column]


def special_functions(array: EitherArray) -> Any:
    return jax.scipy.special if is_jax_array(array) else scipy.special
