"""Tree messages in the weights' own coordinates: the evidence, its gradient and the posterior.

The evidence is the marginal likelihood of the sites, Z = ∫ p(w) Π_k site_k(w_k) dw. EM finds it by
`message_loops`. The same messages in JAX serve where JAX must differentiate them: under MCMC, and
for `scale-diffusion` and the paper's routines.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from taskgrove._core import Array, EitherArray, Float, cores, jax
from taskgrove.inference._gaussian import message_loops as loops
from taskgrove.inference._gaussian import messages as _messages
from taskgrove.inference._gaussian.messages import Gaussian, Site
from taskgrove.models._trees import Edges, stacked

_LEAST_SHARED = 50_000  # tasks times weights squared, below which threads only get in the way
_THREADS_BYTES = 2e9


class Diffusion(NamedTuple):
    """All that the weights' posterior depends on, but for the tree."""

    sites: Site
    step_factor: Float[EitherArray, "D D"]
    root_factor: Float[EitherArray, "D D"]

    def whitened_in_jax(self) -> tuple[Site, Float[Array, "D D"]]:
        """Do as `whitened` does, inside compiled code."""
        root_factor = jax.scipy.linalg.solve_triangular(
            self.step_factor, self.root_factor, lower=True
        )
        return _messages.whiten(self.sites, self.step_factor), root_factor

    @property
    def threads(self) -> int:
        """The number of trees that are worth working on at once."""
        cells = self.sites.precision.size
        if cells < _LEAST_SHARED:
            return 1
        return min(cores(), int(_THREADS_BYTES / 80 / cells))

    @np.errstate(all="ignore")  # as in compiled code, the caller looks for what is not finite
    def whitened(self) -> tuple[Site, Float[np.ndarray, "D D"]]:
        """Return the sites and the root's factor, in coordinates where Λ is the identity."""
        sites = Site(*map(np.asarray, self.sites))
        return _messages.whiten(sites, np.asarray(self.step_factor)), self.whitened_root()

    def whitened_root(self) -> Float[np.ndarray, "D D"]:
        """Return the root's factor alone, likewise."""
        return dtrsm(1.0, np.asarray(self.step_factor), self.root_factor, lower=True)

    def stretched(self, ratios: Float[np.ndarray, " D"]) -> "Diffusion":
        """Multiply each weight's scale by its ratio."""
        return self._replace(step_factor=ratios[:, None] * np.asarray(self.step_factor))

    def of_tasks(self, tasks: np.ndarray) -> "Diffusion":
        """Keep only the tasks at these places, or under this mask."""
        return self._replace(sites=Site(*(np.asarray(part)[tasks] for part in self.sites)))

    def upward(self, edges: Edges) -> _messages.Messages:
        sites, root_factor = self.whitened_in_jax()
        return _messages.upward(sites, edges, root_factor)


def log_evidence(diffusion: Diffusion, edges: Edges) -> Float[Array, ""]:
    """Return log Z in JAX. Its first derivatives are right, except in the edges' lengths.

    The gradient in a site is E[w] for the shift and -E[w w'] / 2 for the precision. Supplying it
    saves differentiating through the tree.
    """
    sites, root_factor = diffusion.whitened_in_jax()
    messages = _messages.upward(jax.lax.stop_gradient(sites), edges, root_factor)
    mean, covariance = _messages.marginals(jax.lax.stop_gradient(messages))
    second_moment = covariance + mean[:, :, None] * mean[:, None, :]
    expected = (sites.shift * mean).sum() - (sites.precision * second_moment).sum() / 2
    return messages.log_evidence + (expected - jax.lax.stop_gradient(expected))


@np.errstate(all="ignore")
def posterior(diffusion: Diffusion, edges: Edges) -> tuple[Gaussian, Gaussian]:
    """Return each task's marginal, and the root's."""
    sites, root_factor = diffusion.whitened()
    means, covariances = loops.marginals(loops.upward(sites, edges, root_factor))
    leaves, root = (
        _messages.colour(Gaussian(means[at], covariances[at]), np.asarray(diffusion.step_factor))
        for at in (slice(len(sites.shift)), -1)
    )
    return leaves, root


def whitened_draws(diffusion: Diffusion) -> Callable[[Edges, np.ndarray], np.ndarray]:
    """Return a function like `joint_draws`, whose draws are whitened by Λ."""
    sites, root_factor = diffusion.whitened()
    leaves = slice(None), slice(len(sites.shift))
    return lambda edges, noise: loops.draws(loops.upward(sites, edges, root_factor), noise)[leaves]


