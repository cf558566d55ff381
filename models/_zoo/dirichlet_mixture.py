"""Xue, Liao, Carin and Krishnapuram's model: tasks in a cluster share one weight vector."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core import Array, Float, dist, jax, jnp, numpyro
from taskgrove.models._likelihoods import check_rows, observe, target_distribution
from taskgrove.models._priors import (
    COMPONENTS,
    CONCENTRATION,
    DEFAULT_SPREAD,
    HALF_NORMAL,
    NOISE,
    NOISE_SPREAD,
    ROOT_SCALE,
    SCALE,
    SPREAD,
    PositivePrior,
    closed_form,
)
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.stick_breaking import StickBreaking, beta_breaks


@dataclass(frozen=True, kw_only=True)
class DirichletMixture(StickBreaking):
    """The model "xue": tasks in a cluster share one weight vector, which is called an atom.

    Each task takes one of H atoms, with probabilities from sticks v_h ~ Beta(1, α). The atoms are
    N(root, diag(scales²)). Priors are in standardised units.

    Args:
        scale: How far atoms differ. A distribution on the positive numbers, or a fixed number.
        root_scale: The size of the weights that the atoms have in common.
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs: a
            number, or a distribution to learn it. At 0, all tasks have the same. By default it is
            learned where the tasks clearly differ in noise, and is 0 elsewhere.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
        concentration: α. A larger one makes more clusters.
        components: H, where the process is cut off. The default is the number of tasks, up to 20.
    """

    scale: PositivePrior = SCALE.field(HALF_NORMAL)
    root_scale: PositivePrior = ROOT_SCALE.field(HALF_NORMAL)
    noise: PositivePrior = NOISE.field(HALF_NORMAL)
    noise_spread: PositivePrior | None = NOISE_SPREAD.field(None)
    spread: float = SPREAD.field(DEFAULT_SPREAD)
    concentration: PositivePrior = CONCENTRATION.field(closed_form("Gamma", 2.0, 1.0))
    components: int | None = COMPONENTS.field(None)

    _MOST_COMPONENTS = 20
    _CONCENTRATIONS = ("concentration",)

    _traits = Traits(em_routine="mixture", assigns="tasks", has_common_weights=True)

    def __call__(
        self, X: Any, task: Any, y: Any = None, *, num_tasks: int, likelihood: str, **extras: Any
    ) -> None:
        if y is None or extras:
            shape: dict[str, Any] = {"num_tasks": num_tasks, "likelihood": likelihood}
            return self._with_assignments(X, task, y, **shape, **extras)
        check_rows(X, task, y, num_tasks)
        # Given y, the assignments are summed out, so that plain NUTS can run. A uniform number for
        # each task then picks its atom from their posterior.
        hyper = self._hyperparameters(X.shape[1], num_tasks, likelihood)
        count = self._atom_count(num_tasks)
        atoms = self._atoms(hyper, count)
        log_shares = self._log_shares(hyper, num_tasks, count)
        rows = target_distribution(
            atoms @ jnp.asarray(X).T, hyper.noise, task, likelihood
        ).log_prob(y)
        fits = jax.ops.segment_sum(rows.T, jnp.asarray(task), num_tasks)
        picks = numpyro.sample("picks", dist.Uniform().expand([num_tasks]).to_event(1))
        passed = jnp.cumsum(jax.nn.softmax(log_shares + fits), 1)[:, :-1] < picks[:, None]
        assignments = numpyro.deterministic("assignments", passed.sum(1))
        summed = jax.nn.logsumexp(log_shares + fits, 1)
        numpyro.factor("other_atoms", (summed - fits[jnp.arange(num_tasks), assignments]).sum())
        observe(
            self,
            numpyro.deterministic("weights", atoms[assignments]),
            hyper.noise,
            X,
            task,
            y,
            likelihood,
        )

    def _log_shares(
        self, hyper: Hyperparameters, num_tasks: int, count: int
    ) -> Float[Array, "K H"]:
        breaks = beta_breaks("sticks", hyper.concentrations[0], count - 1)
        return jnp.tile(breaks.log_shares(), (num_tasks, 1))
