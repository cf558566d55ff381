"""The method `nuts`: NUTS on the continuous sites, and Metropolis moves on the discrete."""

from taskgrove.inference._mcmc.numpyro_kernel import kernel
from taskgrove.inference._mcmc.nuts import AUXILIARY, run_nuts
from taskgrove.inference._mcmc.own_models import new_targets, over_draws

__all__ = ["AUXILIARY", "kernel", "new_targets", "over_draws", "run_nuts"]
