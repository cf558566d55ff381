"""The rows' sites on the tasks' own weights and the shared block β together."""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Bool, Float, Int, segment_sum
from taskgrove.inference._gaussian.block_prior import BlockPrior
from taskgrove.inference._gaussian.cross_matrix import CrossMatrix
from taskgrove.inference._gaussian.diffusion import Diffusion
from taskgrove.inference._gaussian.messages import Site
from taskgrove.inference._gaussian.nested import NestedFactor, NestedSums


class TermSums(NamedTuple):
    """What the curves and the groupings add to the tasks' sites: a site on their coefficients γ,
    and exp(-w_k · C_k γ) for each task. Nested levels are held apart."""

    cross_precision: CrossMatrix  # C_k, for all of a task's weights
    site: Site
    nested: NestedSums | None = None

    def times(self, multiple: float) -> "TermSums":
        """Raise the sites to a power."""
        cross, site, nested = self
        if nested is not None:
            nested = NestedSums(
                nested.pattern, multiple * nested.precision, multiple * nested.shift
            )
        site = Site(multiple * site.precision, multiple * site.shift)
        return TermSums(cross.holding(multiple * cross.values), site, nested)

    @classmethod
    def none(cls, tasks: int, size: int) -> "TermSums":
        cross = CrossMatrix(
            np.zeros(tasks + 1, np.int64), np.zeros(0, np.int64), np.zeros((0, size))
        )
        return cls(cross, Site(np.zeros((0, 0)), np.zeros(0)))


class Split(NamedTuple):
    """The same factor, with the shared weights moved from the tasks into β."""

    own: Diffusion  # at β = 0
    cross_precision: CrossMatrix  # in which a task's entries for the shared weights come first
    site: Site  # on β
    is_term: Bool[np.ndarray, " L"]  # of the entries

    def given(self, block: Float[np.ndarray, " P"]) -> Diffusion:
        """Fix β, which turns each task's shift into h_k - C_k β."""
        precision, shift = self.own.sites
        return self.own._replace(
            sites=Site(precision, shift - self.cross_precision.times(block[:, None])[..., 0])
        )


class BlockDiffusion(NamedTuple):
    """All that the posterior depends on, but for the tree.

    Any nested levels have been integrated out of its sites, and the block that is left is dense.
    """

    sites: Site  # on all the weights, as if none were shared
    terms: TermSums
    shared: Int[np.ndarray, " S"]  # places among the weights
    prior: BlockPrior  # of all of β
    step_factor: Float[np.ndarray, "D D"]  # of the weights that vary
    root_factor: Float[np.ndarray, "D D"]
    nested: NestedFactor | None = None

    def without_nested(self) -> "BlockDiffusion":
        """Integrate out any nested levels that its `terms` still hold."""
        cross, site, sums = self.terms
        if sums is None:
            return self
        nested, sites, cross, site = sums.eliminated(self.nested_prior, self.sites, cross, site)
        return self._replace(sites=sites, terms=TermSums(cross, site), nested=nested)

    def with_nested(self) -> "BlockDiffusion":
        """Undo `without_nested`."""
        if self.nested is None:
            return self
        sums, sites, cross, site = NestedSums.restored(
            self.nested, self.nested_prior, self.sites, *self.terms[:2]
        )
        return self._replace(sites=sites, terms=TermSums(cross, site, sums), nested=None)

    @property
    def width(self) -> int:
        """The number of coefficients in the dense block."""
        return len(self.shared) + len(self.terms.site.shift)

    @property
    def nested_prior(self) -> BlockPrior:
        return self.prior.part(self.width, len(self.prior.sds))

    @property
    def varying(self) -> Int[np.ndarray, " D"]:
        is_varying = np.ones(self.sites.shift.shape[1], bool)
        is_varying[self.shared] = False
        return is_varying.nonzero()[0]

    @property
    def work(self) -> float:
        """The number of multiplications that its posterior on a binary tree takes, roughly."""
        width = float(self.width)
        return width**2 * (width + 4 * len(self.sites.shift) * len(self.step_factor))

    def stretched(self, ratios: Float[np.ndarray, " D"]) -> "BlockDiffusion":
        return self._replace(step_factor=ratios[:, None] * self.step_factor)

    def pooled(self) -> "BlockDiffusion":
        """Deal the sums that concern only shared weights evenly to the tasks.

        Only their totals count. A task's own would give away its one person at a rare level.
        """
        shared = self.shared
        precision, shift = (np.array(part) for part in self.sites)
        among_shared = slice(None), shared[:, None], shared
        precision[among_shared] = precision[among_shared].mean(0)
        shift[:, shared] = shift[:, shared].mean(0)
        cross, site, _ = self.terms
        values = cross.values.copy()
        totals = segment_sum(values[:, shared], cross.columns, len(site.shift))
        values[:, shared] = totals[cross.columns] / np.bincount(cross.columns)[cross.columns, None]
        terms = TermSums(cross.holding(values), site)
        return self._replace(sites=Site(precision, shift), terms=terms)

    def split(self) -> Split:
        """Move the shared weights from each task's site into β."""
        precision, shift = self.sites
        varying = self.varying
        shared = self.shared
        terms = self.terms.cross_precision
        count = len(shared)

        starts = terms.starts + count * np.arange(len(terms.starts))
        is_term = np.ones(starts[-1], bool)
        is_term[starts[:-1, None] + np.arange(count)] = False
        columns = np.empty(starts[-1], np.int64)
        columns[is_term] = count + terms.columns
        columns[~is_term] = np.tile(np.arange(count), len(shift))
        values = np.empty((starts[-1], len(varying)))
        values[is_term] = terms.values[:, varying]
        values[~is_term] = precision[:, shared[:, None], varying].reshape(-1, len(varying))

        among_terms, term_shift = self.terms.site
        between = segment_sum(terms.values[:, shared], terms.columns, len(term_shift))
        among_shared = precision[:, shared[:, None], shared].sum(0)
        site = Site(
            np.block([[among_shared, between.T], [between, among_terms]]),
            np.append(shift[:, shared].sum(0), term_shift),
        )
        own = Site(precision[:, varying[:, None], varying], shift[:, varying])
        diffusion = Diffusion(own, self.step_factor, self.root_factor)
        return Split(diffusion, CrossMatrix(starts, columns, values), site, is_term)
