"""Compiling sparse, sequential loops with numba."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable) -> Any:
    """Compile at the first call, and keep the result on disk wherever numba can write.

    numba notices a change only in the function's own file, so a kernel calls no kernel of another.
    """
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return numba.njit(nogil=True)(function)
