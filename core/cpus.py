"""How many cores there are to use. This imports nothing slow."""

import os


def cores() -> int:
    """Those that this process may use, or fewer if `OMP_NUM_THREADS` says so, as under joblib."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(usable or 1, int(asked)) if asked.isdecimal() else usable or 1, 1)
