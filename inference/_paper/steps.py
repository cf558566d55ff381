"""One iteration after another of the paper's routines, at given σ and ρ.

docs/how-it-works/paper.md has the formulas, with their corrections.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import solve_triangular

from taskgrove._core import Array, Float
from taskgrove.inference._base import Summary, over_noise
from taskgrove.inference._gaussian import Diffusion, Gaussian, Site, log_evidence, posterior
from taskgrove.inference._sites import LaplaceSites
from taskgrove.inference._tree_search import binary_star, greedy_rate1
from taskgrove.models._inputs import Inputs
from taskgrove.models._priors import unit_diagonal
from taskgrove.models._trees import Edges, from_merges

_RIDGE = 1e-4  # on a whitened site, which may be singular
_LEAST_LENGTH = 1e-12
_LEAST_LOG_SD = -30.0


class Setting(NamedTuple):
    sigma: float
    noise: float
    df: float  # ν
    diagonal: bool  # of Λ
    correlated: bool  # whether ScaleDiffusion has an R
    has_rows: np.ndarray  # by task. A leaf of a known tree may have none, and then no mode
    known: Edges | None
    inputs: Inputs | None


class Estimate(NamedTuple):
    """What an iteration ends with. The last two are for `ScaleDiffusion`."""

    edges: Edges
    covariance: Float[np.ndarray, "D D"]  # Λ
    log_sds: Float[np.ndarray, "K D"] | None = None
    correlation: Float[np.ndarray, "D D"] | None = None  # R

    def diffusion(self, summary: Summary, setting: Setting) -> Diffusion:
        root_factor = setting.sigma * np.eye(len(self.covariance))
        sites = over_noise(summary.sites, setting.noise)
        return Diffusion(sites, np.linalg.cholesky(self.covariance), root_factor)

    def marginals(self, summary: Summary, setting: Setting) -> Gaussian:
        """Each task's weights."""
        if self.log_sds is None or self.correlation is None:
            return posterior(self.diffusion(summary, setting), self.edges)[0]
        precision, shift = over_noise(summary.sites, setting.noise)
        factors = np.exp(self.log_sds)[:, :, None] * np.linalg.cholesky(self.correlation)
        inner = np.eye(shift.shape[1]) + factors.mT @ precision @ factors
        covariance = factors @ np.linalg.solve(inner, factors.mT)
        return Gaussian(np.einsum("kij,kj->ki", covariance, shift), covariance)

    def settle(self, rows: LaplaceSites, setting: Setting) -> Gaussian:
        """The E-step: each task's mode, and Laplace's covariance there."""
        rows.settle(lambda summary: self.marginals(summary, setting))
        return self.marginals(rows.summary, setting)


def independent(setting: Setting, count: int, size: int) -> Estimate:
    """Every task alone, under N(0, σ² I)."""
    edges = setting.known or binary_star(count)
    log_sds = np.full((count, size), np.log(setting.sigma))
    return Estimate(edges, setting.sigma**2 * np.eye(size), log_sds, np.eye(size))


@jax.jit
def _tree(points: Array, covariances: Array | None, inputs: Inputs | None) -> Edges:
    return from_merges(greedy_rate1(points, covariances, inputs)[0])


def _wishart_mode(scatter: np.ndarray, observations: int, setting: Setting) -> np.ndarray:
    size = len(scatter)
    mode = (setting.sigma**2 * np.eye(size) + scatter) / (setting.df + observations + size + 1)
    return np.diag(np.diagonal(mode)) if setting.diagonal else (mode + mode.T) / 2


def contrast_scatter(points: dict[int, np.ndarray], edges: Edges) -> Float[np.ndarray, "D D"]:
    """Σ D D' / s over the merges of these leaves, for a gap D between two subtrees of total
    variance s Λ."""
    beliefs = {leaf: (point, 0.0) for leaf, point in points.items()}
    scatter = np.zeros((len(next(iter(points.values()))),) * 2)
    parents = edges.parents.tolist()
    lengths = edges.lengths.tolist()
    for node, (parent, length) in enumerate(zip(parents, lengths, strict=True)):
        if node not in beliefs:
            continue
        mean, variance = beliefs[node]
        variance = max(variance + length, _LEAST_LENGTH)
        if parent in beliefs:
            other, other_variance = beliefs[parent]
            total = variance + other_variance
            scatter += np.outer(mean - other, mean - other) / total
            mean = (other_variance * mean + variance * other) / total
            variance *= other_variance / total
        beliefs[parent] = mean, variance
    return scatter


