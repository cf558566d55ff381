"""The posterior of the tasks' weights and the shared block β, on one tree.

The sites are exp(h_k·w_k - w_k·J_k w_k / 2 - w_k·C_k β) for each task, and exp(b·β - β·G β / 2).
Given β, a task's shift is h_k - C_k β, and the messages are as ever. So its mean is m_k - A_k β,
where m_k is that at β = 0, and A is found by sending the columns of C through the tree beside h. A
leaf's A is its own sparse part, plus its gain times its parent's dense A.

With the weights integrated out, β ~ N(0, Ω) has the posterior N(μ, Σ), a Schur complement:

    Σ⁻¹ = Ω⁻¹ + G - Σ_k C_k' A_k,    μ = Σ (b - Σ_k C_k' m_k).

The log marginal likelihood is that at β = 0, plus (μ·Σ⁻¹μ + log det Σ - log det Ω) / 2. All is
whitened by Λ until it is returned. Any nested levels are out of these sites already, and follow
from the rest.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import uint64
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dpotrf, dpotri

from taskgrove._core import Float, Int, numba_kernel, segment_sum
from taskgrove.inference._gaussian import message_loops as loops
from taskgrove.inference._gaussian.block_sites import BlockDiffusion
from taskgrove.inference._gaussian.cross_matrix import CrossMatrix
from taskgrove.inference._gaussian.diffusion import Diffusion, covariance_of_sum, unwhitened_slope
from taskgrove.inference._gaussian.messages import Gaussian, colour
from taskgrove.inference._gaussian.nested import NestedMarginals
from taskgrove.models._trees import Edges


class BlockMarginals(NamedTuple):
    weights: Gaussian  # each task's, with the shared ones in their places
    terms: Gaussian  # of the dense block
    cross_covariance: CrossMatrix  # of a task's weights with each term that its rows have
    nested: NestedMarginals | None = None

    @property
    def term_means(self) -> Float[np.ndarray, " T"]:
        """The mean of all of γ."""
        return np.append(self.terms.mean, [] if self.nested is None else self.nested.mean)


class BlockGradient(NamedTuple):
    """The gradient of the log marginal likelihood."""

    step_factor: Float[np.ndarray, "D D"]
    root_factor: Float[np.ndarray, "D D"]
    sds: Float[np.ndarray, " P"]
    level_factors: Float[np.ndarray, " F"]
    shifts: float  # in a multiple of all of them, at 1


@numba_kernel
def _scale_upper(matrix: np.ndarray, by: np.ndarray) -> None:
    """Turn the upper triangle into that of diag(by) · matrix · diag(by), in place."""
    for i in range(len(by)):
        for j in range(uint64(i), uint64(len(by))):
            matrix[i, j] *= by[i] * by[j]


@numba_kernel
def _mirror_upper(matrix: np.ndarray) -> None:
    """Copy the upper triangle to the lower, a band at a time, which stays in the cache."""
    for first in range(0, len(matrix), 16):
        for j in range(first, len(matrix)):
            for i in range(first, min(first + 16, j)):
                matrix[j, i] = matrix[i, j]


def _rows_of(stack: Float[np.ndarray, "I D P"]) -> Float[np.ndarray, "I*D P"]:
    """Put each matrix under the one before. They may have no columns."""
    return stack.reshape(stack.shape[0] * stack.shape[1], stack.shape[2])


def with_shared(
    own: Gaussian,
    shared: Gaussian,
    cross: Float[np.ndarray, "K S D"],
    varying: Int[np.ndarray, " D"],
    places: Int[np.ndarray, " S"],
) -> Gaussian:
    """Put each task's own weights at the places `varying`, and the shared ones at `places`."""
    size = len(places) + len(varying)
    mean = np.empty((*own.mean.shape[:-1], size))
    mean[..., varying] = own.mean
    mean[..., places] = shared.mean
    covariance = np.empty((len(cross), size, size))
    covariance[:, varying[:, None], varying] = own.covariance
    covariance[:, places[:, None], varying] = cross
    covariance[:, varying[:, None], places] = cross.mT
    covariance[:, places[:, None], places] = shared.covariance
    return Gaussian(mean, covariance)


