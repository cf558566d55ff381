"""The E-step under ar(), where ρ is one more hyperparameter of the search.

The rows' log likelihood is that of the whitened rows, plus Σ log a for the whitening's Jacobian.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from taskgrove._core import Bool
from taskgrove.inference._base import Job, Summary
from taskgrove.inference._em.expectation import Averaged, Edit, Reading, WeightsExpectation
from taskgrove.inference._gaussian import BlockDiffusion, BlockMarginals, Diffusion, Gaussian
from taskgrove.inference._mstep import BlockEvidence, Point, TreeEvidence
from taskgrove.inference._sites import SerialRows
from taskgrove.inference._tree_search import Forest
from taskgrove.models._trees import Edges
from taskgrove.models._zoo import Hyperparameters


class SerialEvidence:
    """At each ρ, this is the evidence `of_sites` for the rows whitened by it, after any `edit`."""

    def __init__(
        self,
        rows: SerialRows,
        of_sites: Callable[[Summary], TreeEvidence | BlockEvidence],
        edit: Edit = lambda summary: summary,
    ) -> None:
        self._rows = rows
        self._of_sites = of_sites
        self._edit = edit
        whitened = of_sites(edit(rows.summary))
        self.covers = (*whitened.covers, "autocorrelation")
        self.rows = whitened.rows

    def _whitened(self, hyper: Hyperparameters) -> TreeEvidence | BlockEvidence:
        self._rows.move_to(float(hyper.autocorrelation))
        return self._of_sites(self._edit(self._rows.summary))

    @np.errstate(all="ignore")
    def value(self, hyper: Hyperparameters) -> float:
        own, _ = self._rows.links.multiples(hyper.autocorrelation)
        return self._whitened(hyper).value(hyper) + np.log(own).sum()

    @np.errstate(all="ignore")
    def value_and_gradient(self, hyper: Hyperparameters) -> tuple[float, Hyperparameters]:
        """By Fisher's identity, the slope in ρ is Σ a' / a − Σ_k Q_k' / (2 σ_k²).

        Q_k is a task's expected sum of squared whitened residuals. It is quadratic in the multiples
        a and b, so a central difference along their slopes is exact, whatever its step.
        """
        links = self._rows.links
        rho = float(hyper.autocorrelation)
        multiples, slopes = np.array(links.multiples(rho)), np.array(links.slopes(rho))
        whitened = self._whitened(hyper)
        value, gradient = whitened.value_and_gradient(hyper)
        value += np.log(multiples[0]).sum()
        in_rho = np.nan
        if np.isfinite(value) and np.isfinite(slopes).all():
            step = 1 / max(np.abs(slopes / multiples[0]).max(), 1)
            marginals = whitened.marginals(hyper)
            moved = (self._rows.combined(*multiples + side * slopes) for side in (step, -step))
            ahead, behind = (self._edit(each).expected_squares(marginals) for each in moved)
            of_squares = np.sum((ahead - behind) / hyper.noise**2) / (4 * step)
            in_rho = np.sum(slopes[0] / multiples[0]) - of_squares
        return value, gradient._replace(autocorrelation=np.array(in_rho))


class SerialExpectation(WeightsExpectation):
    """Another E-step, whose rows are whitened anew for each ρ that it is asked about."""

    def __init__(self, whitened: WeightsExpectation, rows: SerialRows) -> None:
        self._whitened = whitened
        self.rows = self._rows = rows
        self.edges = whitened.edges
        self._serial: tuple[Edges, SerialEvidence] | None = None

    def _at(self, hyper: Hyperparameters) -> WeightsExpectation:
        self._rows.move_to(float(hyper.autocorrelation))
        self._whitened.edges = self.edges
        return self._whitened

    @property
    def evidence(self) -> Any:
        if self._serial is None or self._serial[0] is not self.edges:
            self._whitened.edges = self.edges
            self._serial = self.edges, SerialEvidence(self._rows, self._whitened.evidence_of)
        return self._serial[1]

    def edited_evidence(self, edit: Edit, edges: Edges) -> SerialEvidence:
        return SerialEvidence(self._rows, lambda summary: self.evidence_for(summary, edges), edit)

    def evidence_for(self, summary: Summary, edges: Edges) -> TreeEvidence | BlockEvidence:
        return self._whitened.evidence_for(summary, edges)

    def refresh(self, hyper: Hyperparameters) -> float:
        return self._at(hyper).refresh(hyper)

    def block(self, hyper: Hyperparameters) -> BlockDiffusion | None:
        return self._at(hyper).block(hyper)

    def marginals(self, summary: Summary, hyper: Hyperparameters) -> Gaussian | BlockMarginals:
        return self._at(hyper).marginals(summary, hyper)

    def diffusion(self, hyper: Hyperparameters) -> Diffusion:
        return self._at(hyper).diffusion(hyper)

    def read(self, hyper: Hyperparameters) -> Reading:
        return self._at(hyper).read(hyper)

    def averaged(
        self, forest: Forest, mode: Point, apart: Bool[np.ndarray, " K"], job: Job
    ) -> Averaged:
        return self._at(mode.hyper).averaged(forest, mode, apart, job)
