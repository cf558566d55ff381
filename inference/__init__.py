"""Routines that fit a model: EM, the paper's two routines, and MCMC."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
