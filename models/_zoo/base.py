"""What every model shares: checked fields, traits, and the priors on its hyperparameters."""

import copy
from collections.abc import Collection
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, cast

from taskgrove._core import EitherArray, Float, InputError, listing
from taskgrove.datasets._families import Family
from taskgrove.datasets._terms import TaskBars
from taskgrove.models._likelihoods import noise_level
from taskgrove.models._priors import (
    CORRELATION_PRIOR,
    HALF_NORMAL,
    NOISE,
    NOISE_SPREAD,
    InUnits,
    PositivePrior,
    Prior,
    Spec,
    drawn,
    field_of,
    same_prior,
    specs_of,
)
from taskgrove.models._trees import Edges, star

_T = TypeVar("_T")


class Hyperparameters(NamedTuple):
    """What the weights' prior and the rows depend on. A model declares each as a `Quantity`.

    The factors are lower triangular. Times their transposes they are covariances.
    """

    step_factor: Float[EitherArray, "D D"]  # of Λ
    root_factor: Float[EitherArray, "D D"]
    noise: Float[EitherArray, "*K"] = None  # shared, or each task's; 1 if the likelihood has none
    levels: Float[EitherArray, " D"] = None  # None unless the log sds diffuse
    weight_factor: Float[EitherArray, "D D"] = None  # of R, likewise
    concentrations: Float[EitherArray, " A"] = None  # where sticks are broken
    tree_share: Float[EitherArray, ""] = None  # in MCMC. EM samples it with its trees
    block_sds: Float[EitherArray, " P"] = None  # of each coefficient of the shared block
    # The factors of the groupings' correlations, flat, and one after another.
    level_factors: Float[EitherArray, " F"] = None
    autocorrelation: Float[EitherArray, ""] = None  # under ar(), of residuals a step apart


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a model declares of itself, so that nothing need ask which class it is."""

    name: str | None = None  # in the table of models. `traits_of` fills it in
    methods: tuple[str, ...] = ("em", "nuts")
    em_routine: str = "weights"
    is_generative: bool = True  # whether tables can be drawn from it
    has_tree: bool = False
    diffuses_scales: bool = False  # rather than the weights themselves
    assigns: str | None = None  # "tasks" or "weights", to a mixture's atoms
    shares: bool = True  # anything at all, besides the priors
    has_common_weights: bool = False  # around which the tasks' own vary
    takes_block: bool = False  # of shared weights, curves and groupings
    borrows_rows: bool = False  # whether a task is fitted to the others' rows too

    @property
    def is_pooled(self) -> bool:
        """Whether all tasks have the very same weights."""
        return self.takes_block and self.shares and not self.has_common_weights

    @property
    def has_atoms(self) -> bool:
        return self.assigns is not None


class Model:
    """A frozen dataclass of priors, in standardised units, that is called as a NumPyro model.

    `model(X, task, y=None, *, num_tasks, likelihood)` takes X with a first column of ones, and
    each row's task as a number from 0. Some models also take `block=`, for shared weights, curves
    and groupings. Their `extras` are `offset`, `trials`, `sample_weight`, `se`, `rating_shares`
    and `target`. `taskgrove.prepare` makes these arguments.
    """

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]
        noise: PositivePrior
        noise_spread: PositivePrior | None

    _traits: ClassVar[Traits] = Traits()

    if not TYPE_CHECKING:

        def __getattribute__(self, name: str) -> Any:
            """Show users a NumPyro distribution where a field holds a default's `Prior`."""
            value = super().__getattribute__(name)
            if isinstance(value, Prior):
                value = vars(self)[name] = value.distribution()
            return value

    def __post_init__(self) -> None:
        for name, spec in specs_of(self).items():
            value = field_of(self, name)
            if not isinstance(value, InUnits):
                object.__setattr__(self, name, spec.kind.check(name, value))
            elif spec.units is None:
                served = [field for field, each in specs_of(self).items() if each.units is not None]
                raise InputError(
                    f"{name} has no units. Here in_units goes with {listing(served, 8)}."
                )

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str
    ) -> None:
        raise NotImplementedError

    def _hyperpriors(self, size: int, num_tasks: int, bars: TaskBars | None) -> Hyperparameters:
        """Declare how the hyperparameters of the weights come from the priors."""
        raise NotImplementedError

    def _known_edges(self, num_tasks: int) -> Edges | None:
        """Return the tree that the weights diffuse on, or None where it is latent."""
        return star(num_tasks)


@dataclass(frozen=True, kw_only=True)
class Generative(Model):
    """A model from which rows can be drawn, and whose tasks may each have their own noise."""

    noise: PositivePrior = NOISE.field(HALF_NORMAL)
    noise_spread: PositivePrior | None = NOISE_SPREAD.field(None)


# A model's hooks are private, so that users see only its fields. These reach them.


def hyperpriors_of(
    model: Model, size: int, num_tasks: int, likelihood: str, bars: TaskBars | None = None
) -> Hyperparameters:
    """Declare all the hyperparameters, with the noise. NumPyro and EM both run this."""
    priors = field_of(model, "noise"), field_of(model, "noise_spread")
    declared = model._hyperpriors(size, num_tasks, bars)  # noqa: SLF001
    return declared._replace(noise=noise_level(*priors, num_tasks, likelihood))


def hyperparameters_of(
    model: Model, size: int, num_tasks: int, likelihood: str, bars: TaskBars | None = None
) -> Hyperparameters:
    """Draw the hyperparameters, as the first lines of the NumPyro model."""
    return Hyperparameters(*drawn(*hyperpriors_of(model, size, num_tasks, likelihood, bars)))


def known_edges(model: Model, num_tasks: int) -> Edges | None:
    return model._known_edges(num_tasks)  # noqa: SLF001


def active_specs(model: Model, likelihood: Family, parts: Collection[str] = ()) -> dict[str, Spec]:
    """Return the specs of the fields that bear on a fit whose table has these parts."""
    idle = replaced_fields(model)
    if "se" in parts:
        has_noise = changed(model, "noise") or "noise" in parts
        idle += ["noise_spread"] if has_noise else ["noise", "noise_spread"]
    elif "no bar" in parts or not (likelihood.is_conjugate or "targets" in parts):
        idle.append("noise_spread")
    return {
        name: spec
        for name, spec in specs_of(model).items()
        if name not in idle and (likelihood.has_noise or not spec.needs_noise)
        if spec.part is None or spec.part in (*parts, *likelihood.fields)
    }


def replaced_fields(model: Model) -> list[str]:
    """List the fields whose place another has taken. None still turns correlations off."""
    return [
        name
        for name, spec in specs_of(model).items()
        if spec.replaced_by and field_of(model, spec.replaced_by) is not None
        if field_of(model, name) is not None or spec.kind is not CORRELATION_PRIOR
    ]


def changed(model: Model, *names: str) -> list[str]:
    """List those of these fields that do not hold their defaults."""
    values = vars(model)
    return [
        name
        for name, default in _defaults_of(cast(Any, model.__class__)).items()
        if name in names and values[name] is not default and not same_prior(values[name], default)
    ]


@cache
def _defaults_of(cls: Any) -> dict[str, Any]:
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(cls)
    }


def with_fields(model: _T, **values: Any) -> _T:
    """Copy a model with other fields, passing over the checks, which are for users' values."""
    result = copy.copy(model)
    vars(result).update(values)
    return result
