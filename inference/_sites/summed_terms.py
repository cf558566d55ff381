"""The terms' sites where the rows are elsewhere, and only their sums by key are at hand."""

import numpy as np

from taskgrove._core import Bool, Float, Int, segment_sum
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import TermRows
from taskgrove.inference._gaussian import BlockMarginals, NestedSums, Site, TermSums
from taskgrove.inference._sites.keyed_sums import ByKey, Keyed


class KeyPlaces:
    """Where each key's sum stands in `TermSums`, and so its covariance in `BlockMarginals`.

    `ties` are rows that hold every pair of a task and a level, or of two levels, that any row does.
    Its tasks are numbered as the fit's, among which those of the keys have these `places`.
    """

    def __init__(self, ties: Design, places: Int[np.ndarray, " K"], sums: ByKey) -> None:
        layout = ties.layout
        self.places = places
        self.size = ties.size
        self.width = layout.basis_width
        self.dense = dense = layout.term_count - layout.nested_count
        self.empty = TermRows(ties).sums(np.zeros(len(ties)), np.zeros(len(ties)))
        cross = self.empty.cross_precision
        self._cross_keys = cross.tasks * dense + cross.columns

        self.task = sums.tasks.keys
        self.entry_task, self.entry = np.divmod(sums.entries.keys, layout.term_count)
        firsts, self.second = np.divmod(sums.pairs.keys, layout.term_count)
        self.pair_task, self.first = np.divmod(firsts, layout.term_count)
        self.is_dense = self.entry < dense
        self.are_dense = np.maximum(self.first, self.second) < dense
        self.of_curves = self._in_cross(self.task[:, None], np.arange(self.width))
        self.of_dense = self._in_cross(self.entry_task[self.is_dense], self.entry[self.is_dense])
        if self.empty.nested is not None:
            self._place_nested(layout.nested_count)

    def _in_cross(self, task: np.ndarray, place: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._cross_keys, self.places[task] * self.dense + place)

    def _place_nested(self, count: int) -> None:
        """Find the pattern's entries. Its unknowns are the nested coefficients, then a task's
        weights, and then the entries of the cross precision."""
        assert self.empty.nested is not None
        pattern = self.empty.nested.pattern
        first_entry = count + self.size
        total = first_entry + len(self._cross_keys)
        keys = np.arange(count).repeat(np.diff(pattern.starts)) * total + pattern.unknowns

        task = self.entry_task[~self.is_dense, None]
        of_weights = np.tile(count + np.arange(self.size), (len(task), 1))
        of_curves = first_entry + self._in_cross(task, np.arange(self.width))
        own = self.entry[~self.is_dense, None] - self.dense
        self.of_nested = np.searchsorted(keys, own * total + np.hstack([of_weights, of_curves]))

        task = self.pair_task[~self.are_dense]
        unknowns = [
            np.where(x < self.dense, first_entry + self._in_cross(task, x), x - self.dense)
            for x in (self.first[~self.are_dense], self.second[~self.are_dense])
        ]
        self.of_nested_pairs = np.searchsorted(
            keys, np.minimum(*unknowns) * total + np.maximum(*unknowns)
        )


