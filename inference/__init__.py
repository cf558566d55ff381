"""Routines that fit a model: EM, the paper's two routines, and MCMC."""

from taskgrove.inference._kernel import kernel
from taskgrove.inference._methods import EM, NUTS, HardEM, LaplaceEM

__all__ = ["EM", "NUTS", "HardEM", "LaplaceEM", "kernel"]
