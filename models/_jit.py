"""Compiling sequential loops with numba, once for arrays of every size."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable, **options: Any) -> Any:
    """Compile at the first call, and keep the result on disk wherever numba can write.

    numba notices a change only in the function's own file, so a kernel calls no kernel of another.
    """
    # Sums may be reordered, but -inf must keep its meaning.
    options |= {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return numba.njit(**options)(function)
