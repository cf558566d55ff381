"""How much of the star's Λ a tree keeps.

On the star, a few clusters of tasks pass for strong correlations among the weights, and for unequal
scales. Whitened by those, the differences within a cluster look as large as those between, and the
tree loses it. So while the chains warm up, the correlations C become κ C + (1 - κ) I, and the logs
of the slopes' scales keep a share γ of their distance from their mean. κ and γ are those that the
chains' trees make likeliest, under the model's own prior on C.
"""

from collections.abc import Sequence

import numpy as np

from taskgrove.datasets._terms import SLOPES, TaskBars
from taskgrove.inference._gaussian import Diffusion, evidence_of
from taskgrove.models._priors import unit_diagonal
from taskgrove.models._trees import Edges

_OF_CORRELATIONS = (0.0, 0.3, 0.6, 0.85, 1.0)  # the values of κ
_OF_SCALES = (0.0, 0.5, 1.0)  # and of γ


class Shape:
    """That of a diffusion which was fitted on the star, under the prior LKJ(`eta`)."""

    def __init__(self, diffusion: Diffusion, eta: float, bars: TaskBars | None = None) -> None:
        self._diffusion = diffusion
        self._eta = eta
        # Only centred columns are slopes here. The others also move a task's level.
        places = np.arange(len(diffusion.step_factor))
        self._slopes = places[SLOPES] if bars is None else places[np.logical_not(bars.has_level)]
        covariance = np.asarray(diffusion.step_factor @ diffusion.step_factor.T)
        self._log_sds = np.log(covariance.diagonal()) / 2
        self._correlations = unit_diagonal(covariance)
        self._places = [len(_OF_CORRELATIONS) - 1, len(_OF_SCALES) - 1]  # of the present κ and γ

    def _at(self, places: Sequence[int]) -> tuple[Diffusion, float]:
        """With the log prior of its correlations."""
        kappa, gamma = _OF_CORRELATIONS[places[0]], _OF_SCALES[places[1]]
        logs = self._log_sds.copy()
        if len(slopes := logs[self._slopes]):
            logs[self._slopes] -= (1 - gamma) * (slopes - slopes.mean())
        factor = np.linalg.cholesky(kappa * self._correlations + (1 - kappa) * np.eye(len(logs)))
        log_prior = 2 * (self._eta - 1) * np.log(factor.diagonal()).sum()
        return self._diffusion._replace(step_factor=np.exp(logs)[:, None] * factor), log_prior

    def tuned_on(self, trees: Sequence[Edges]) -> Diffusion:
        """The best of the present κ and γ, and of their neighbours on the grid."""

        def objective(places: list[int]) -> float:
            diffusion, log_prior = self._at(places)
            return log_prior + np.mean([evidence_of(diffusion, tree) for tree in trees])

        first, second = self._places
        near = [[first + a, second + b] for a, b in ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))]
        on_grid = [
            x for x in near if 0 <= x[0] < len(_OF_CORRELATIONS) and 0 <= x[1] < len(_OF_SCALES)
        ]
        self._places = max(on_grid, key=objective)
        return self._at(self._places)[0]
