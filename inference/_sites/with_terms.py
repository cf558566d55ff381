"""EP where curves or groupings tie the tasks' rows together, so that all are swept at once."""

from collections.abc import Callable

import numpy as np

from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Summary, TermRows, TermSites
from taskgrove.inference._gaussian import BlockMarginals, Site
from taskgrove.inference._sites import ep as _ep
from taskgrove.models._likelihoods import Likelihood


class EPWithTerms:
    def __init__(self, design: Design, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.cavities: list[_ep.Cavities] = []
        self._term_rows = TermRows(design)
        self._blocks = _ep.make_blocks(design)
        self._numbers, _ = _ep.layout_of(design)
        # Padding has the number -1, and so sorts first.
        self._places = np.argsort(self._numbers, axis=None)[-len(design) :]
        rows = _ep.first_rows(self.likelihood, self._blocks, design.num_tasks)
        self._take(rows, _ep.sum_rows(self._blocks, rows), 0.0)

    def _take(self, rows: _ep.RowSites, sites: Site, constant: float) -> None:
        self._rows = rows
        by_row = ((self._blocks.copies * part).ravel()[self._places] for part in rows[:2])
        terms = TermSites(self._term_rows, *by_row)
        self.summary = Summary.of_sites(sites, constant)._replace(terms=terms)

    def refresh(self, marginals: Callable[[Summary], BlockMarginals]) -> float:
        now = marginals(self.summary)
        mean, variance = (
            part[self._numbers] * self._blocks.real for part in self._term_rows.moments(now)
        )
        found = _ep.sweep(self.likelihood, self._blocks, self._rows, now.weights, (mean, variance))
        self.cavities = [_ep.Cavities(self._blocks, *found.cavities)]
        self._take(found.rows, found.sites, float(found.constant))
        return float(found.change)
