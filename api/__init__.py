"""Many small, related data sets: a model for each, and a tree of which share strength."""

from importlib.metadata import version

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("taskgrove")
