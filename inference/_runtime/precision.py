"""The settings under which compiled code runs. They are scoped, so that no other library's
results change."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (JAX borrows SciPy's LAPACK, which must be loaded to be limited)
from threadpoolctl import ThreadpoolController

from taskgrove._core import InputError, double_precision
from taskgrove.inference._runtime.compiling import make_room

_thread_pools = cache(ThreadpoolController)
# NumPyro's stack of handlers and the limit on BLAS are the whole process's.
_turn = threading.RLock()


@cache
def _first_to_compute() -> int:
    return os.getpid()


def _refuse_a_fork() -> None:
    """The threads on which JAX compiles do not survive one, and it would wait for them for ever."""
    if "jax" in sys.modules and _first_to_compute() != os.getpid():
        raise InputError(
            "This process was forked from one that had already used JAX, which would hang in "
            "it. Start the workers with multiprocessing.get_context('spawn'), or use joblib."
        )


@contextmanager
def numerics() -> Iterator[None]:
    """Double precision and one BLAS thread, for one Python thread at a time."""
    _refuse_a_fork()
    with _turn:
        started = time.monotonic()
        # On matrices this small, BLAS threads only compete with JAX's own.
        with double_precision(), _thread_pools().limit(limits=1, user_api="blas"):
            yield
        _refuse_a_fork()  # which notes this process, if JAX has just been imported
        if time.monotonic() - started > 0.5:  # anything quicker has compiled little
            make_room()
