"""Compiling a large program of small steps, where compiling may be most of the time."""

import gc
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from taskgrove._core import jax

# On a CPU, the older code generator is quicker at both compiling and running small steps.
_ALWAYS = {"xla_cpu_use_fusion_emitters": False}
# This halves both the compiler's time and the program's speed.
_UNOPTIMISED = {"xla_backend_optimization_level": 0}


@cache
def _is_known(name: str, value: Any) -> bool:
    """XLA's options come and go."""
    try:
        jax.jit(lambda: 0, compiler_options={name: value})()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def compiled(function: Callable, *static: str, optimised: bool = False) -> Callable:
    """`jax.jit`, with these static arguments."""
    wanted = (
        (_ALWAYS if optimised else _ALWAYS | _UNOPTIMISED) if jax.default_backend() == "cpu" else {}
    )
    options: Any = {name: value for name, value in wanted.items() if _is_known(name, value)}
    return jax.jit(function, static_argnames=static, compiler_options=options or None)


# For the package's own functions, which are worth keeping.
compiled_once = cache(compiled)


def make_room(share: float = 0.8) -> None:
    """Drop JAX's compiled code once the process has used this share of its memory maps.

    Each program takes hundreds, and at Linux's limit the next compilation aborts the process. A
    long session of different priors and shapes gets there.
    """
    try:
        limit = int(Path("/proc/sys/vm/max_map_count").read_text())
        used = Path("/proc/self/maps").read_bytes().count(b"\n")
    except (OSError, ValueError):
        return
    if used > share * limit:
        jax.clear_caches()
        gc.collect()
