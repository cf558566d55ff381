"""Daumé's domain adaptation model: the weights diffuse down a tree of tasks."""

from dataclasses import dataclass
from typing import Any

from taskgrove._core import Array
from taskgrove.models._priors import SHARE, WIDE_ROOT_SCALE, PositivePrior, Spec
from taskgrove.models._zoo.base import Hyperparameters, Traits
from taskgrove.models._zoo.diffusing import Diffusing
from taskgrove.models._zoo.mixed import MixedModel

_TREE_SHARE = Spec(SHARE, "how much of the tasks' variation follows the tree")


@dataclass(frozen=True, kw_only=True)
class WeightDiffusion(MixedModel, Diffusing):
    """The model "weight-diffusion": tasks share their weights, down a tree.

    The root's weights are Normal, and move by N(0, t Λ) along an edge of length t. Priors are in
    standardised units.

    It also has the fields of every `MixedModel`, for the noise, shared terms and the likelihood.

    Args:
        scale: How far tasks differ. A distribution on the positive numbers, or a fixed number.
        root_scale: The size of the weights at the root. The default is Pareto(2.5, 1), but
            HalfNormal(1) for over 16 weights that vary, and beside `covariance`.
        spread: How far each weight's own scale strays from `scale`, as an sd in logs.
        correlation: The prior on Λ's correlations, or None for a diagonal Λ.
        covariance: An `InverseWishart` prior on Λ, in place of `scale`, `spread` and `LKJ`. The
            root is then N(0, root_scale² Λ).
        tree: A known tree, or its Newick text. By default it is drawn from the coalescent.
        inputs: "joint" if the tasks' inputs diffuse on the same tree, or "tree" to take the tree
            from the inputs alone.
        tree_share: How much of the tasks' variation follows the tree: a number from 0 to 1, or a
            distribution on that range. By default it is learned under a broad prior, but is 1 for a
            known tree, under `inputs=` and with greedy trees. 1 is the paper's model.

    Examples:
        >>> import numpyro.distributions as dist
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
        >>> model = tg.models.WeightDiffusion(scale=dist.HalfNormal(0.5), tree="((8,17),12);")
        >>> fit = tg.fit(data, model)
        >>> [sorted(clade) for clade in fit.tree.clades()]
        [['17', '8']]
    """

    root_scale: PositivePrior | None = WIDE_ROOT_SCALE.field(None)
    tree_share: PositivePrior | None = _TREE_SHARE.field(None)

    _traits = Traits(
        takes_block=True,
        methods=("em", "nuts", "laplace-em", "hard-em"),
        has_tree=True,
        has_common_weights=True,
    )

    def _own_weights(self, hyper: Hyperparameters, X: Any, task: Any, num_tasks: int) -> Array:
        return self._diffuse(hyper, X, task, num_tasks)
