from .numpyro_kernel import kernel
from .nuts import run_nuts
from .own_models import new_targets, over_draws, site_log_priors

__all__ = ["kernel", "new_targets", "over_draws", "run_nuts", "site_log_priors"]
