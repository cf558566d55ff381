"""Daumé's multitask model: tasks share which weights are large, and not their values."""

from dataclasses import dataclass, replace
from typing import Any

from taskgrove._core import jnp, numpyro
from taskgrove.datasets._terms import TaskBars
from taskgrove.models._likelihoods import observe
from taskgrove.models._priors import (
    CORRELATION_PRIOR,
    DEFAULT_SPREAD,
    FIXED_SPREAD,
    HALF_NORMAL,
    LKJ,
    OF_A_WEIGHT,
    POSITIVE,
    ROOT_SCALE,
    SCALE,
    SPREAD,
    CorrelationPrior,
    PositivePrior,
    Spec,
    closed_form,
    correlation_factor,
    field_of,
    standard_normal,
    straying,
)
from taskgrove.models._zoo.base import Hyperparameters, Traits, hyperparameters_of
from taskgrove.models._zoo.diffusing import Diffusing

_LEVEL = Spec(POSITIVE, "the typical size of a weight", strays_by="level_spread", units=OF_A_WEIGHT)
# Here these two are of log sds, which have no units.
_SCALE = replace(SCALE, units=None)
_ROOT_SCALE = replace(ROOT_SCALE, units=None)
_LEVEL_SPREAD = Spec(FIXED_SPREAD, "how far each weight's level strays", offsets="level_offsets")
_WEIGHT_CORRELATION = Spec(CORRELATION_PRIOR, "how a task's weights go together")


@dataclass(frozen=True, kw_only=True)
class ScaleDiffusion(Diffusing):
    """The model "scale-diffusion": tasks share which weights are large, and not their values.

    Log sds s diffuse down a tree of tasks, by N(0, t Λ) along an edge of length t, and w_k ~ N(0,
    diag(e^s_k) R diag(e^s_k)). Priors are in standardised units.

    Args:
        level: The typical size of a weight. A distribution on the positive numbers, or a fixed
            number.
        level_spread: How far each weight's own level strays from `level`, as an sd in logs.
        scale: How far tasks differ in s.
        root_scale: The sd of the root's s, around the logs of those levels.
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs: a
            number, or a distribution to learn it. At 0, all tasks have the same. By default it is
            learned where the tasks clearly differ in noise, and is 0 elsewhere.
        spread: How far the scale of each entry of s strays from `scale`, as an sd in logs.
        correlation: The prior on Λ's correlations, or None for a diagonal Λ.
        covariance: An `InverseWishart` prior on Λ, in place of `scale`, `spread` and the `LKJ` of
            `correlation`.
        weight_correlation: The prior on R, or None for uncorrelated weights.
        tree: A known tree, or its Newick text. By default it is drawn from the coalescent.
        inputs: "joint" if the tasks' inputs diffuse on the same tree, or "tree" to take the tree
            from the inputs alone.
    """

    level: PositivePrior = _LEVEL.field(HALF_NORMAL)
    level_spread: float = _LEVEL_SPREAD.field(DEFAULT_SPREAD)
    scale: PositivePrior = _SCALE.field(closed_form("HalfNormal", 0.5))
    root_scale: PositivePrior = _ROOT_SCALE.field(closed_form("HalfNormal", 0.25))
    spread: float = SPREAD.field(0.0)
    weight_correlation: CorrelationPrior = _WEIGHT_CORRELATION.field(LKJ(10))

    _traits = Traits(
        methods=("em", "nuts", "hard-em"), em_routine="scales", has_tree=True, diffuses_scales=True
    )

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str, **extras: Any
    ) -> None:
        size = X.shape[1]
        hyper = hyperparameters_of(self, size, num_tasks, likelihood)
        log_sds = jnp.log(hyper.levels) + self._diffuse(hyper, X, task, num_tasks)
        sds = jnp.exp(numpyro.deterministic("log_sds", log_sds))
        standard = standard_normal("innovations", num_tasks, size) @ hyper.weight_factor.T
        weights = numpyro.deterministic("weights", sds * standard)
        observe(self, weights, hyper.noise, X, task, y, likelihood, **extras)

    def _hyperpriors(self, size: int, num_tasks: int, bars: TaskBars | None) -> Hyperparameters:
        levels = straying("level", field_of(self, "level"), self.level_spread, size)
        factor = correlation_factor("weight_correlation", self.weight_correlation, size)
        return (
            super()
            ._hyperpriors(size, num_tasks, bars)
            ._replace(levels=levels, weight_factor=factor)
        )
