"""Compiling a large program of small steps, where compiling may be most of the time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

# On a CPU, the older code generator is quicker at both compiling and running small steps.
_ALWAYS = {"xla_cpu_use_fusion_emitters": False}
# This halves both the compiler's time and the program's speed.
_HASTY = {"xla_backend_optimization_level": 0}


@cache
def _is_known(name: str, value: Any) -> bool:
    """XLA's options come and go."""
    try:
        jax.jit(lambda: 0, compiler_options={name: value})()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def compiled(function: Callable, *static: str, hasty: bool = True) -> Callable:
    """`jax.jit`, with these static arguments."""
    wanted = (_ALWAYS | _HASTY if hasty else _ALWAYS) if jax.default_backend() == "cpu" else {}
    options: Any = {name: value for name, value in wanted.items() if _is_known(name, value)}
    return jax.jit(function, static_argnames=static, compiler_options=options or None)


# For the package's own functions, which are worth keeping.
compiled_once = cache(compiled)
