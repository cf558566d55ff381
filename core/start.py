"""The settings of the whole process that make a command start and end quickly."""

import atexit
import gc
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from taskgrove._core.cpus import cores
from taskgrove._core.text_files import user_path

_MOST_BYTES = 500_000_000
_TROUBLE = re.compile(
    r"Error (?P<action>reading|writing) persistent compilation cache entry for '(?P<program>[^']+)'"
)


def start_quickly() -> None:
    """A process that has imported JAX already belongs to another program, and is left alone."""
    if "jax" in sys.modules:
        return
    # The libraries make a million lasting objects. Searching them for garbage, as they are made
    # and again at the exit, would take a sixth of a short command.
    gc.set_threshold(100_000, 5, 5)
    atexit.register(gc.freeze)
    # The search waits for each of its thousands of small calls, so a hand-over only delays them.
    os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "0")
    # Arrow's own allocator reserves a gigabyte of addresses, which a cap such as ulimit's counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        _keep_compiled_code()


def has_a_spare_core() -> bool:
    """For a helper. It would have no head start in a process that has imported JAX already."""
    return cores() > 1 and "jax" not in sys.modules


def _keep_compiled_code() -> None:
    home = os.environ.get("TASKGROVE_CACHE") or user_cache_path("taskgrove")
    folder = user_path(home) / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def mends_the_cache(warning: str) -> bool:
    """Whether this is JAX's warning of its cache, which costs only a compilation.

    JAX writes over no damaged entry, and writes nothing at all beside an entry whose time of use is
    missing. So those are removed.
    """
    trouble = _TROUBLE.match(warning)
    if trouble is None:
        return False
    for path in Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", "")).glob("*-cache"):
        if trouble["action"] == "reading":
            spoilt = path.name.startswith(f"{trouble['program']}-")
        else:
            used = path.with_name(path.name.removesuffix("cache") + "atime")
            spoilt = "-atime" in warning and not used.exists()
        if spoilt:
            with suppress(OSError):
                path.unlink()
    return True
