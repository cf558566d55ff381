"""Gaussian rows whose residuals are correlated in time. Once whitened, they are sites like any.

A whitened row is a·row + b·(the row before it), so it loads on the levels of both.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.inference._base import Loadings, Summary
from taskgrove.inference._sites.sums import exact_summary


class SerialRows:
    """The sites at a value of ρ, which `move_to` changes."""

    def __init__(self, design: Design, rho: float = 0.0) -> None:
        self.design = design = replace(design, y=design.net, offset=None)
        self.links = design.links
        self._own = Loadings.of(design)
        self._before = self._own.take(self.links.before)
        self._rho = rho
        self._summary: Summary | None = None

    def move_to(self, rho: float) -> None:
        if rho != self._rho:
            self._rho = rho
            self._summary = None

    @property
    def summary(self) -> Summary:
        """The same object for as long as ρ stays."""
        if self._summary is None:
            self._summary = self.combined(*self.links.multiples(self._rho))
        return self._summary

    def refresh(self, marginals: Any) -> float:
        return 0.0

    def combined(self, own: Float[np.ndarray, " N"], earlier: Float[np.ndarray, " N"]) -> Summary:
        """Sum up the rows own·row + earlier·(the row before it), as if they were independent."""
        rows = self._own.scaled(own).plus(self._before.scaled(earlier))
        y = self.design.y
        design = replace(self.design, X=rows.on_weights, y=own * y + earlier * y[self.links.before])
        return exact_summary(design, rows.on_terms)

    def residuals(self, weights: np.ndarray, terms: np.ndarray) -> Float[np.ndarray, " N"]:
        """Return y − f, at one value of the weights and the terms."""
        return self.design.y - self._own.at_one(weights, terms)

    def residual_sums(self, weights: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each task's sums of its whitened residuals' sizes, and of their squares."""
        sizes = np.abs(self.links.whitened(self.residuals(weights, terms), self._rho))
        return self.design.totals(sizes), self.design.totals(sizes**2)
