"""Routines that fit a model: EM, the paper's two routines, and MCMC."""

from taskgrove.inference._base import EM, NUTS, HardEM, LaplaceEM
from taskgrove.inference._mcmc import kernel

__all__ = ["EM", "NUTS", "HardEM", "LaplaceEM", "kernel"]
