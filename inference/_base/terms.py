"""The rows' part in the curves and the groupings, whose coefficients γ add z·γ to a row's f."""

from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from taskgrove.datasets._encoding import Block, Design
from taskgrove.inference._gaussian import BlockMarginals, Links, Site, TermSums


class TermRows:
    """The curves' columns are dense, and the levels stay codes."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._block = block = design.block
        count = design.layout.term_count
        rows, width = block.basis.shape
        groupings = block.levels.shape[1]
        self._indicators = sparse_rows(
            np.ones(block.levels.shape), block.levels - width, count - width
        )

        # Every task is linked to every curve, and then to the levels that it has.
        tasks = np.arange(design.num_tasks)[:, None]
        of_curves = tasks * count + np.arange(width)
        of_levels = design.task[:, None] * count + block.levels
        keys, places = np.unique(np.append(of_curves, of_levels), return_inverse=True)
        starts = np.searchsorted(keys, np.arange(design.num_tasks + 1) * count)
        self._links = Links(starts, keys % max(count, 1), np.zeros((len(keys), design.size)))
        curve_entries = places[: of_curves.size].reshape(of_curves.shape)[design.task]
        entries = np.hstack([curve_entries, places[of_curves.size :].reshape(rows, groupings)])
        values = np.hstack([block.basis, np.ones(block.levels.shape)])
        self._entries = sparse_rows(values, entries, len(keys))

    def sums(self, precision: Float[np.ndarray, " N"], shift: Float[np.ndarray, " N"]) -> TermSums:
        """Of rows whose sites on f these are."""
        basis = self._block.basis
        indicators = self._indicators
        weighted = precision[:, None] * basis
        between = indicators.T @ weighted
        among_levels = (indicators.T @ indicators.multiply(precision[:, None]).tocsr()).toarray()
        gram = np.block([[basis.T @ weighted, between.T], [between, among_levels]])
        links = self._links.holding(self._entries.T @ (precision[:, None] * self.design.X))
        return TermSums(links, Site(gram, np.append(shift @ basis, indicators.T @ shift)))

    def moments(self, marginals: BlockMarginals) -> tuple[np.ndarray, np.ndarray]:
        """What the terms add to the mean of each row's f, and to its variance."""
        cross = np.einsum("nd,nd->n", self._entries @ marginals.cross.values, self.design.X)
        known = np.ones(self._block.levels.shape, bool)
        variance = term_variance(self._block, known, marginals.terms.covariance)
        return self._block.times(marginals.terms.mean), variance + 2 * cross


def sparse_rows(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """From the same number of entries in each row."""
    starts = values.shape[1] * np.arange(len(values) + 1)
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), width))


def term_variance(
    block: Block, known: Bool[np.ndarray, "N G"], covariance: Float[np.ndarray, "T T"]
) -> Float[np.ndarray, " N"]:
    """Each row's z·Σ z, where z leaves out the levels that are not `known`."""
    basis = block.basis
    width = basis.shape[1]
    with_curves = basis @ covariance[:width, :width]
    variance = np.zeros(len(basis))
    for column, counts in zip(block.levels.T, known.T, strict=True):
        with_curves += 2 * counts[:, None] * covariance[column, :width]
        variance += counts * (known * covariance[column[:, None], block.levels]).sum(1)
    return variance + np.einsum("nw,nw->n", with_curves, basis)


class TermSites:
    """The rows' sites on f at a noise of 1, as they bear on the terms."""

    def __init__(self, rows: TermRows, precision: np.ndarray, shift: np.ndarray) -> None:
        self._rows = rows
        self._precision = precision
        self._shift = shift

    @cached_property
    def _sums(self) -> TermSums:
        return self._rows.sums(self._precision, self._shift)

    def over_noise(self, noise: np.ndarray) -> TermSums:
        """`noise` is one sd, or each task's."""
        if np.ndim(noise):
            variance = noise[self._rows.design.task] ** 2
            return self._rows.sums(self._precision / variance, self._shift / variance)
        if noise == 1:
            return self._sums
        links, site = self._sums
        return TermSums(links.holding(links.values / noise**2), Site(*(x / noise**2 for x in site)))

    def squares_by_task(self, marginals: BlockMarginals) -> Float[np.ndarray, " K"]:
        """What the terms add to the expected sum of squared residuals of Gaussian rows."""
        design = self._rows.design
        mean, variance = self._rows.moments(marginals)
        residuals = design.residuals(marginals.weights.mean)
        return design.weighted_totals(mean**2 + variance - 2 * mean * residuals)
