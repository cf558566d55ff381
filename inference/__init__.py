"""Routines that fit a model: EM, the paper's two routines, and MCMC."""

from taskgrove.inference._base.methods import EM, NUTS, HardEM, LaplaceEM
from taskgrove.inference._mcmc.numpyro_kernel import kernel

__all__ = ["EM", "NUTS", "HardEM", "LaplaceEM", "kernel"]
