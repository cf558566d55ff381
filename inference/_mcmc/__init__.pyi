from .numpyro_kernel import kernel
from .nuts import AUXILIARY, run_nuts
from .own_models import new_targets, over_draws

__all__ = ["AUXILIARY", "kernel", "new_targets", "over_draws", "run_nuts"]
