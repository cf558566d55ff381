"""What the two mixtures share: atoms around a root, and sticks that choose among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from taskgrove._core import Array, Float, dist, jnp, numpyro
from taskgrove.datasets._terms import TaskBars
from taskgrove.models._likelihoods import observe
from taskgrove.models._priors import (
    DEFAULT_SPREAD,
    HALF_NORMAL,
    ROOT_SCALE,
    SCALE,
    SPREAD,
    PositivePrior,
    field_of,
    gathered,
    positive,
    root_factor,
    standard_normal,
    step_factor,
)
from taskgrove.models._zoo.base import Generative, Hyperparameters, hyperparameters_of


class Breaks(NamedTuple):
    """The logs of the share of a stick that is taken, and of the share that is left."""

    taken: Float[Array, "... H-1"]
    left: Float[Array, "... H-1"]

    def log_shares(self) -> Float[Array, "... H"]:
        """The last atom takes all that is left."""
        zero = jnp.zeros_like(self.left[..., :1])
        before = jnp.concatenate([zero, jnp.cumsum(self.left, -1)], -1)
        return before + jnp.concatenate([self.taken, zero], -1)


def beta_breaks(name: str, concentration: Array, *shape: int) -> Breaks:
    """Beta(1, α), as 1 - exp(-E / α) for an exponential E: under a small α, Beta rounds to 1."""
    left = -numpyro.sample(name, dist.Exponential().expand(shape).to_event(len(shape)))
    return Breaks(jnp.log(-jnp.expm1(left / concentration)), left / concentration)


@dataclass(frozen=True, kw_only=True)
class StickBreaking(Generative):
    """Atoms are N(root, diagonal Λ), and each weight of each task comes from one of them."""

    scale: PositivePrior = SCALE.field(HALF_NORMAL)
    root_scale: PositivePrior = ROOT_SCALE.field(HALF_NORMAL)
    spread: float = SPREAD.field(DEFAULT_SPREAD)

    _MOST_COMPONENTS: ClassVar[int]
    _CONCENTRATIONS: ClassVar[tuple[str, ...]]

    def _log_shares(self, hyper: Hyperparameters, num_tasks: int, count: int) -> Array:
        """The log probability of each of `count` atoms, for each assignment."""
        raise NotImplementedError

    def _atoms(self, hyper: Hyperparameters, count: int) -> Float[Array, "H D"]:
        size = len(hyper.step_factor)
        root = hyper.root_factor @ standard_normal("root", size)
        return root + standard_normal("steps", count, size) @ hyper.step_factor.T

    def _weights(self, hyper: Hyperparameters, num_tasks: int, count: int) -> Float[Array, "K D"]:
        atoms = self._atoms(hyper, count)
        log_shares = self._log_shares(hyper, num_tasks, count)
        choice = dist.CategoricalLogits(log_shares, validate_args=False)
        # There is one assignment for each task, or for each of its weights.
        assignments = numpyro.sample("assignments", choice.to_event())
        return atoms[assignments.reshape(num_tasks, -1), jnp.arange(atoms.shape[1])]

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str, **extras: Any
    ) -> None:
        hyper = hyperparameters_of(self, X.shape[1], num_tasks, likelihood)
        weights = self._weights(hyper, num_tasks, atom_count(self, num_tasks))
        weights = numpyro.deterministic("weights", weights)
        observe(self, weights, hyper.noise, X, task, y, likelihood, **extras)

    def _hyperpriors(self, size: int, num_tasks: int, bars: TaskBars | None) -> Hyperparameters:
        concentrations = [positive(name, field_of(self, name)) for name in self._CONCENTRATIONS]
        return Hyperparameters(
            step_factor(field_of(self, "scale"), self.spread, None, size),
            root_factor(field_of(self, "root_scale"), size),
            concentrations=gathered(concentrations, np.arange(len(concentrations))),
        )


def atom_count(model: Any, num_tasks: int) -> int:
    return model.components or max(min(num_tasks, model._MOST_COMPONENTS), 2)  # noqa: SLF001


def model_with_assignments(model: Any) -> Callable[..., None]:
    """The mixture's model with its assignments as a site, even where they could be summed out."""
    return partial(StickBreaking.__call__, model)


def one_tasks_weights(model: Any, hyper: Hyperparameters, count: int) -> Float[Array, " D"]:
    return model._weights(hyper, 1, count)[0]  # noqa: SLF001
