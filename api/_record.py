"""Everything that a fit knows."""

from typing import NamedTuple

from taskgrove.datasets._scaling import Scaling
from taskgrove.datasets._schema import Schema
from taskgrove.inference import EM
from taskgrove.inference._posterior import Posterior
from taskgrove.models._base import Model


class Record(NamedTuple):
    model: Model
    method: EM
    seed: int
    schema: Schema
    scaling: Scaling
    posterior: Posterior
    row_counts: tuple[int, ...]  # of each task
    warnings: tuple[str, ...]