def _hard_step(points: np.ndarray, covariance: np.ndarray, setting: Setting) -> Estimate:
    """The tree of some points, and Λ on it."""
    whitened = solve_triangular(np.linalg.cholesky(covariance), points.T, lower=True).T
    edges = setting.known or jax.device_get(_tree(whitened, None, setting.inputs))
    seen = {int(leaf): points[leaf] for leaf in np.flatnonzero(setting.has_rows)}
    return Estimate(edges, _wishart_mode(contrast_scatter(seen, edges), len(seen) - 1, setting))


@jax.jit
def expected_scatter(diffusion: Diffusion, edges: Edges) -> Float[Array, "D D"]:
    """The sum over edges of E[(child - parent)(child - parent)'] / length.

    By Fisher's identity it is E Λ + 2 Λ G Λ, for E edges, where G is the evidence's gradient in Λ.
    An edge of length 0 adds its limit, Λ.
    """

    def evidence(covariance: Array) -> Array:
        return log_evidence(diffusion._replace(step_factor=jnp.linalg.cholesky(covariance)), edges)

    covariance = diffusion.step_factor @ diffusion.step_factor.T
    slope = jax.grad(evidence)(covariance)
    return len(edges.lengths) * covariance + 2 * covariance @ slope @ covariance


def _laplace_step(summary: Summary, before: Estimate, setting: Setting) -> Estimate:
    """The tree of the sites, and Λ on it. Posteriors would count the prior twice."""
    diffusion = before.diffusion(summary, setting)
    edges = setting.known
    if edges is None:
        precision, shift = diffusion.sites
        factor = diffusion.step_factor
        covariances = np.linalg.inv(factor.T @ precision @ factor + _RIDGE * np.eye(len(factor)))
        means = np.einsum("kij,kj->ki", covariances, shift @ factor)
        edges = jax.device_get(_tree(means, covariances, setting.inputs))
    scatter = np.asarray(expected_scatter(diffusion, edges))
    return Estimate(edges, _wishart_mode(scatter, len(edges.lengths), setting))


def log_sd_sites(weights: np.ndarray, log_sds: np.ndarray, correlation: np.ndarray) -> Site:
    """The expansion of -Σ s - z'R⁻¹z / 2 at s, for z = w e^-s, with its curvature kept positive."""
    z = weights * np.exp(-log_sds)
    inverse = np.linalg.inv(correlation)
    score = z * (z @ inverse)
    precision = z[:, :, None] * inverse * z[:, None, :]
    precision += np.maximum(score, 0)[:, :, None] * np.eye(len(inverse))
    return Site(precision, score - 1 + np.einsum("kij,kj->ki", precision, log_sds))


def _log_sd_modes(weights: np.ndarray, before: Estimate, setting: Setting) -> np.ndarray:
    """Newton's method on the tree, whose root is N(log σ, I)."""
    assert before.log_sds is not None
    assert before.correlation is not None
    log_sds = before.log_sds
    level = np.log(setting.sigma)
    factors = np.linalg.cholesky(before.covariance), np.eye(weights.shape[1])
    for _ in range(100):
        expanded = log_sd_sites(weights, log_sds, before.correlation)
        precision, shift = ((setting.has_rows * part.T).T for part in expanded)
        sites = Site(precision, shift - level * precision.sum(2))
        modes = level + np.asarray(posterior(Diffusion(sites, *factors), before.edges)[0].mean)
        step = np.maximum(modes, _LEAST_LOG_SD) - log_sds
        log_sds = log_sds + np.clip(step, -0.5, 0.5)
        if not np.abs(step).max() > 1e-6:
            break
    return log_sds


def _scale_step(weights: np.ndarray, before: Estimate, setting: Setting) -> Estimate:
    log_sds = _log_sd_modes(weights, before, setting)
    correlation = np.eye(weights.shape[1])
    if setting.correlated:
        z = weights * np.exp(-log_sds)
        correlation = unit_diagonal(correlation + z.T @ z)
    on_tree = _hard_step(log_sds, before.covariance, setting)
    return on_tree._replace(log_sds=log_sds, correlation=correlation)


def iterations(
    rows: LaplaceSites, setting: Setting, kind: str
) -> Iterator[tuple[Estimate, Gaussian]]:
    """The independent fits, and then each iteration. `kind` is "laplace", "hard" or "scales"."""
    estimate = independent(setting, *rows.summary.sites.shift.shape)
    while True:
        weights = estimate.settle(rows, setting)
        yield estimate, weights
        if kind == "laplace":
            estimate = _laplace_step(rows.summary, estimate, setting)
        elif kind == "hard":
            estimate = _hard_step(weights.mean, estimate.covariance, setting)
        else:
            estimate = _scale_step(weights.mean, estimate, setting)
