"""`em` for the two mixtures: Monte Carlo EM on the tasks' sites.

The sites come from a first fit in which every task has its own atom. Then Gibbs chains over the
assignments are the E-step, and the M-step raises their average log density.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Array, EitherArray, Float, InputError, jax, jnp
from taskgrove.inference._base import (
    EM,
    GivenAssignments,
    Job,
    Mixture,
    OnTrees,
    Posterior,
    Summary,
    approximate_posterior,
    mixture_of,
    noise_term,
    require_finite,
)
from taskgrove.inference._em.assignments import Sticks, TaskChains, WeightChains
from taskgrove.inference._em.expectation import TreeExpectation
from taskgrove.inference._gaussian import draw_atoms
from taskgrove.inference._mstep import Search, differentiated
from taskgrove.inference._sites import summariser
from taskgrove.models._trees import star
from taskgrove.models._zoo import Hyperparameters, Model, atom_count, traits_of

_CHAINS = 16
_LEAST_STAGES = 4
_MOST_UNKNOWNS = 4000  # the atoms are one dense Gaussian


class StickEvidence(NamedTuple):
    """A stick taken a times and passed b times has probability α a! / Π (α + i), for i from b to
    a + b. `factors[i]` counts the sticks with the factor α + i."""

    sticks: float
    factors: Float[np.ndarray, " I"]

    @classmethod
    def of(cls, sticks: Sticks, most: int) -> "StickEvidence":
        first = sticks.passed.ravel()
        last = (sticks.taken + sticks.passed).ravel()
        changes = np.bincount(first, minlength=most + 2) - np.bincount(last + 1, minlength=most + 2)
        return cls(len(first) / len(sticks.taken), changes.cumsum() / len(sticks.taken))


class MixtureEvidence(NamedTuple):
    """The chains' average log density, up to a constant. Unused atoms are integrated out."""

    root_squares: Float[np.ndarray, " D"]
    atom_squares: Float[np.ndarray, " D"]
    atoms: Float[np.ndarray, " D"]
    squares: Float[np.ndarray, " K"]
    rows: Float[EitherArray, " K"]
    sticks: tuple[StickEvidence, ...]

    @property
    def covers(self) -> tuple[str, ...]:
        return ("step_factor", "root_factor", "noise", "concentrations")

    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        return differentiated(self, hyper)

    def value(self, hyper: Hyperparameters) -> float:
        return float(differentiated(self, hyper)[0])

    def log_evidence(self, hyper: Hyperparameters) -> Array:
        root = noise_term(self.root_squares, 1, jnp.diagonal(hyper.root_factor))
        atoms = noise_term(self.atom_squares, self.atoms, jnp.diagonal(hyper.step_factor))
        total = root + atoms + noise_term(self.squares, self.rows, hyper.noise)
        for (count, factors), alpha in zip(self.sticks, hyper.concentrations, strict=True):
            total += count * jnp.log(alpha) - factors @ jnp.log(alpha + jnp.arange(len(factors)))
        return total


class _HeldDraws(NamedTuple):
    """An E-step that keeps the chains' draws as they are."""

    evidence: MixtureEvidence

    def refresh(self, hyper: Hyperparameters) -> float:
        return 0.0


