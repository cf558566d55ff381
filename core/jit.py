"""Compiling sequential loops with numba, once for arrays of every size."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _MendingCache(FunctionCache):
    """A damaged file or a full disk costs a compilation. numba's own cache fails for good."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling reports damage under many types
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(sig, data)


def numba_kernel(function: Callable, **options: Any) -> Any:
    """Compile at the first call, and keep the result on disk wherever numba can write.

    numba notices a change only in the function's own file, so a kernel calls no kernel of another.
    """
    # Sums may be reordered, but -inf must keep its meaning.
    options |= {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiled._cache = _MendingCache(function)  # noqa: SLF001  (as `cache=True` does)
    return compiled