class BlockPosterior:
    """The joint posterior of the weights and β. It is not finite where the sites are not."""

    @np.errstate(all="ignore")
    def __init__(self, model: BlockDiffusion, edges: Edges) -> None:
        self.model = model
        self._split = split = model.split()
        self._sites, root_factor = split.own.whitened()
        self._cross = split.cross_precision.holding(
            split.cross_precision.values @ model.step_factor
        )
        self._passed = passed = loops.upward(self._sites, edges, root_factor)
        self._nodes = loops.marginals(passed)  # at β = 0
        count = len(self._sites.shift)

        precision = self._find_responses(split.site.precision)
        prior = model.prior.part(0, model.width)
        self._sds = sds = prior.sds
        shift = split.site.shift - self._cross.transposed_times(self._nodes.mean[:count], len(sds))
        # In units of the prior's sds, so that one near zero does no harm.
        _scale_upper(precision, sds)
        prior.add_inverse_correlation(precision)
        self._lower, failed = dpotrf(precision.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            self._lower[:] = np.nan
        standard = cho_solve((self._lower, True), sds * shift, check_finite=False)
        self.mean = sds * standard
        log_determinant = 2 * np.log(self._lower.diagonal()).sum() + model.prior.log_correlation
        if model.nested is not None:
            log_determinant += np.log(model.nested.pivots * model.nested_prior.sds**2).sum()
        self._of_nested = 0.0 if model.nested is None else model.nested.quadratic
        quadratic = shift @ self.mean + self._of_nested
        self.log_evidence = float(passed.log_evidence + (quadratic - log_determinant) / 2)

    def _find_responses(self, precision: np.ndarray) -> np.ndarray:
        """Find A, and take C' A from the upper triangle of β's precision."""
        passed = self._passed
        count, size = self._sites.shift.shape
        gains = loops.node_gains(passed)
        self._gains = gains[:count]
        self._root_gain = gains[-1]
        lifted = self._cross.transformed(self._gains)
        self._own = lifted.holding(lifted.values * passed.lengths[lifted.tasks, None])
        self._cross.subtract_inner_sum(self._own, precision)

        parents = passed.parents - count
        # Only the leaves' own parents enter the large products, and A is kept for those.
        is_parent = np.bincount(parents[:count], minlength=len(gains) - count) > 0
        self._parents = (np.cumsum(is_parent) - 1)[parents[:count]]
        totals = np.zeros((len(is_parent), size, len(precision)))
        lifted.add_to(totals, parents[:count])
        of_leaves = totals[is_parent]
        loops.send_columns_up(gains[count:], parents[count:], totals)
        self._at_root = totals[-1].copy()
        totals = loops.node_spreads(passed, gains)[count:] @ totals
        loops.send_columns_down(gains[count:], parents[count:], totals)
        self._inner, self._of_root = totals[is_parent], totals[-1].copy()
        if len(precision):
            left, right = (_rows_of(each).T for each in (self._inner, of_leaves))
            precision = dgemm(-1.0, left, right, 1.0, precision.T, trans_b=True, overwrite_c=True).T
        return precision

    @cached_property
    def covariance(self) -> Float[np.ndarray, "P P"]:
        """The posterior covariance Σ of β."""
        half = dpotri(self._lower, lower=True)[0] if len(self._lower) else self._lower
        whole = np.ascontiguousarray(half.T)
        _scale_upper(whole, self._sds)
        _mirror_upper(whole)
        return whole

    @cached_property
    def _inner_spread(self) -> Float[np.ndarray, "I*D P"]:
        """The product A Σ for the leaves' parents."""
        return _rows_of(self._inner) @ self.covariance

    def given_mean(self) -> Diffusion:
        """Return the tasks' own sites, with β at its mean."""
        return self._split.given(self.mean)

    def mean_weights(self) -> Float[np.ndarray, "K W"]:
        """Return each task's mean m_k - A_k μ, without the cost of any covariance."""
        model = self.model
        own = self._nodes.mean[: len(self._gains)] - self._falls(self.mean[:, None])[..., 0]
        found = np.empty(model.sites.shift.shape)
        found[:, model.varying] = own @ model.step_factor.T
        found[:, model.shared] = self.mean[: len(model.shared)]
        return found

    def mean_terms(self) -> Float[np.ndarray, " T"]:
        """Return the mean of all of γ, likewise."""
        dense = self.mean[len(self.model.shared) :]
        if self.model.nested is None:
            return dense
        return np.append(dense, self.model.nested.given(self.mean_weights()[None], dense[None]))

    def shared_covariance(self) -> Float[np.ndarray, "S S"]:
        """Return the covariance of the shared weights, without the cost of the terms'."""
        count = len(self.model.shared)
        columns = np.eye(len(self.mean), count)
        solved = solve_triangular(self._lower, columns, lower=True, check_finite=False)
        solved *= self._sds[:count]
        return solved.T @ solved

    def _falls(self, values: Float[np.ndarray, "P W"]) -> Float[np.ndarray, "K D W"]:
        """Return each task's A β, for W values of β."""
        return self._own.times(values) + self._gains @ (self._inner @ values)[self._parents]

    @cached_property
    @np.errstate(all="ignore")
    def _tasks(self) -> tuple[Gaussian, CrossMatrix]:
        """Each task's marginal, and its A Σ at its own entries."""
        inner = self._inner
        own = self._own
        gains = self._gains
        spread = self._inner_spread.reshape(inner.shape)
        inherited = own.holding(spread[self._parents[own.tasks], :, own.columns]).transformed(gains)
        local = own.holding(own.times_matrix(self.covariance).values + inherited.values)
        of_parents = gains @ (spread @ inner.mT)[self._parents] @ gains
        added = local.outer_sums(own) + own.outer_sums(inherited) + of_parents
        mean, covariance = (part[: len(gains)] for part in self._nodes)
        return Gaussian(mean - self._falls(self.mean[:, None])[..., 0], covariance + added), local

    def _with_shared(self, own: Gaussian, cross: Float[np.ndarray, "K S D"]) -> Gaussian:
        """Join the shared weights to those that vary, given the covariance between the two."""
        count = len(self.model.shared)
        shared = Gaussian(self.mean[:count], self.covariance[:count, :count])
        return with_shared(own, shared, cross, self.model.varying, self.model.shared)

    @np.errstate(all="ignore")
    def marginals(self) -> BlockMarginals:
        found = self.dense_marginals
        return found if self.model.nested is None else found._replace(nested=self._nested)

    @cached_property
    def _nested(self) -> NestedMarginals:
        factor = self.model.nested
        assert factor is not None
        weights, terms, cross, _ = self.dense_marginals
        (mean,) = factor.given(weights.mean[None], terms.mean[None])
        covariance = factor.covariance(weights.covariance, cross, terms.covariance)
        return NestedMarginals(factor.pattern, mean, covariance)

    @cached_property
    @np.errstate(all="ignore")
    def dense_marginals(self) -> BlockMarginals:
        """The marginals of all but the nested levels."""
        model = self.model
        tasks, local = self._tasks
        count = len(model.shared)
        is_term = self._split.is_term
        cross = -local.values @ model.step_factor.T
        with_shared = cross[~is_term].reshape(len(tasks.mean), count, cross.shape[1])
        weights = self._with_shared(colour(tasks, model.step_factor), with_shared)

        entries = model.terms.cross_precision
        with_terms = np.empty_like(entries.values)
        with_terms[:, model.varying] = cross[is_term]
        with_terms[:, model.shared] = self.covariance[count + entries.columns, :count]
        terms = Gaussian(self.mean[count:], self.covariance[count:, count:])
        return BlockMarginals(weights, terms, entries.holding(with_terms))

    def add_with_terms(self, total: Float[np.ndarray, "K D T"]) -> None:
        """Add the covariance of the weights that vary with every term: -L A Σ. It is large, so no
        other array of its size is made."""
        factor = self.model.step_factor
        count, size, _ = total.shape
        columns = self.covariance[:, len(self.model.shared) :]
        self._own.holding(-self._own.values @ factor.T).add_times(columns, total)
        of_inner = self._inner_spread[:, len(self.model.shared) :]
        places = (size * self._parents[:, None] + np.arange(size)).ravel()
        gains = -(factor @ self._gains).mT.reshape(-1, size)
        CrossMatrix(size * np.arange(count + 1), places, gains).add_times(of_inner, total)

    def new_leaf(self, length: float) -> tuple[Gaussian, Float[np.ndarray, "D T"]]:
        """Return the marginal of a task so far from the root, and its covariance with the terms."""
        factor = self.model.step_factor
        count = len(self.model.shared)
        response = self._of_root
        spread = response @ self.covariance
        mean = self._nodes.mean[-1] - response @ self.mean
        covariance = self._nodes.covariance[-1] + spread @ response.T + length * np.eye(len(mean))
        cross = -factor @ spread
        leaf = colour(Gaussian(mean[None], covariance[None]), factor)
        return self._with_shared(leaf, cross.T[None, :count]), cross[:, count:]

    def covariance_of_mean(self) -> Float[np.ndarray, "W W"]:
        """Return the covariance of the tasks' mean weights, with the shared ones among them."""
        count = len(self._gains)
        edges = Edges(self._passed.parents, self._passed.lengths)
        inherited = segment_sum(self._gains, self._parents, len(self._inner)) @ self._inner
        own = segment_sum(self._own.values, self._own.columns, len(self.mean))
        response = self.model.step_factor @ (own.T + inherited.sum(0)) / count
        spread = response @ self.covariance
        covariance = covariance_of_sum(self._split.own, edges) / count**2 + spread @ response.T
        mean = Gaussian(np.zeros((1, len(covariance))), covariance[None])
        return self._with_shared(mean, -spread.T[None, : len(self.model.shared)]).covariance[0]

    @np.errstate(all="ignore")
    def gradient(self) -> BlockGradient:
        """Return the gradient of the log marginal likelihood, by Fisher's identity.

        Write w_k = R z + L s_k, where neither z nor the steps s_k has a prior that depends on the
        root's factor R or on Λ's factor L. A task's score is r_k = h_k - J_k w_k - C_k β. Then

            ∂/∂R = Σ_k E[r_k z'],
            ∂/∂L = Σ_k E[r_k s_k'] = (Σ_k E[r_k w_k'] - ∂/∂R · R') L⁻ᵀ.

        These are found for whitened weights, where L is the identity, and then multiplied by L⁻ᵀ.
        """
        model = self.model
        (means, covariances), spread = self._tasks
        precision, shift = self._sites
        size = means.shape[1]
        # Σ E[r w'] = Σ E[r] E[w]' - J Cov(w) - C Cov(β, w), and Cov(w, β) = -A Σ.
        scores = shift - self._cross.times(self.mean[:, None])[..., 0]
        scores -= np.einsum("kij,kj->ki", precision, means)
        of_own = precision.reshape(-1, size).T @ covariances.reshape(-1, size)
        with_weights = scores.T @ means - of_own + self._cross.values.T @ spread.values

        in_root = self._root_slope()
        in_step = with_weights - in_root @ self._passed.root_factor.T
        in_sds, in_factors = self._prior_slopes()
        return BlockGradient(
            step_factor=unwhitened_slope(in_step, model.step_factor),
            root_factor=unwhitened_slope(in_root, model.step_factor),
            sds=in_sds,
            level_factors=in_factors,
            shifts=np.vdot(shift, means) + self._split.site.shift @ self.mean + self._of_nested,
        )

    def _prior_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the slopes in the sds of β's prior, and in its correlations' factors."""
        width = len(self.mean)
        mean, variances = self.mean, self.covariance.diagonal()
        if self.model.nested is not None:
            mean = np.append(mean, self._nested.mean)
            pivots = self._nested.pattern.starts[:-1]
            variances = np.append(variances, self._nested.covariance[pivots])

        def products(places: np.ndarray) -> np.ndarray:
            of_means = mean[places][:, :, None] * mean[places][:, None]
            if places[0, 0] >= width:
                return of_means + self._nested.covariances(places - width)
            return of_means + self.covariance[places[:, :, None], places[:, None]]

        return self.model.prior.slopes(mean**2 + variances, products)

    def _root_slope(self) -> Float[np.ndarray, "D D"]:
        """Return Σ_k E[r_k z'], from the sums [J h C] of the messages that reach the root.

        Given z and β, the scores add up to h - J R z - C β. Given β, z has the covariance M⁻¹, and
        its mean falls by F β, for F = M⁻¹ R' C. So Cov(z) = M⁻¹ + F Σ F', and Cov(β, z) = -Σ F'.
        """
        passed = self._passed
        on_z = passed.at_root[:, :-1] @ passed.root_factor  # J R
        fall = self._root_gain @ passed.root_factor.T @ self._at_root  # F
        z = loops.standard_root(passed).mean - fall @ self.mean
        with_block = self.covariance @ fall.T
        score = passed.at_root[:, -1] - self._at_root @ self.mean - on_z @ z
        slope = np.outer(score, z) - on_z @ (self._root_gain + fall @ with_block)
        return slope + self._at_root @ with_block

    def draw_block(self, noise: Float[np.ndarray, "S P"]) -> Float[np.ndarray, "S P"]:
        steps = solve_triangular(self._lower, noise.T, lower=True, trans=1, check_finite=False)
        return self.mean + self._sds * steps.T

    def draw_own(
        self, block: Float[np.ndarray, "S P"], noise: Float[np.ndarray, "S E+1 D"]
    ) -> Float[np.ndarray, "S K D"]:
        """Draw the weights that vary, given these draws of β."""
        at_zero = loops.draws(self._passed, noise)[:, : len(self._gains)]
        return (at_zero - self._falls(block.T).transpose(2, 0, 1)) @ self.model.step_factor.T
