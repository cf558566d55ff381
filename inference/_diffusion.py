"""Tree messages in the weights' own coordinates: the evidence, its gradient and the posterior."""

from typing import NamedTuple

import jax
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from taskgrove.inference import _messages
from taskgrove.inference._messages import Gaussian, Site
from taskgrove.models._arrays import EitherArray
from taskgrove.models._edges import Edges


class Diffusion(NamedTuple):
    """All that the weights' posterior depends on, but for the tree."""

    sites: Site
    step_factor: Float[EitherArray, "D D"]
    root_factor: Float[EitherArray, "D D"]

    def whitened(self) -> tuple[Site, Float[Array, "D D"]]:
        """The sites and the root's factor, where Λ is the identity."""
        root_factor = solve_triangular(self.step_factor, self.root_factor, lower=True)
        return _messages.whiten(self.sites, self.step_factor), root_factor

    def stretched(self, ratios: Float[np.ndarray, " D"]) -> "Diffusion":
        """The same, with each weight's scale multiplied by its ratio."""
        return self._replace(step_factor=ratios[:, None] * np.asarray(self.step_factor))

    def upward(self, edges: Edges) -> _messages.Messages:
        sites, root_factor = self.whitened()
        return _messages.upward(sites, edges, root_factor)


def log_evidence(diffusion: Diffusion, edges: Edges) -> Float[Array, ""]:
    """log ∫ p(w) Π site_k(w_k) dw. Its first derivatives are right, except in the edges' lengths.

    The gradient in a site is E[w] for the shift and -E[w w'] / 2 for the precision. Supplying it
    saves differentiating through the tree.
    """
    sites, root_factor = diffusion.whitened()
    messages = _messages.upward(jax.lax.stop_gradient(sites), edges, root_factor)
    mean, covariance = _messages.marginals(jax.lax.stop_gradient(messages))
    second_moment = covariance + mean[:, :, None] * mean[:, None, :]
    expected = (sites.shift * mean).sum() - (sites.precision * second_moment).sum() / 2
    return messages.log_evidence + (expected - jax.lax.stop_gradient(expected))


@jax.jit
def posterior(diffusion: Diffusion, edges: Edges) -> tuple[Gaussian, Gaussian]:
    """Each task's marginal, and the root's."""
    messages = diffusion.upward(edges)
    return (
        _messages.colour(_messages.marginals(messages), diffusion.step_factor),
        _messages.colour(_messages.root_marginal(messages), diffusion.step_factor),
    )


@jax.jit
def joint_draws(
    diffusion: Diffusion, edges: Edges, noise: Float[Array, "S E+1 D"]
) -> Float[Array, "S K D"]:
    draws = jax.vmap(_messages.draw, (None, 0))(diffusion.upward(edges), noise)
    return draws @ diffusion.step_factor.T
