from ._base import EM, NUTS, HardEM, LaplaceEM
from ._mcmc import kernel

__all__ = ["EM", "NUTS", "HardEM", "LaplaceEM", "kernel"]
