"""JAX and NumPyro, imported at their first use.

Importing them takes longer than most fits, and a default fit needs neither. A module that such a
fit imports takes `jax`, `jnp`, `numpyro` and `dist` from here, and touches them only inside its
functions. In a signature it writes `Array`, `Distribution` or a quoted type.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeGuard


class _Scope(threading.local):
    """JAX's precision is set for each thread."""

    waiting: ExitStack | None = None  # a `double_precision` that was entered before JAX was needed


_scope = _Scope()


@contextmanager
def double_precision() -> Iterator[None]:
    """Run JAX in float64, whether it has been imported already or is first used inside."""
    with ExitStack() as stack:
        if _scope.waiting is None:
            _scope.waiting = stack
            stack.callback(setattr, _scope, "waiting", None)
        if "jax" in sys.modules:
            _raise_precision()
        yield


def _raise_precision() -> None:
    stack, _scope.waiting = _scope.waiting, None
    if stack is not None:
        stack.enter_context(import_module("jax").enable_x64(True))


class _Deferred:
    """A stand-in for a module. `importlib`'s lazy modules could not raise the precision."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # doctest and inspect ask these of every global
            raise AttributeError(attribute)
        _raise_precision()
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax import Array
    from numpyro.distributions import Distribution
else:
    jax = _Deferred("jax")
    jnp = _Deferred("jax.numpy")
    numpyro = _Deferred("numpyro")
    dist = _Deferred("numpyro.distributions")
    Array = Distribution = Any


def jitted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Apply `jax.jit` at the first call."""
    compiled = cache(lambda: jax.jit(function))

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        _raise_precision()
        return compiled()(*arguments, **keywords)

    return call


def is_jax_array(value: object) -> bool:
    """Say whether this is one of JAX's arrays or tracers, without importing JAX."""
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def is_distribution(value: object) -> TypeGuard[Distribution]:
    """Say whether this is a NumPyro distribution, without importing NumPyro."""
    return isinstance(value, getattr(sys.modules.get("numpyro.distributions"), "Distribution", ()))


__all__ = [
    "Array",
    "Distribution",
    "dist",
    "double_precision",
    "is_distribution",
    "is_jax_array",
    "jax",
    "jitted",
    "jnp",
    "numpyro",
]
