"""The rows' sites on the tasks' own weights and the shared block β together."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from taskgrove._core import segment_sum
from taskgrove.inference._gaussian.diffusion import Diffusion
from taskgrove.inference._gaussian.links import Links
from taskgrove.inference._gaussian.messages import Site


class TermSums(NamedTuple):
    """What the curves and the groupings add to the tasks' sites: a site on their coefficients γ,
    and exp(-w_k · C_k γ) for each task."""

    links: Links  # to all of a task's weights
    site: Site

    @classmethod
    def none(cls, tasks: int, size: int) -> "TermSums":
        links = Links(np.zeros(tasks + 1, np.int64), np.zeros(0, np.int64), np.zeros((0, size)))
        return cls(links, Site(np.zeros((0, 0)), np.zeros(0)))


class Split(NamedTuple):
    """The same factor, with the shared weights moved from the tasks into β."""

    own: Diffusion  # at β = 0
    links: Links  # in which a task's entries for the shared weights come first
    site: Site  # on β
    is_term: Bool[np.ndarray, " L"]  # of the entries

    def given(self, block: Float[np.ndarray, " P"]) -> Diffusion:
        precision, shift = self.own.sites
        return self.own._replace(
            sites=Site(precision, shift - self.links.times(block[:, None])[..., 0])
        )


class BlockDiffusion(NamedTuple):
    """All that the posterior depends on, but for the tree. The prior of β is N(0, diag(sds²))."""

    sites: Site  # on all the weights, as if none were shared
    terms: TermSums
    shared: Int[np.ndarray, " S"]  # places among the weights
    sds: Float[np.ndarray, " P"]
    step_factor: Float[np.ndarray, "D D"]  # of the weights that vary
    root_factor: Float[np.ndarray, "D D"]

    @property
    def varying(self) -> Int[np.ndarray, " D"]:
        return np.delete(np.arange(self.sites.shift.shape[1]), self.shared)

    @property
    def work(self) -> float:
        """The multiplications that its posterior on a binary tree takes, roughly."""
        width = float(len(self.sds))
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
        links, site = self.terms
        values = links.values.copy()
        totals = segment_sum(values[:, shared], links.columns, len(site.shift))
        values[:, shared] = totals[links.columns] / np.bincount(links.columns)[links.columns, None]
        terms = TermSums(links.holding(values), site)
        return self._replace(sites=Site(precision, shift), terms=terms)

    def split(self) -> Split:
        precision, shift = self.sites
        varying = self.varying
        shared = self.shared
        terms = self.terms.links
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
        return Split(diffusion, Links(starts, columns, values), site, is_term)
