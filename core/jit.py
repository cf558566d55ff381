"""Compiling sequential loops with numba, once for arrays of every size."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from taskgrove._core.steps import BareCompiler, as_step

_OPTIONS: Any = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},  # sums may be reordered, but -inf must keep its meaning
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def _source_files(function: Any) -> set[str]:
    """Return a kernel's own file, and those of the kernels that it calls."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    called = [each.function for each in named if isinstance(each, _Kernel)]
    return {function.__code__.co_filename}.union(*map(_source_files, called))


class _MendingCache(FunctionCache):
    """A cache in which a damaged file, a full disk or a changed kernel costs only a compilation.

    Under numba's own, a truncated index raises `UnpicklingError` at every later call, a full disk
    raises `OSError`, and a kernel returns stale results after an edit of one that it calls.
    """

    def _index_key(self, sig: Any, codegen: Any) -> tuple:
        files = sorted(_source_files(self._py_func))
        sources = b"".join(Path(file).read_bytes() for file in files)
        return (*super()._index_key(sig, codegen), zlib.crc32(sources))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's own first sets up the whole compiler, which took a sixth of a short script.
            # Compiled code needs only the runtime.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling reports damage under many types
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(sig, data)


class _Kernel:
    """A function that Python or other kernels may call. Nothing is done for it until then."""

    def __init__(self, function: Callable, options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.function = function
        self._options = _OPTIONS | options

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)

    @cached_property
    def compiled(self) -> Any:
        """What Python calls."""
        pipeline = None if self._options.get("_nrt", True) else BareCompiler
        compiled: Any = numba.njit(**self._options, pipeline_class=pipeline)(self.function)
        with suppress(RuntimeError):  # neither the package's folder nor the user's is writable
            compiled._cache = _MendingCache(self.function)  # noqa: SLF001  (as `cache=True` does)
        return compiled

    @cached_property
    def _numba_type_(self) -> Any:
        """What numba takes it for, inside another kernel."""
        return as_step(self.function, self._options)


def numba_kernel(function: Callable, **options: Any) -> Any:
    """Compile at the first call, and keep the result on disk wherever numba can write."""
    return _Kernel(function, options)


def bare_kernel(function: Callable, **options: Any) -> Any:
    """Compile a kernel that makes no array, and so need not count references to those it is given.

    In a sequence of small steps, that counting would take most of the time. It also compiles
    more quickly.
    """
    return numba_kernel(function, _nrt=False, **options)


def inlined(function: Callable) -> Any:
    """Compile a small step of kernels, which makes no array, into each place that calls it."""
    return numba_kernel(function, _nrt=False, forceinline=True)


def for_kernels(values: np.ndarray, dtype: type = float) -> np.ndarray:
    """Make an array contiguous and writeable, since numba compiles again for any other kind."""
    is_plain = values.flags.carray and values.dtype == dtype
    return values if is_plain else np.array(values, dtype, order="C")
