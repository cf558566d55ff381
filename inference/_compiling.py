"""Compiling a large program that has little to compute, where compiling is most of the time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

# Both trade the speed of long loops for that of the compiler. XLA's options come and go.
_HASTY: dict[str, Any] = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


@cache
def _is_known(name: str) -> bool:
    try:
        jax.jit(lambda: 0, compiler_options={name: _HASTY[name]})()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def compiled(function: Callable, *static: str, hasty: bool = True) -> Callable:
    """`jax.jit`, with these static arguments."""
    wanted = hasty and jax.default_backend() == "cpu"
    options = {name: value for name, value in _HASTY.items() if wanted and _is_known(name)}
    return jax.jit(function, static_argnames=static, compiler_options=options or None)


# For the package's own functions, which are worth keeping.
compiled_once = cache(compiled)
