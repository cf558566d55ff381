"""The settings under which compiled code runs. They are scoped, so that no other library's
results change."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import jax
import scipy.linalg  # noqa: F401  (JAX borrows SciPy's LAPACK, which must be loaded to be limited)
from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)


@contextmanager
def numerics() -> Iterator[None]:
    # On matrices this small, BLAS threads only compete with JAX's own.
    with jax.enable_x64(True), _thread_pools().limit(limits=1, user_api="blas"):
        yield
