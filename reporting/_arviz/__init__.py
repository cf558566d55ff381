"""Draws for ArviZ, and its checks of them. Its names are imported at their first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
