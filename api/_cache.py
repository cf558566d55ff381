"""Where the command line keeps compiled code from one run to the next."""

import os
import sys
from pathlib import Path

from platformdirs import user_cache_path

_MOST_BYTES = 500_000_000


def keep_compiled_code() -> None:
    """This sets JAX's global options, so only the command line calls it, before JAX is imported.
    A cache that the user has set up for JAX is left as it is."""
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    home = os.environ.get("TASKGROVE_CACHE") or user_cache_path("taskgrove")
    folder = Path(home).expanduser() / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _trim(folder)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _trim(folder: Path) -> None:
    """Drop the oldest programs past the limit."""
    files, total = [(path, path.stat()) for path in folder.glob("*-cache")], 0
    for path, status in sorted(files, key=lambda each: -each[1].st_mtime):
        if (total := total + status.st_size) > _MOST_BYTES:
            path.unlink(missing_ok=True)
