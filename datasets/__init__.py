"""Tables of tasks: reading them, checking them, and the data sets that can be had by name."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
