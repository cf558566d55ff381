"""The work on rows is written once, for NumPy on the host and for JAX on a GPU."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from scipy.sparse import csc_array

from taskgrove._core.arrays import EitherArray


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def namespace(array: EitherArray) -> Any:
    return jnp if isinstance(array, jax.Array) else np


def segment_sum(values: EitherArray, segments: EitherArray, count: int) -> EitherArray:
    """Add up the entries of the first axis that are in the same segment."""
    if namespace(values) is jnp:
        return jax.ops.segment_sum(values, segments, count)
    if values.ndim == 1:
        return np.bincount(segments, values, count)
    places = np.ones(len(values)), segments, np.arange(len(values) + 1)
    flat = values.reshape(len(values), math.prod(values.shape[1:]))
    return (csc_array(places, (count, len(values))) @ flat).reshape(count, *values.shape[1:])


def special_functions(array: EitherArray) -> Any:
    return jax.scipy.special if isinstance(array, jax.Array) else scipy.special
