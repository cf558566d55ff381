"""The settings under which compiled code runs. They are scoped, so that no other library's
results change."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import jax
import scipy.linalg  # noqa: F401  (JAX borrows SciPy's LAPACK, which must be loaded to be limited)
from threadpoolctl import ThreadpoolController

from taskgrove.inference._compiling import make_room

_thread_pools = cache(ThreadpoolController)


@contextmanager
def numerics() -> Iterator[None]:
    started = time.monotonic()
    # On matrices this small, BLAS threads only compete with JAX's own.
    with jax.enable_x64(True), _thread_pools().limit(limits=1, user_api="blas"):
        yield
    if time.monotonic() - started > 0.5:  # anything quicker has compiled little
        make_room()
