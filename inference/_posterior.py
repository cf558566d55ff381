"""What a routine returns. Everything in it is NumPy, in standardised units."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from taskgrove.inference._diffusion import Diffusion, joint_draws
from taskgrove.inference._precision import numerics
from taskgrove.models._edges import Edges


class Mixture(NamedTuple):
    """For each task, an equal mixture of Gaussians.

    The components keep their own means and share their average covariance. That leaves the
    mixture's mean and covariance exact, at a small part of the memory.
    """

    means: Float[np.ndarray, "C K D"]
    covariance: Float[np.ndarray, "K D D"]

    def total_covariance(self) -> Float[np.ndarray, "K D D"]:
        apart = (self.means - self.means.mean(0)).swapaxes(0, 1)
        return self.covariance + apart.swapaxes(1, 2) @ apart / len(self.means)


class Ensemble(NamedTuple):
    """What each component of the mixture is conditioned on."""

    trees: Edges  # stacked
    scale_ratios: Float[np.ndarray, "C D"]  # to the scales at the mode
    grown: int  # the first this many trees were learned; the rest are stars, or were given

    @classmethod
    def of(cls, trees: list[Edges], ratios: list[np.ndarray], grown: int) -> "Ensemble":
        return cls(Edges(*map(np.stack, zip(*trees, strict=True))), np.stack(ratios), grown)

    def each_tree(self) -> list[Edges]:
        return [Edges(*tree) for tree in zip(*self.trees, strict=True)]


class Posterior(NamedTuple):
    weights: Mixture
    new_task: Mixture  # of one task, which was not seen in training
    noise: Float[np.ndarray, " K+1"]  # each task's and then the new one's; 0 for the logistic
    diffusion: Diffusion  # at the mode
    ensemble: Ensemble
    hyperparameters: dict[str, np.ndarray]
    objective: np.ndarray
    converged: bool

    def draw(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "S K D"]:
        """Independent joint draws of all the weights, spread evenly over the components."""
        trees, ratios = self.ensemble.each_tree(), self.ensemble.scale_ratios
        chosen = rng.permutation(len(trees))[:count]
        shape = (-(-count // len(chosen)), len(trees[0].parents) + 1, ratios.shape[1])
        with numerics():
            diffusion = jax.device_put(self.diffusion)
            draws = np.concatenate(
                [
                    joint_draws(
                        diffusion.stretched(ratios[c]), trees[c], rng.standard_normal(shape)
                    )
                    for c in chosen
                ]
            )
        return draws[rng.permutation(len(draws))[:count]]
