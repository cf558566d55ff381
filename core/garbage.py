"""Sparing the garbage collector the million lasting objects that the libraries make."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 10_000  # objects


@contextmanager
def making_lasting_objects() -> Iterator[None]:
    """The collector waits meanwhile, and then takes all that was made for old. Otherwise it would
    search each object once in every generation. Its settings end as they began."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled and gc.get_count()[0] > _MANY and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # into the oldest generation
        if was_enabled:
            gc.enable()