@np.errstate(all="ignore")
def joint_draws(
    diffusion: Diffusion, edges: Edges, noise: Float[np.ndarray, "S E+1 D"]
) -> Float[np.ndarray, "S K D"]:
    return whitened_draws(diffusion)(edges, noise) @ np.asarray(diffusion.step_factor).T


@np.errstate(all="ignore")
def evidence_of(diffusion: Diffusion, edges: Edges) -> float:
    """Return the log marginal likelihood, log Z."""
    sites, root_factor = diffusion.whitened()
    return loops.upward(sites, edges, root_factor).log_evidence


class Gradient(NamedTuple):
    """The gradient of the log marginal likelihood."""

    step_factor: Float[np.ndarray, "D D"]
    root_factor: Float[np.ndarray, "D D"]
    log_sites: Float[np.ndarray, " K"]  # in a power to which each site is raised


def unwhitened_slope(slope: np.ndarray, step_factor: np.ndarray) -> Float[np.ndarray, "D D"]:
    """Turn a slope G in a factor that was whitened by L into that in the factor itself: L⁻ᵀ G."""
    return dtrsm(1.0, step_factor, slope, lower=True, trans_a=1)


def root_slope(passed: loops.Passed) -> Float[np.ndarray, "D D"]:
    """Return ∂ log Z / ∂R = E[(h - J R z) z'], for the whitened messages' sum [J h] at the root."""
    z = loops.standard_root(passed)
    at_root = passed.at_root[:, :-1] @ passed.root_factor
    return np.outer(passed.at_root[:, -1] - at_root @ z.mean, z.mean) - at_root @ z.covariance


def at_the_root(
    total: Site, step_factor: np.ndarray, root_factor: np.ndarray
) -> tuple[float, Gaussian, np.ndarray]:
    """Return the root's term of log Z, its whitened posterior, and the slope in its factor.

    `total` is the sum of the whitened messages.
    """
    factor = dtrsm(1.0, step_factor, root_factor, lower=True)
    passed = loops.upward(total, Edges(np.ones(1, np.int64), np.zeros(1)), factor)
    z = loops.standard_root(passed)
    slope = unwhitened_slope(root_slope(passed), step_factor)
    return passed.log_evidence, Gaussian(factor @ z.mean, factor @ z.covariance @ factor.T), slope


@np.errstate(all="ignore")
def evidence_and_gradient(diffusion: Diffusion, edges: Edges) -> tuple[float, Gradient]:
    """Return log Z and its gradient, by Fisher's identity.

    Write w_k = R z + L s_k, where neither z nor the steps s_k has a prior that depends on the
    root's factor R or on Λ's factor L. A task's score is r_k = h_k - J_k w_k. Then

        ∂/∂R = Σ_k E[r_k z'],
        ∂/∂L = Σ_k E[r_k s_k'] = (Σ_k E[r_k w_k'] - ∂/∂R · R') L⁻ᵀ,

    and the slope in a power of a task's site is E[h_k·w_k - w_k·J_k w_k / 2].
    """
    sites, root_factor = diffusion.whitened()
    count, size = sites.shift.shape
    passed = loops.upward(sites, edges, root_factor)
    means, covariances = (part[:count] for part in loops.marginals(passed))
    scores = sites.shift - np.einsum("kij,kj->ki", sites.precision, means)
    spread = sites.precision.reshape(-1, size).T @ covariances.reshape(-1, size)
    traces = np.einsum("kij,kij->k", sites.precision, covariances)

    root = root_slope(passed)
    step = scores.T @ means - spread - root @ root_factor.T
    step, root = (unwhitened_slope(each, diffusion.step_factor) for each in (step, root))
    log_sites = (np.einsum("ki,ki->k", sites.shift + scores, means) - traces) / 2
    return passed.log_evidence, Gradient(step, root, log_sites)


@np.errstate(all="ignore")
def covariance_of_sum(diffusion: Diffusion, edges: Edges) -> Float[np.ndarray, "D D"]:
    """Return Cov(Σ_k w_k), which is that sum's response to a shift given to every task."""
    sites, root_factor = diffusion.whitened()
    shifts = np.broadcast_to(np.asarray(diffusion.step_factor).T, sites.precision.shape)
    passes = loops.Passes.empty(
        sites.precision[None], shifts[None], stacked([edges]), root_factor[None]
    )
    loops.pass_up(passes)
    return passes.gram[0]
