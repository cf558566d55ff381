"""The settings of the whole process that make a command start and end quickly."""

import atexit
import gc
import os
import sys

from platformdirs import user_cache_path

from taskgrove._core.text_files import user_path
from taskgrove._core.threads import cores

_MOST_BYTES = 500_000_000


def _is_new_process() -> bool:
    """A command starts before NumPy is imported. Any other process is another program's."""
    return "numpy" not in sys.modules


def start_quickly() -> None:
    """Set up a command's own process, and leave another program's alone."""
    if not _is_new_process():
        return
    # The libraries make a million lasting objects. Searching them for garbage, as they are made
    # and again at the exit, would take a sixth of a short command.
    gc.set_threshold(100_000, 5, 5)
    atexit.register(gc.freeze)
    # A fit waits for the result of each call of JAX, so a hand-over only delays it.
    os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "0")
    # Arrow's own allocator reserves a gigabyte of addresses, which a cap such as ulimit's counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        _keep_compiled_code()


def has_a_spare_core() -> bool:
    """Say whether a helper could make its imports beside this process's, on a core of its own."""
    return cores() > 1 and _is_new_process()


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
