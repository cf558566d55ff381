"""Dunson, Xue and Carin's matrix stick-breaking: tasks may share some weights and not others."""

from dataclasses import dataclass

from taskgrove._core import Array, Float, jnp
from taskgrove.models._priors import (
    COMPONENTS,
    CONCENTRATION,
    POSITIVE,
    PositivePrior,
    Spec,
    closed_form,
)
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.stick_breaking import Breaks, StickBreaking, beta_breaks

_FEATURE_CONCENTRATION = Spec(POSITIVE, "how readily a weight takes new values")


@dataclass(frozen=True, kw_only=True)
class MatrixStickBreaking(StickBreaking):
    """The model "matrix-stick-breaking": tasks may share some weights and not others.

    Weight j of task k takes its value from one of H atoms, by the sticks `U[k, h] · V[j, h]`. The
    atoms are N(root, diag(scales²)). Priors are in standardised units.

    Args:
        scale: How far atoms differ. A distribution on the positive numbers, or a fixed number.
        root_scale: The size of the weights that the atoms have in common.
        noise: The residual sd of a continuous target.
        noise_spread: How far each task's own residual sd strays from `noise`, as an sd in logs: a
            number, or a distribution to learn it. At 0, all tasks have the same. By default it is
            learned where the tasks clearly differ in noise, and is 0 elsewhere.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
        concentration: α, where U ~ Beta(1, α). A larger one makes tasks share fewer weights.
        feature_concentration: β, where V ~ Beta(1, β). A larger one gives a weight more values.
        components: H, where the process is cut off. The default is the number of tasks, up to 10.
    """

    concentration: PositivePrior = CONCENTRATION.field(closed_form("Gamma", 2.0, 2.0))
    feature_concentration: PositivePrior = _FEATURE_CONCENTRATION.field(
        closed_form("Gamma", 2.0, 2.0)
    )
    components: int | None = COMPONENTS.field(None)

    _MOST_COMPONENTS = 10
    _CONCENTRATIONS = ("concentration", "feature_concentration")

    _traits = Traits(em_routine="mixture", assigns="weights", has_common_weights=True)

    def _log_shares(
        self, hyper: Hyperparameters, num_tasks: int, count: int
    ) -> Float[Array, "K D H"]:
        alpha, beta = hyper.concentrations
        u = beta_breaks("task_sticks", alpha, num_tasks, 1, count - 1)
        v = beta_breaks("sticks", beta, len(hyper.step_factor), count - 1)
        # 1 - U V = (1 - U) + U (1 - V)
        return Breaks(u.taken + v.taken, jnp.logaddexp(u.left, u.taken + v.left)).log_shares()
