"""How much of the star's Λ a tree keeps.

On the star, a few clusters of tasks pass for strong correlations among the weights, and for unequal
scales. Whitened by those, the differences within a cluster look as large as those between, and the
tree loses it. So while the chains warm up, the correlations C become κ C + (1 - κ) I, and the logs
of the slopes' scales keep a share γ of their distance from their mean. κ and γ are those that the
chains' trees make likeliest, under the model's own prior on C.
"""

import numpy as np

from taskgrove._core import Int
from taskgrove.datasets._terms import SLOPES, TaskBars
from taskgrove.inference._forests import DenseBlock, log_evidences
from taskgrove.inference._gaussian import Diffusion
from taskgrove.models._priors import unit_diagonal
from taskgrove.models._trees import Edges

_OF_CORRELATIONS = np.array([0.0, 0.3, 0.6, 0.85, 1.0])  # the values of κ
_OF_SCALES = np.array([0.0, 0.5, 1.0])  # and of γ
_LAST = np.array([len(_OF_CORRELATIONS), len(_OF_SCALES)]) - 1  # of their places
_STEPS = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])


class Shape:
    """That of a diffusion which was fitted on the star, under the prior LKJ(`eta`)."""

    def __init__(self, diffusion: Diffusion, eta: float, bars: TaskBars | None = None) -> None:
        self._diffusion = diffusion
        self._eta = eta
        # Only centred columns are slopes here. The others also move a task's level.
        places = np.arange(len(diffusion.step_factor))
        slopes = places[SLOPES] if bars is None else places[np.logical_not(bars.has_level)]
        covariance = np.asarray(diffusion.step_factor @ diffusion.step_factor.T)
        self._log_sds = np.log(covariance.diagonal()) / 2
        self._correlations = unit_diagonal(covariance)
        self._from_mean = np.zeros(len(places))  # of the logs of the slopes' scales
        if len(slopes):
            self._from_mean[slopes] = self._log_sds[slopes] - self._log_sds[slopes].mean()
        self._places = _LAST  # of the present κ and γ

    def _at(self, places: Int[np.ndarray, "C 2"]) -> tuple[np.ndarray, np.ndarray]:
        """Return Λ's factor at each of these places, and the log prior of its correlations."""
        kappa, gamma = _OF_CORRELATIONS[places[:, :1, None]], _OF_SCALES[places[:, 1:]]
        sds = np.exp(self._log_sds - (1 - gamma) * self._from_mean)
        factors = np.linalg.cholesky(
            kappa * self._correlations + (1 - kappa) * np.eye(sds.shape[1])
        )
        log_priors = 2 * (self._eta - 1) * np.log(factors.diagonal(0, 1, 2)).sum(1)
        return sds[:, :, None] * factors, log_priors

    def tuned_on(self, trees: Edges) -> Diffusion:
        """Take the best of the present κ and γ and of their neighbours, on a stack of trees."""
        near = self._places + _STEPS
        near = near[((near >= 0) & (near <= _LAST)).all(1)]
        factors, log_priors = self._at(near)
        by_factor, by_tree = np.divmod(
            np.arange(len(near) * len(trees.parents)), len(trees.parents)
        )
        pairs = Edges(trees.parents[by_tree], trees.lengths[by_tree]), factors[by_factor]
        evidences = log_evidences(DenseBlock.none(self._diffusion), *pairs).reshape(len(near), -1)
        best = np.argmax(np.fmax(log_priors + evidences.mean(1), -np.inf))
        self._places = near[best]
        return self._diffusion._replace(step_factor=factors[best])
