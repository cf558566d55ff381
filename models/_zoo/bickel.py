"""Bickel and others' distribution matching: a way to weight rows, with no generative story."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core.errors import InputError
from taskgrove.models._priors.sites import SPREAD
from taskgrove.models._priors.values import PositivePrior
from taskgrove.models._zoo.base import Model, half_normal
from taskgrove.models._zoo.independent import Independent


@dataclass(frozen=True, kw_only=True)
class Bickel(Model):
    """Each task is fitted to all the rows, weighted by p(task | x) / p(task).

    The fields are those of `Independent`, and give the ridge penalties of these fits.
    """

    scale: PositivePrior = half_normal()
    noise: PositivePrior = half_normal()
    spread: float = SPREAD

    # No field: each task is fitted to every task's rows, so none has a noise of its own.
    noise_spread = 0.0

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        raise InputError("Bickel has no generative story. Fit it with taskgrove.fit, by 'em'.")

    def _ridge(self) -> Independent:
        return Independent(scale=self.scale, noise=self.noise, spread=self.spread)
