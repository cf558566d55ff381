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


class Posterior(NamedTuple):
    weights: Mixture
    new_task: Mixture  # of one task, which was not seen in training
    noise: Float[np.ndarray, " K+1"]  # each task's and then the new one's; 0 for the logistic
    diffusion: Diffusion
    trees: Edges  # stacked, one for each component
    hyperparameters: dict[str, np.ndarray]
    objective: np.ndarray
    converged: bool

    def each_tree(self) -> list[Edges]:
        return [Edges(*tree) for tree in zip(*self.trees, strict=True)]

    def draw(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "S K D"]:
        """Independent joint draws of all the weights, spread evenly over the trees."""
        trees = self.each_tree()
        chosen = [trees[index] for index in rng.permutation(len(trees))[:count]]
        shape = (-(-count // len(chosen)), len(trees[0].parents) + 1, self.weights.means.shape[2])
        with numerics():
            diffusion = jax.device_put(self.diffusion)
            draws = np.concatenate(
                [joint_draws(diffusion, tree, rng.standard_normal(shape)) for tree in chosen]
            )
        return draws[rng.permutation(len(draws))[:count]]
