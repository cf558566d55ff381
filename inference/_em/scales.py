"""`em` for `ScaleDiffusion`: the plan of `weights`, run on the log sds s.

The weights are integrated out of a Gaussian site on each task's s. That site is the expansion of
the task's evidence, averaged over a few fixed draws from the present posterior of s.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Array, EitherArray, Float, jax, jitted, jnp
from taskgrove.inference._base import (
    EM,
    GivenScales,
    Job,
    Mixture,
    Posterior,
    Summariser,
    Summary,
    approximate_posterior,
    mixture_of,
    noise_term,
    over_noise,
)
from taskgrove.inference._em.expectation import new_leaf
from taskgrove.inference._em.weights import with_trees
from taskgrove.inference._gaussian import (
    Diffusion,
    Gaussian,
    Site,
    about,
    expansion,
    given_scale,
    log_evidence,
    posterior,
)
from taskgrove.inference._mstep import Search, differentiated
from taskgrove.inference._sites import summariser
from taskgrove.inference._tree_search import tree_source
from taskgrove.models._trees import Edges, star
from taskgrove.models._zoo import Hyperparameters, Model

_PAIRS = 4  # of opposite draws of s
_DAMPING = 0.7
_LONGEST_STEP = 1.5  # in s
_TOLERANCE = 1e-3  # R and the noise take plain EM steps, whose last gains come slowly


def _diffusion(sites: Site, hyper: Hyperparameters) -> Diffusion:
    """Return the diffusion of s - log(levels)."""
    return Diffusion(about(sites, hyper.levels), hyper.step_factor, hyper.root_factor)


class ScaleEvidence(NamedTuple):
    """The variational bound, with s integrated out and the weights' moments held fixed."""

    sites: Site  # on s
    scatter: Float[Array, "D D"]  # the sum over tasks of E[z z'], for z = w e^-s
    squares: Float[Array, " K"]
    rows: Float[EitherArray, " K"]
    constant: Array | float = 0.0
    edges: Edges | None = None

    @property
    def covers(self) -> tuple[str, ...]:
        return ("step_factor", "root_factor", "noise", "levels", "weight_factor")

    def weight_terms(self, hyper: Hyperparameters) -> Array:
        factor = hyper.weight_factor
        count = len(self.sites.shift)
        spread = jnp.trace(jax.scipy.linalg.cho_solve((factor, True), self.scatter)) / 2
        log_root = jnp.log(jnp.diagonal(factor)).sum()
        return noise_term(self.squares, self.rows, hyper.noise) - spread - count * log_root

    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        return differentiated(self, hyper)

    def value(self, hyper: Hyperparameters) -> float:
        return float(differentiated(self, hyper)[0])

    def log_evidence(self, hyper: Hyperparameters) -> Array:
        assert self.edges is not None
        centre = jnp.log(hyper.levels)
        at_centre = (self.sites.shift - self.sites.precision @ centre / 2).sum(0) @ centre
        on_tree = log_evidence(_diffusion(self.sites, hyper), self.edges) + at_centre
        return on_tree + self.weight_terms(hyper) + self.constant


@jitted
def _expect(
    summary: Summary,
    sites: Site,
    log_sds: Gaussian,
    hyper: Hyperparameters,
    noise: Array,
    damping: Array,
) -> tuple[ScaleEvidence, Gaussian, Array]:
    """New sites on s and what goes with them, the weights' posterior, and how far the sites would
    move s. The evidence lacks its tree."""
    weight_sites = over_noise(summary.sites, hyper.noise)
    spread = jnp.linalg.cholesky(log_sds.covariance + 1e-12 * jnp.eye(noise.shape[-1]))
    draws = log_sds.mean + jnp.einsum("kij,skj->ski", spread, noise)

    def at(draw: Array) -> tuple:
        given = jax.vmap(given_scale, (0, 0, None))(weight_sites, draw, hyper.weight_factor)
        mean = given.weights.mean
        return given, mean[:, :, None] * mean[:, None, :]

    given, outer = jax.tree.map(lambda part: part.mean(0), jax.lax.map(at, draws))
    wanted = jax.vmap(expansion)(given, log_sds.mean)
    # Far from the top, the expansion is nearly flat and would ask for a huge step.
    old_slope = sites.shift - jnp.einsum("kij,kj->ki", sites.precision, log_sds.mean)
    variance = jnp.diagonal(log_sds.covariance, axis1=1, axis2=2)
    growth = jnp.diagonal(wanted.precision - sites.precision, axis1=1, axis2=2)
    steps = (given.slope - old_slope) * variance / (1 + jnp.maximum(growth, 0) * variance)
    rate = damping / jnp.maximum(jnp.abs(steps).max(1) / _LONGEST_STEP, 1)
    sites = jax.tree.map(lambda old, new: old + (rate * (new - old).T).T, sites, wanted)

    moments = log_sds.covariance + log_sds.mean[:, :, None] * log_sds.mean[:, None, :]
    log_sites = (sites.shift * log_sds.mean).sum() - (sites.precision * moments).sum() / 2
    squares = summary.squares(given.weights.mean, given.weights.covariance + outer)
    evidence = ScaleEvidence(sites, given.scatter.sum(0), squares, summary.rows)
    fit = given.log_evidence.sum() + noise_term(-2 * summary.constant, summary.rows, hyper.noise)
    constant = fit - log_sites - evidence.weight_terms(hyper)
    return evidence._replace(constant=constant), given.weights, steps


