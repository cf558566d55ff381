"""What every model shares: checked fields, and a place in compiled code as a pytree."""

from dataclasses import MISSING, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpyro.distributions as dist
from jaxtyping import Float

from taskgrove._core.arrays import EitherArray
from taskgrove._core.errors import InputError, whole_number
from taskgrove.models._likelihoods.observing import noise_level
from taskgrove.models._priors.matrices import LKJ, Barnard, InverseWishart
from taskgrove.models._priors.values import (
    PositivePrior,
    checked_number,
    checked_prior,
    register_fields,
    same_prior,
)
from taskgrove.models._trees.edges import Edges, star

POSITIVE_FIELDS = (
    "scale",
    "root_scale",
    "noise",
    "noise_spread",
    "level",
    "concentration",
    "feature_concentration",
)
SPREAD_FIELDS = ("spread", "level_spread")
# The sites that are in units of a spread.
OFFSETS = {
    "spread": "scale_offsets",
    "level_spread": "level_offsets",
    "noise_spread": "noise_offsets",
}
MATRIX_FIELDS = ("correlation", "weight_correlation", "covariance")


class Hyperparameters(NamedTuple):
    """The factors are lower triangular. Times their transposes they are covariances."""

    step_factor: Float[EitherArray, "D D"]  # of Λ
    root_factor: Float[EitherArray, "D D"]
    noise: Float[EitherArray, "*K"] | None  # shared, or each task's
    levels: Float[EitherArray, " D"] = None  # None unless the log sds diffuse
    weight_factor: Float[EitherArray, "D D"] = None  # of R, likewise
    concentrations: tuple[EitherArray, ...] = ()  # where sticks are broken


def default_prior(family: type, *arguments: float) -> Any:
    """A field whose default is made late, so that importing starts no device."""
    return field(default_factory=lambda: family(*arguments))


def half_normal(scale: float = 1.0) -> Any:
    return default_prior(dist.HalfNormal, scale)


class Model:
    """A frozen dataclass of priors, in standardised units, that is called as a NumPyro model.

    `model(X, task, y=None, *, num_tasks, likelihood)` takes X with a first column of ones, and
    each row's task as a number from 0. `taskgrove.prepare` makes these arguments.
    """

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]
        noise: PositivePrior
        noise_spread: PositivePrior

    def __init_subclass__(cls) -> None:
        leaves = (*POSITIVE_FIELDS, *MATRIX_FIELDS, *SPREAD_FIELDS, "_bound")
        register_fields(cls, leaves, switches=("noise_spread",))

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            object.__setattr__(self, name, _checked(name, getattr(self, name)))

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        raise NotImplementedError

    def _hyperparameters(self, size: int, num_tasks: int, likelihood: str) -> Hyperparameters:
        """The first lines of the story. EM runs these same lines to get its priors."""
        raise NotImplementedError

    def _noise(self, num_tasks: int, likelihood: str) -> Float[EitherArray, "*K"] | None:
        return noise_level(self.noise, self.noise_spread, num_tasks, likelihood)

    def _known_edges(self, num_tasks: int) -> Edges | None:
        """The tree that the story diffuses on, or None where it is latent."""
        return star(num_tasks)

    def _idle_fields(self, likelihood: str) -> list[str]:
        """Those that have no bearing on a fit."""
        idle = ["noise", "noise_spread"] if likelihood == "logistic" else []
        if getattr(self, "covariance", None) is not None:
            idle += ["scale", "spread"]
            if getattr(self, "correlation", None) is not None:  # None still makes Λ diagonal
                idle.append("correlation")
        return idle

    def _changed(self, *names: str) -> list[str]:
        """Those of these fields that do not hold their defaults."""
        defaults = {
            each.name: each.default if each.default_factory is MISSING else each.default_factory()
            for each in fields(self)
            if each.name in names
        }
        return [name for name in defaults if not same_prior(getattr(self, name), defaults[name])]


def _checked(name: str, value: Any) -> Any:
    if name in POSITIVE_FIELDS:
        return checked_prior(name, value, zero=name == "noise_spread")
    if name in SPREAD_FIELDS:
        return checked_number(name, value, zero=True)
    if name == "components" and value is not None:
        return whole_number(value, name, 2)
    if name == "covariance" and not isinstance(value, InverseWishart | None):
        raise InputError(f"covariance takes taskgrove.models.InverseWishart(), not {value!r}.")
    if name in MATRIX_FIELDS[:2] and not isinstance(value, LKJ | Barnard | None):
        raise InputError(
            f"{name} takes taskgrove.models.LKJ(eta) or Barnard(), or None for none, not {value!r}."
        )
    return value
