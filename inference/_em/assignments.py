"""Gibbs sweeps over a mixture's assignments, given the tasks' sites. All chains move at once."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from taskgrove._core import Float, Int
from taskgrove.inference._gaussian import Diffusion


class Sticks(NamedTuple):
    """How often each stick was taken, and how often passed over."""

    taken: Int[np.ndarray, "C ... H-1"]
    passed: Int[np.ndarray, "C ... H-1"]

    def log_probability(self, concentration: float) -> np.ndarray:
        """Return the log probability of each stick's record, over its Beta(1, α) share."""
        return betaln(1 + self.taken, concentration + self.passed) + np.log(concentration)

    def draw(self, concentration: float, rng: np.random.Generator) -> np.ndarray:
        return rng.beta(1 + self.taken, concentration + self.passed).clip(1e-12, 1 - 1e-12)


def log_shares(breaks: Float[np.ndarray, "... H-1"]) -> Float[np.ndarray, "... H"]:
    zero = np.zeros_like(breaks[..., :1])
    before = np.concatenate([zero, np.log1p(-breaks).cumsum(-1)], -1)
    return before + np.concatenate([np.log(breaks), zero], -1)


def choose(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(-1)


def _sticks_of(sizes: Int[np.ndarray, "C H"]) -> Sticks:
    return Sticks(sizes[:, :-1], (sizes.sum(1, keepdims=True) - sizes.cumsum(1))[:, :-1])


def _cluster_evidence(precision: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return the log marginal likelihood of whitened sites, under an atom that is N(0, I)."""
    size = shift.shape[-1]
    bordered = np.empty((*shift.shape[:-1], size + 1, size + 1))
    bordered[..., :size, :size] = precision + np.eye(size)
    bordered[..., size, :size] = bordered[..., :size, size] = shift
    bordered[..., size, size] = 2 * np.square(shift).sum(-1) + 1
    lower = np.linalg.cholesky(bordered)
    log_root = np.log(np.diagonal(lower, axis1=-2, axis2=-1)[..., :size]).sum(-1)
    return np.square(lower[..., size, :size]).sum(-1) / 2 - log_root


class TaskChains:
    """One assignment a task, for `DirichletMixture`. The atoms and sticks are integrated out."""

    def __init__(self, assignments: Int[np.ndarray, "C K D"], count: int) -> None:
        self.assignments = assignments[:, :, :1].copy()
        self._count = count

    def _marks(self) -> np.ndarray:
        return self.assignments == np.arange(self._count)

    def sticks(self) -> tuple[Sticks, ...]:
        return (_sticks_of(self._marks().sum(1)),)

    def sweep(
        self,
        diffusion: Diffusion,
        atoms: tuple[np.ndarray, np.ndarray],
        concentrations: tuple[float, ...],
        rng: np.random.Generator,
    ) -> None:
        (alpha,) = concentrations
        scales = np.diagonal(diffusion.step_factor)
        root = atoms[0]
        precision, shift = diffusion.sites
        shifts = (shift - np.einsum("kij,cj->cki", precision, root)) * scales
        precision = precision * np.outer(scales, scales)

        marks = self._marks()
        chains = np.arange(len(root))
        sizes = marks.sum(1)
        precisions = np.tensordot(marks.astype(float), precision, (1, 0))
        sums = marks.swapaxes(1, 2) @ shifts
        evidence = _cluster_evidence(precisions, sums)
        for task in range(len(precision)):
            own = chains, self.assignments[:, task, 0]
            sizes[own] -= 1
            # An emptied cluster is set to zero, so that rounding errors cannot build up.
            precisions[own] = (precisions[own] - precision[task]) * (sizes[own] > 0)[:, None, None]
            sums[own] = (sums[own] - shifts[:, task]) * (sizes[own] > 0)[:, None]
            evidence[own] = _cluster_evidence(precisions[own], sums[own])

            alone = _cluster_evidence(precision[task], shifts[:, task])
            joined = np.tile(alone[:, None], self._count)
            used = np.nonzero(sizes)
            joined[used] = _cluster_evidence(
                precisions[used] + precision[task], sums[used] + shifts[used[0], task]
            )
            taken, passed = _sticks_of(sizes)
            prior = log_shares((1 + taken) / (1 + alpha + taken + passed))
            own = chains, choose(prior + joined - evidence, rng)
            self.assignments[:, task, 0] = own[1]
            evidence[own] = joined[own]
            sizes[own] += 1
            precisions[own] += precision[task]
            sums[own] += shifts[:, task]
        self._swap_labels(sizes, alpha, rng)

    def _swap_labels(self, sizes: np.ndarray, alpha: float, rng: np.random.Generator) -> None:
        """The sticks favour large clusters first, and moving tasks alone rarely reorders them."""
        for label in reversed(range(self._count - 1)):
            order = np.arange(self._count)
            order[[label, label + 1]] = label + 1, label
            now, new = (
                _sticks_of(s).log_probability(alpha).sum(1) for s in (sizes, sizes[:, order])
            )
            swapped = rng.logistic(size=len(sizes)) < new - now
            sizes[swapped] = sizes[swapped][:, order]
            self.assignments[swapped] = order[self.assignments[swapped]]

    def new_task(self, concentrations: tuple[float, ...], rng: np.random.Generator) -> np.ndarray:
        return choose(log_shares(self.sticks()[0].draw(concentrations[0], rng)), rng)[:, None]


class WeightChains:
    """One assignment a weight, for `MatrixStickBreaking`.

    A stick U V is taken when two coins, of chances U and V, both land heads. Drawing the coins of
    the sticks that were passed over makes U and V Beta again.
    """

    def __init__(self, assignments: Int[np.ndarray, "C K D"], count: int) -> None:
        self.assignments = assignments
        self._count = count
        passed = self._places()[1]
        self._count_coins(passed, np.zeros_like(passed))

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        labels = self.assignments[..., None]
        sticks = np.arange(self._count - 1)
        return labels == sticks, labels > sticks

    def _count_coins(self, u_tails: np.ndarray, v_tails: np.ndarray) -> None:
        tossed = np.logical_or(*self._places())
        self._sticks = tuple(
            Sticks((tossed & ~tails).sum(axis), tails.sum(axis))
            for tails, axis in ((u_tails, 2), (v_tails, 1))
        )

    def sticks(self) -> tuple[Sticks, ...]:
        return self._sticks

    def sweep(
        self,
        diffusion: Diffusion,
        atoms: tuple[np.ndarray, np.ndarray],
        concentrations: tuple[float, ...],
        rng: np.random.Generator,
    ) -> None:
        precision, shift = diffusion.sites
        scales = np.diagonal(diffusion.step_factor)
        root = atoms[0]
        offsets = atoms[1].copy()
        chains = np.arange(len(root))[:, None]
        weights = root[:, None] + np.take_along_axis(offsets, self.assignments, 1)
        for _ in range(4):  # these cost little beside the joint draw of the atoms
            u, v = (s.draw(c, rng) for s, c in zip(self._sticks, concentrations, strict=True))
            u = u[:, :, None]
            v = v[:, None]
            priors = log_shares(u * v)
            for j, scale in enumerate(scales):
                # Given its other weights, a task has a scalar site on this one's offset.
                weights[:, :, j] = root[:, None, j]
                own = precision[:, j, j]
                slope = shift[:, j] - (weights * precision[:, j]).sum(2)
                values = offsets[:, None, :, j]
                fits = slope[..., None] * values - own[:, None] * values**2 / 2
                labels = self.assignments[:, :, j] = choose(priors[:, :, j] + fits, rng)
                marks = labels[..., None] == np.arange(self._count)
                variance = 1 / (scale**-2 + own @ marks)
                mean = variance * (slope[..., None] * marks).sum(1)
                offsets[:, :, j] = rng.normal(mean, np.sqrt(variance))
                weights[:, :, j] += offsets[chains, labels, j]

            passed = self._places()[1]
            u_tails = passed & (rng.random(passed.shape) * (1 - u * v) < 1 - u)
            self._count_coins(u_tails, passed & ~(u_tails & (rng.random(passed.shape) < v)))

    def new_task(self, concentrations: tuple[float, ...], rng: np.random.Generator) -> np.ndarray:
        v = self._sticks[1].draw(concentrations[1], rng)
        u = rng.beta(1, concentrations[0], v[:, :1].shape).clip(1e-12)
        return choose(log_shares(u * v), rng)