class ScaleExpectation:
    def __init__(self, rows: Summariser, edges: Edges, hyper: Hyperparameters) -> None:
        self._rows = rows
        self._edges = edges
        count, size = rows.summary.sites.shift.shape
        # At first, each s is held near the level.
        precision = np.tile(2 * np.eye(size), (count, 1, 1))
        self._sites = Site(precision, np.full((count, size), 2 * np.log(hyper.levels)))
        self._damping = np.full(count, _DAMPING)
        self._steps = np.zeros((count, size))
        halves = np.random.default_rng(0).standard_normal((_PAIRS, count, size))
        self._noise = np.concatenate([halves, -halves]) / np.sqrt(np.mean(halves**2, 0))

    def diffusion(self, hyper: Hyperparameters) -> Diffusion:
        return jax.device_get(_diffusion(self._sites, hyper))

    def refresh(self, hyper: Hyperparameters) -> float:
        (mean, covariance), _ = posterior(self.diffusion(hyper), self._edges)
        log_sds = Gaussian(mean + np.log(hyper.levels), covariance)
        found = _expect(self._rows.summary, self._sites, log_sds, hyper, self._noise, self._damping)
        evidence, weights, steps = jax.device_get(found)
        # As in EP, each reversal shortens a task's steps.
        factors = np.where((steps * self._steps).sum(1) < 0, 0.7, 1.05)
        self._damping = np.clip(self._damping * factors, 0.05, _DAMPING)
        self._steps = steps
        self.evidence = evidence._replace(edges=self._edges)
        self._sites = evidence.sites
        return max(np.abs(steps).max(), self._rows.refresh(lambda _: weights))


def scales_em(model: Model, method: EM, job: Job) -> Posterior:
    source = tree_source(model, method, job)
    edges = source.known or star(job.design.num_tasks)
    rows = summariser(job)
    search = Search(model, job)
    expectation = ScaleExpectation(rows, edges, search.point.hyper)
    outcome = search.run(expectation, method.max_iterations, _TOLERANCE, quick_rounds=0)
    hyper, values, _ = search.point
    diffusion = expectation.diffusion(hyper)
    forest = source.forest(diffusion, search)
    trees = forest.joint
    chosen = list(range(trees.components)) if forest.learned else [0] * method.trees

    shape = (len(chosen), trees.trees.parents.shape[1] + 1, job.size)
    noises = np.random.default_rng([job.seed, 2]).standard_normal(shape)
    draws = [trees.from_noise(c, np.stack([z, -z])) for c, z in zip(chosen, noises, strict=True)]
    log_sds = np.concatenate(draws) + np.log(hyper.levels)
    joint = GivenScales(over_noise(rows.summary.sites, hyper.noise), log_sds, hyper.weight_factor)
    new_task = new_weights(new_leaf(diffusion, edges), hyper.levels, hyper.weight_factor)
    result = approximate_posterior(joint, mixture_of(joint, job), new_task, values, outcome)
    job.at_mode(search, expectation, job)
    return with_trees(result, forest)


def new_weights(leaf: Mixture, levels: np.ndarray, weight_factor: np.ndarray) -> Mixture:
    """The moments of a new task's weights, from those of its s - log(levels)."""
    covariance = leaf.covariance[0]
    sds = levels * np.exp(leaf.means[0, 0] + np.diagonal(covariance) / 2)
    moments = np.outer(sds, sds) * np.exp(covariance) * (weight_factor @ weight_factor.T)
    return Mixture.of_one_task(np.zeros(len(sds)), moments)
