"""A table's columns, mixed into the basis in which the default priors hold for any spelling."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from taskgrove._core import Float
from taskgrove._run.setup import Setup
from taskgrove.datasets._encoding import Design, with_basis_for
from taskgrove.inference._base import Summariser, Summary
from taskgrove.inference._gaussian import Gaussian, Site


def with_basis(setup: Setup, root: Float[np.ndarray, "M D"]) -> Setup:
    """Move the design into the priors' basis, given a root of the rows' second moments."""
    scaling = with_basis_for(root, setup.schema, setup.scaling, sum(setup.row_counts))
    layout = scaling.layout(setup.schema)

    def mixed(design: Design) -> Design:
        return replace(design, X=scaling.mixed(design.X), layout=layout)

    unlabelled = None if setup.unlabelled is None else mixed(setup.unlabelled)
    return setup._replace(scaling=scaling, design=mixed(setup.design), unlabelled=unlabelled)


class MixedSites:
    """Sites on the weights of X·T, from rows that are summed elsewhere as X: T'J T and T'h."""

    def __init__(self, rows: Summariser, basis: Float[np.ndarray, "D D"]) -> None:
        self._rows = rows
        self._basis = basis
        self._source: Summary | None = None

    @property
    def summary(self) -> Summary:
        """The same object for as long as the rows' own is."""
        if self._source is not self._rows.summary:
            self._source = self._rows.summary
            precision, shift = self._source.sites
            sites = Site(self._basis.T @ precision @ self._basis, shift @ self._basis)
            self._mixed = self._source._replace(sites=sites)
        return self._mixed

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        def unmixed(_: Summary) -> Gaussian:
            mean, covariance = marginals(self.summary)
            return Gaussian(mean @ self._basis.T, self._basis @ covariance @ self._basis.T)

        return self._rows.refresh(unmixed)
