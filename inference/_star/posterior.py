"""The posterior on a star, in a few products over all the tasks at once.

All is whitened by Λ = L L'. Write v = (root, β, -1). With M = I + t J, a task's site is *lifted* to
the root as B = M⁻¹ [J C h]. Given v, the task's score is r = -B v, and its weights are
N(root + t r, t M⁻¹). So with the weights integrated out, v has the site exp(-v·A v / 2), where

    A's first D rows are Σ B,    and the rest of it is Σ [G b; b' 0] - t [C h]' M⁻¹ [C h].

The prior is v = F (z, -1) for a standard normal z, whose posterior takes one Cholesky factor.
On small matrices `dot` takes half the time of `@`.
Nothing here is finite where the sites are not, so the caller silences NumPy's warnings.
"""

import math
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dposv

from taskgrove._core import Float
from taskgrove.inference._forests import TreeMoments
from taskgrove.inference._gaussian import (
    BlockGradient,
    BlockMarginals,
    BlockPrior,
    Diffusion,
    Gaussian,
    Site,
    TermSums,
    unwhitened_slope,
)
from taskgrove.inference._star.sites import StarSites, solve_side_by_side


def _flat(columns: np.ndarray) -> np.ndarray:
    return columns.reshape(len(columns), -1)


class StarPosterior:
    """The joint posterior of the weights and β. With terms, the noise must be one for all."""

    def __init__(
        self,
        star: StarSites,
        noise: np.ndarray,
        step_factor: np.ndarray,
        root_factor: np.ndarray,
        prior: BlockPrior,
    ) -> None:
        self._star = star
        self._step_factor = step_factor
        self._root_factor = root_factor
        self._prior = prior
        self._size = size = len(step_factor)
        self._powers = noise**-2.0 if noise.ndim else np.float64(noise) ** -2.0
        log_determinant = self._lift()

        width = len(self._site)
        factor = np.zeros((width, width))
        factor[:size, :size] = dtrsm(1.0, step_factor, root_factor, lower=True)
        prior.write_factor(factor[size:-1, size:-1])
        factor[-1, -1] = 1
        self._factor = factor

        standard = factor.T.dot(self._site).dot(factor)
        given = star.identity[:-1].copy()
        precision = standard[:-1, :-1] + given[:, :-1]
        given[:, -1] = shift = standard[:-1, -1]
        lower, solved, failed = dposv(precision, given)
        if failed:
            solved[:] = np.nan
        self._covariance = solved[:, :-1]  # of z
        self._mean = np.empty(width)  # of (z, -1)
        self._mean[:-1], self._mean[-1] = solved[:, -1], -1
        self._quadratic = shift.dot(solved[:, -1]) - standard[-1, -1]
        log_determinant += 2 * math.fsum(np.log(lower.diagonal()).tolist())
        self.log_evidence = float(self._quadratic - log_determinant) / 2

    def _lift(self) -> float:
        """Find each task's B and t B, and the site on v. Returns Σ log det M."""
        star, size, powers = self._star, self._size, self._powers
        whitening = self._step_factor.T
        if powers.ndim:
            whitened = whitening @ star.own * powers
            among = (powers @ star.among_by_task).reshape(star.among.shape)
        else:
            whitened = (whitening * powers) @ star.own
            among = star.among * powers
        whitened[:size] = whitening.dot(_flat(whitened[:size])).reshape(size, size, -1)
        self._whitened = whitened
        self._lifted = lifted = whitened.copy()
        log_determinant = solve_side_by_side(whitened, star.lengths, lifted)
        self._steps = lifted if star.has_unit_edges else lifted * star.lengths

        self._site = site = np.empty((len(lifted), len(lifted)))
        site[:, :size] = lifted @ star.ones
        site[:size, size:] = site[size:, :size].T
        site[size:, size:] = among - _flat(whitened[size:]).dot(_flat(self._steps[size:]).T)
        return log_determinant

    def gradient(self) -> tuple[BlockGradient, Float[np.ndarray, " K"] | None]:
        """Return the gradient of the log marginal likelihood, by Fisher's identity.

            ∂/∂L = L⁻ᵀ Σ t (E[r r'] - M⁻¹ J),    ∂/∂R = L⁻ᵀ Σ E[r z'] for the root's factor R.

        Where each task has its own noise, the slope in a power of each one's site comes second.
        """
        size, steps = self._size, self._steps
        moments = self._mean[:, None] * self._mean
        moments[:-1, :-1] += self._covariance
        with_z = self._factor.dot(moments)
        moments = with_z.dot(self._factor.T)  # E[v v']
        spread = moments.dot(_flat(self._lifted)).reshape(steps.shape)  # -E[v r']
        in_step = np.add.reduce(spread @ steps.mT) - steps[:size] @ self._star.ones
        in_root = -self._site[:size].dot(with_z[:, :size])

        in_block = moments[size:-1, size:-1]
        in_sds, in_factors = self._prior.slopes(
            in_block.diagonal(), lambda places: in_block[places[:, :, None], places[:, None]]
        )
        found = BlockGradient(
            unwhitened_slope(in_step, self._step_factor),
            unwhitened_slope(in_root, self._step_factor),
            in_sds,
            in_factors,
            self._quadratic,
        )
        return found, self._log_sites(moments, spread) if self._powers.ndim else None

    def _log_sites(self, moments: np.ndarray, spread: np.ndarray) -> Float[np.ndarray, " K"]:
        """Return each task's E[log site] = (t E[r·r] - t tr(M⁻¹ J) - E[v·A_k v]) / 2.

        Here A_k is the task's own part of A.
        """
        size, lifted, steps = self._size, self._lifted, self._steps
        of_root = 2 * spread[:size].trace() - moments[:size, :size].ravel() @ lifted[:size].reshape(
            size**2, -1
        )
        rest = moments[size:, size:]
        taken = (rest @ _flat(steps[size:])).reshape(steps[size:].shape)
        of_rest = self._powers * (self._star.among_by_task @ rest.ravel())
        of_rest -= np.einsum("aik,aik->k", self._whitened[size:], taken)
        scores = np.einsum("aik,aik->k", spread, steps)
        return (scores - steps[:size].trace() - of_root - of_rest) / 2

    @cached_property
    def _of_v(self) -> Gaussian:
        """The posterior of v."""
        factor = self._factor[:, :-1]
        return Gaussian(self._factor.dot(self._mean), factor.dot(self._covariance).dot(factor.T))

    @cached_property
    def _responses(self) -> Float[np.ndarray, "D+P+1 D K"]:
        """How each task's own weights follow v: by L M⁻¹ in the root, and -t L B in the rest."""
        size, star = self._size, self._star
        found = -self._steps
        found[:size] = star.identity[:size, :size, None]
        solve_side_by_side(self._whitened, star.lengths, found[:size])
        return self._step_factor @ found

    def _own_means(self) -> Float[np.ndarray, "K D"]:
        return self._of_v.mean.dot(_flat(self._responses)).reshape(self._size, -1).T

    @property
    def mean(self) -> Float[np.ndarray, " P"]:
        """The mean of β, but for any nested levels."""
        return self._of_v.mean[self._star.dense]

    def given_mean(self) -> Diffusion:
        """Return the tasks' own sites, with β at its mean. There may be no nested levels."""
        size, own = self._size, self._star.own * self._powers
        shift = -self._of_v.mean[size:].dot(_flat(own[size:])).reshape(size, -1)
        sites = Site(own[:size].T.copy(), shift.T.copy())
        return Diffusion(sites, self._step_factor, self._root_factor)

    def mean_weights(self) -> Float[np.ndarray, "K W"]:
        """Return each task's mean weights."""
        of_own, of_shared = self._star.placings
        return self._own_means().dot(of_own) + self._of_v.mean.dot(of_shared)

    def mean_terms(self) -> Float[np.ndarray, " T"]:
        """Return the mean of all of γ."""
        return self._of_v.mean[self._size + len(self._star.shared) : -1]

    def shared_covariance(self) -> Float[np.ndarray, "S S"]:
        """Return the covariance of the shared weights."""
        places = slice(self._size, self._size + len(self._star.shared))
        return self._of_v.covariance[places, places]

    def _of_one(self, response: np.ndarray, given_v: np.ndarray) -> Gaussian:
        """Return the marginal of all the weights, where those that vary follow v by `response`."""
        of_own, of_shared = self._star.placings
        loadings = response.dot(of_own) + of_shared
        mean, covariance = self._of_v
        covariance = loadings.T.dot(covariance).dot(loadings) + of_own.T.dot(given_v).dot(of_own)
        return Gaussian(mean.dot(loadings), covariance)

    def covariance_of_mean(self) -> Float[np.ndarray, "W W"]:
        """Return the covariance of the tasks' mean weights, with the shared ones among them."""
        star = self._star
        count = len(star.lengths)
        given_v = self._step_factor.dot(self._responses[: self._size] @ star.lengths) / count**2
        return self._of_one((self._responses @ star.ones) / count, given_v).covariance

    def new_leaf(self, length: float) -> tuple[Gaussian, Float[np.ndarray, "D T"]]:
        """Return the marginal of a task so far from the root, and its covariance with the terms."""
        star, factor = self._star, self._step_factor
        response = star.identity[:, : self._size].dot(factor.T)
        mean, covariance = self._of_one(response, length * factor.dot(factor.T))
        with_block = response.T.dot(self._of_v.covariance[:, star.dense])
        return Gaussian(mean[None], covariance[None]), with_block[:, len(star.shared) :]

    def moments(self) -> TreeMoments:
        """Return the posterior of the weights that vary, and of β but for any nested levels."""
        star, size, responses = self._star, self._size, self._responses
        covariance = self._of_v.covariance
        with_v = covariance.dot(_flat(responses)).reshape(responses.shape)
        given_v = self._step_factor.dot(_flat(responses[:size])).reshape(size, size, -1)
        own = np.einsum("aik,ajk->ijk", responses, with_v) + given_v * star.lengths
        dense = star.dense
        return TreeMoments(
            self._own_means()[None],
            own.T,
            self.mean[None],
            covariance[dense, dense],
            with_v[dense].T,
        )

    def marginals(self) -> BlockMarginals:
        """Return each task's marginal and the terms'. There may be no nested levels."""
        star, found = self._star, self.moments()
        count = len(star.shared)
        weights = found.of_all_weights(star.varying, star.shared)
        among = found.block_covariance
        entries = (star.terms or TermSums.none(*star.sites.shift.shape)).cross_precision
        if len(entries.columns):
            values = np.empty_like(entries.values)
            values[:, star.varying] = found.cross_covariance[
                entries.tasks, :, count + entries.columns
            ]
            values[:, star.shared] = among[count + entries.columns, :count]
            entries = entries.holding(values)
        terms = Gaussian(self.mean[count:], among[count:, count:])
        return BlockMarginals(Gaussian(weights.mean[0], weights.covariance), terms, entries)
