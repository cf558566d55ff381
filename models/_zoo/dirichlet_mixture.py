"""Xue, Liao, Carin and Krishnapuram's model: tasks in a cluster share one weight vector."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core import Array, Float, dist, jax, jnp, numpyro
from taskgrove.datasets._families import family_named
from taskgrove.models._likelihoods import check_rows, observe, row_noise
from taskgrove.models._priors import COMPONENTS, CONCENTRATION, PositivePrior, closed_form
from taskgrove.models._zoo.base import Hyperparameters, Traits, hyperparameters_of
from taskgrove.models._zoo.stick_breaking import StickBreaking, atom_count, beta_breaks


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
            return super().__call__(X, task, y, **shape, **extras)
        check_rows(X, task, y, num_tasks)
        # Given y, the assignments are summed out, so that plain NUTS can run. A uniform number for
        # each task then picks its atom from their posterior.
        hyper = hyperparameters_of(self, X.shape[1], num_tasks, likelihood)
        count = atom_count(self, num_tasks)
        atoms = self._atoms(hyper, count)
        log_shares = self._log_shares(hyper, num_tasks, count)
        family = family_named(likelihood).given(noise=row_noise(hyper.noise, task))
        rows = family.distribution(atoms @ jnp.asarray(X).T).log_prob(y)
        fits = jax.ops.segment_sum(rows.T, jnp.asarray(task), num_tasks)
        picks = numpyro.sample("picks", dist.Uniform().expand([num_tasks]).to_event(1))
        passed = jnp.cumsum(jax.nn.softmax(log_shares + fits), 1)[:, :-1] < picks[:, None]
        assignments = numpyro.deterministic("assignments", passed.sum(1))
        summed = jax.nn.logsumexp(log_shares + fits, 1)
        numpyro.factor("other_atoms", (summed - fits[jnp.arange(num_tasks), assignments]).sum())
        weights = numpyro.deterministic("weights", atoms[assignments])
        observe(self, weights, hyper.noise, X, task, y, likelihood)

    def _log_shares(
        self, hyper: Hyperparameters, num_tasks: int, count: int
    ) -> Float[Array, "K H"]:
        breaks = beta_breaks("sticks", hyper.concentrations[0], count - 1)
        return jnp.tile(breaks.log_shares(), (num_tasks, 1))
