"""Many small, related data sets: a model for each, and a tree of which share strength."""

import gc as _gc
from importlib.metadata import version

import lazy_loader

_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("taskgrove")


def __getattr__(name: str) -> object:
    """The libraries make a million lasting objects, so the search for garbage waits meanwhile."""
    was_enabled = _gc.isenabled()
    _gc.disable()
    try:
        return _imported(name)
    finally:
        if was_enabled:
            _gc.enable()