class SummedTerms:
    """It does what `TermSites` does. Each of the fit's tasks counts as often as `counts` say."""

    def __init__(self, at: KeyPlaces, sums: ByKey, counts: Float[np.ndarray, " K"]) -> None:
        self._at = at
        self._sums = sums
        self._counts = counts
        self._at_unit_noise: TermSums | None = None

    def over_noise(self, noise: np.ndarray) -> TermSums:
        """Sum the sites over the variance of the noise, which is one sd or each task's."""
        if np.ndim(noise):
            return self._weighted(self._counts / noise**2)
        self._at_unit_noise = self._at_unit_noise or self._weighted(self._counts)
        return self._at_unit_noise if noise == 1 else self._at_unit_noise.times(noise**-2.0)

    def of_tasks(self, kept: Bool[np.ndarray, " K"]) -> "SummedTerms":
        """Empty the sites of the rows of all but these tasks."""
        return SummedTerms(self._at, self._sums, self._counts * kept)

    def _weighted(self, by: Float[np.ndarray, " K"]) -> TermSums:
        """Add up the tasks' sums, each times its own number."""
        at = self._at
        size, width, dense = at.size, at.width, at.dense
        by = by[at.places]
        precision, shift = ((by[at.task] * x.T).T for x in self._sums.tasks.arrays)
        with_u, own_shift = ((by[at.entry_task] * x.T).T for x in self._sums.entries.arrays)
        among = by[at.pair_task] * self._sums.pairs.arrays[0]

        cells = at.first[at.are_dense] * dense + at.second[at.are_dense]
        gram = segment_sum(among[at.are_dense], cells, dense**2).reshape(dense, dense).astype(float)
        gram[:, :width] += segment_sum(with_u[at.is_dense, size:], at.entry[at.is_dense], dense)
        gram[:width] = gram[:, :width].T
        gram[:width, :width] = precision[:, size:, size:].sum(0)
        cross, _, nested = at.empty
        shifts = np.zeros(dense + (0 if nested is None else len(nested.shift)))
        np.add.at(shifts, at.entry, own_shift)
        shifts[:width] = shift[:, size:].sum(0)
        values = np.zeros_like(cross.values)
        values[at.of_curves] = precision[:, size:, :size]
        values[at.of_dense] = with_u[at.is_dense, :size]
        if nested is not None:
            tied = np.zeros_like(nested.precision)
            tied[at.of_nested] = with_u[~at.is_dense]
            tied[at.of_nested_pairs] = among[~at.are_dense]
            nested = NestedSums(nested.pattern, tied, shifts[dense:])
        return TermSums(cross.holding(values), Site(gram, shifts[:dense]), nested)

    def by_key(self, marginals: BlockMarginals) -> ByKey:
        """Pick out the covariance and the mean that go with each sum."""
        at = self._at
        size, width = at.size, at.width
        means, of_terms = marginals.term_means, marginals.terms.covariance
        with_weights = marginals.cross_covariance.values
        mean, covariance = (part[at.places[at.task]] for part in marginals.weights)
        mean_of_u = np.hstack([mean, np.tile(means[:width], (len(mean), 1))])
        of_curves = np.tile(of_terms[:width, :width], (len(mean), 1, 1))
        between = with_weights[at.of_curves]
        of_u = np.block([[covariance, between.mT], [between, of_curves]])

        with_u = np.empty((len(at.entry), size + width))
        with_curves = of_terms[at.entry[at.is_dense], :width]
        with_u[at.is_dense] = np.hstack([with_weights[at.of_dense], with_curves])
        among = np.empty(len(at.first))
        among[at.are_dense] = of_terms[at.first[at.are_dense], at.second[at.are_dense]]
        if marginals.nested is not None:
            with_u[~at.is_dense] = marginals.nested.covariance[at.of_nested]
            among[~at.are_dense] = marginals.nested.covariance[at.of_nested_pairs]
        parts = (of_u, mean_of_u), (with_u, means[at.entry]), (among,)
        return ByKey(*(Keyed(x.keys, arrays) for x, arrays in zip(self._sums, parts, strict=True)))

    def squares_by_task(self, marginals: BlockMarginals) -> Float[np.ndarray, " K"]:
        """Return what the terms add to each task's expected sum of squared residuals.

        That is tr(J E[θ θ']) − 2 h·E[θ] over all the coefficients θ, less the weights' own part.
        """
        at = self._at
        means = marginals.term_means
        (of_u, mean_of_u), (with_u, own_mean), (among,) = (x.arrays for x in self.by_key(marginals))
        precision, shift = self._sums.tasks.arrays
        products = precision * (of_u + mean_of_u[:, :, None] * mean_of_u[:, None])
        products[:, : at.size, : at.size] = 0
        of_tasks = products.sum((1, 2)) - 2 * (shift * mean_of_u)[:, at.size :].sum(1)
        precision, shift = self._sums.entries.arrays
        with_u = with_u + own_mean[:, None] * mean_of_u[np.searchsorted(at.task, at.entry_task)]
        of_entries = 2 * (precision * with_u).sum(1) - 2 * shift * own_mean
        of_pairs = self._sums.pairs.arrays[0] * (among + means[at.first] * means[at.second])
        tasks = at.places[np.concatenate([at.task, at.entry_task, at.pair_task])]
        parts = np.concatenate([of_tasks, of_entries, of_pairs])
        return self._counts * np.bincount(tasks, parts, len(self._counts))