class _Sampler:
    """The chains, and their latest draws of the root and of the atoms' offsets from it."""

    def __init__(self, model: Model, summary: Summary, hyper: Hyperparameters, job: Job) -> None:
        self._summary = summary
        self._rng = np.random.default_rng(job.seed)
        tasks = job.design.num_tasks
        self._count = atom_count(model, job.design.num_tasks)
        # Some tasks' own weights are the first atoms, and each task takes the nearest.
        draws = OnTrees.single(summary.diffusion(hyper), star(tasks)).draw(self._rng, _CHAINS)[
            "weights"
        ]
        seeds = np.stack([draw[self._rng.permutation(tasks)[: self._count]] for draw in draws])
        gaps = np.square((draws[:, :, None] - seeds[:, None]) / np.diagonal(hyper.step_factor))
        self.chains: TaskChains | WeightChains
        if traits_of(model).assigns == "tasks":
            self.chains = TaskChains(gaps.sum(3, keepdims=True).argmin(2), self._count)
        else:
            self.chains = WeightChains(gaps.argmin(2), self._count)
        self._draw_atoms(hyper)

    def _draw_atoms(self, hyper: Hyperparameters) -> None:
        diffusion = self._summary.diffusion(hyper)
        shape = (self._count + 1, len(hyper.step_factor))
        drawn = [
            draw_atoms(diffusion, assignments, self._rng.standard_normal(shape))
            for assignments in self.chains.assignments
        ]
        self._root, self._offsets = map(np.stack, zip(*jax.device_get(drawn), strict=True))
        require_finite(self._root, self._offsets)

    def sweep(self, hyper: Hyperparameters) -> None:
        diffusion = self._summary.diffusion(hyper)
        atoms = (self._root, self._offsets)
        try:
            self.chains.sweep(diffusion, atoms, hyper.concentrations, self._rng)
        except np.linalg.LinAlgError:
            require_finite(np.nan)
        self._draw_atoms(hyper)

    def _weights(self, assignments: np.ndarray) -> np.ndarray:
        return self._root[:, None] + np.take_along_axis(self._offsets, assignments, 1)

    def new_task(self, hyper: Hyperparameters) -> Float[np.ndarray, "C D"]:
        return self._weights(self.chains.new_task(hyper.concentrations, self._rng)[:, None])[:, 0]

    def evidence(self) -> MixtureEvidence:
        assignments = self.chains.assignments
        used = np.zeros(self._offsets.shape, bool)
        np.put_along_axis(used, assignments, True, 1)
        weights = self._weights(assignments).swapaxes(0, 1)
        most = max(weights.shape[0], weights.shape[2])
        return MixtureEvidence(
            np.square(self._root).mean(0),
            (used * self._offsets**2).sum(1).mean(0),
            used.sum(1).mean(0),
            self._summary.squares(weights.mean(1), weights.mT @ weights / _CHAINS),
            self._summary.rows,
            tuple(StickEvidence.of(sticks, most) for sticks in self.chains.sticks()),
        )


def _has_settled(trace: list[float], stage: int) -> bool:
    """Whether the last stage's objective is above the one before by no more than its own noise."""
    earlier, later = np.reshape(trace[-2 * stage :], (2, stage))
    return bool(abs(later.mean() - earlier.mean()) < 0.5 + 2 * min(later.std(), earlier.std()))


def mixture_em(model: Model, method: EM, job: Job) -> Posterior:
    count = atom_count(model, job.design.num_tasks)
    if (count + 1) * job.size > _MOST_UNKNOWNS:
        raise InputError(
            f"{count:,} atoms of {job.size:,} weights are too many: the limit is "
            f"{_MOST_UNKNOWNS:,} in all. Use fewer features, or a smaller components=."
        )
    rows = summariser(job)
    search = Search(model, job, steady=False)
    search.run(TreeExpectation(rows, star(job.design.num_tasks)), method.max_iterations, 1e-2)
    sampler = _Sampler(model, rows.summary, search.point.hyper, job)

    trace: list[float] = []
    converged = False
    stage = method.rounds
    while not converged and len(trace) < method.max_iterations:
        job.progress("Fitting the clusters", len(trace), None)
        sampler.sweep(search.point.hyper)
        trace.append(search.improve(sampler.evidence(), measure=len(trace) % stage == 0)[1])
        if len(trace) >= _LEAST_STAGES * stage and len(trace) % stage == 0:
            converged = _has_settled(trace, stage)

    # The last M-step is on the average of many sweeps, which also supply the components.
    hyper = search.point.hyper
    kept = []
    evidences = []
    new_tasks = []
    for _ in range(-(-method.trees // _CHAINS)):
        for _ in range(2):
            sampler.sweep(hyper)
            evidences.append(sampler.evidence())
            new_tasks += [sampler.new_task(hyper) for _ in range(16)]
        kept.append(sampler.chains.assignments.copy())
    average = jax.tree.map(lambda *parts: np.mean(parts, 0), *evidences)
    trace.append(search.improve(average)[1])
    job.at_mode(search, _HeldDraws(average), job)

    hyper, values, _ = search.point
    assignments = np.concatenate(kept)[: method.trees]
    new = np.concatenate(new_tasks)
    joint = GivenAssignments(rows.summary.diffusion(hyper), assignments, np.array(count))
    new_task = Mixture.of_one_task(new.mean(0), np.atleast_2d(np.cov(new.T)))
    outcome = np.array(trace), converged
    result = approximate_posterior(joint, mixture_of(joint, job), new_task, values, outcome)
    return result._replace(assignments=assignments)
