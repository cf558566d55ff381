"""Many small, related data sets: a model for each, and a tree of which share strength."""

from importlib.metadata import version

import lazy_loader

from taskgrove._core import making_lasting_objects as _making_lasting_objects

_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("taskgrove")


def __getattr__(name: str) -> object:
    with _making_lasting_objects():
        return _imported(name)
