"""The settings of the whole process that make a command start and end quickly."""

import atexit
import gc
import os
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from taskgrove._core.cpus import cores
from taskgrove._core.text_files import user_path

_MOST_BYTES = 500_000_000
_DAMAGED = re.compile(r"Error reading persistent compilation cache entry for '(?P<program>[^']+)'")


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
        _trim(folder)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        # A full disk costs only a compilation.
        warnings.filterwarnings("ignore", "Error writing persistent compilation cache")


def mends_the_cache(warning: str) -> bool:
    """If JAX warns of a damaged entry, remove it. JAX writes over none, and would warn for ever."""
    damaged = _DAMAGED.match(warning)
    if damaged is None:
        return False
    for path in Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", "")).glob("*-cache"):
        if path.name.startswith(f"{damaged['program']}-"):
            with suppress(OSError):
                path.unlink()
    return True


def _trim(folder: Path) -> None:
    """Drop the oldest programs past the limit."""
    files, total = [(path, path.stat()) for path in folder.glob("*-cache")], 0
    for path, status in sorted(files, key=lambda each: -each[1].st_mtime):
        if (total := total + status.st_size) > _MOST_BYTES:
            path.unlink(missing_ok=True)
