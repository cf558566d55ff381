"""Bickel and others' distribution matching: a way to weight rows, with no generative model."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core import InputError
from taskgrove.models._priors import (
    DEFAULT_SPREAD,
    HALF_NORMAL,
    NOISE,
    SCALE,
    SPREAD,
    PositivePrior,
    field_of,
)
from taskgrove.models._zoo.base import Model, Traits
from taskgrove.models._zoo.independent import Independent


@dataclass(frozen=True, kw_only=True)
class Bickel(Model):
    """The model "bickel": each task is fitted to all the rows, weighted by p(task | x) / p(task).

    The fields give the ridge penalties of these fits, in standardised units. It is no generative
    model, so only `em` fits it.

    Args:
        scale: The size of the weights. A distribution on the positive numbers, or a fixed number.
        noise: The residual sd of a continuous target.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
    """

    scale: PositivePrior = SCALE.field(HALF_NORMAL)
    noise: PositivePrior = NOISE.field(HALF_NORMAL)
    spread: float = SPREAD.field(DEFAULT_SPREAD)

    # No field: each task is fitted to every task's rows, so none has a noise of its own.
    noise_spread = 0.0

    _traits = Traits(methods=("em",), em_routine="bickel", is_generative=False, borrows_rows=True)

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        raise InputError("Bickel is not a generative model. Fit it with taskgrove.fit, by 'em'.")


def ridge_of(model: Any) -> Independent:
    """The model of each task's weighted fit."""
    return Independent(**{name: field_of(model, name) for name in ("scale", "noise", "spread")})
