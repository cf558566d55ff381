"""What the rows and the posterior show that deserves a look."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from taskgrove._core import listing
from taskgrove._state import Caveat, Subject
from taskgrove.datasets._encoding import Design, Schema
from taskgrove.datasets._terms import SLOPES
from taskgrove.inference._base import Posterior
from taskgrove.inference._sites import residual_sums
from taskgrove.models._likelihoods import LEAST_NOISE

_FIRST_ROWS = 1000  # in which nearly every feature varies
_MCMC_UNSETTLED = "MCMC did not converge, so do not rely on this fit. Its diagnostics say why."
_EM_UNSETTLED = (
    "EM stopped before it converged, so the scales may be off. Allow more rounds with "
    "method=taskgrove.inference.EM(max_iterations=...), or use firmer priors."
)
_LONE_ROWS = (
    "Every task has one row, so noise and the spread between tasks cannot be told apart, "
    "and the priors decide. Check that the task column is not an ID of rows."
)
_NO_NOISE = (
    "The noise is at its floor, a millionth of the target's sd: the features give the "
    "target exactly."
)


class Census(NamedTuple):
    """What the warnings need to know of the labelled rows, wherever those are held."""

    rows: np.ndarray  # of each task. All here are by the rows' weights
    squares: np.ndarray  # each task's sum of y², which for a binary target counts its positives
    constant: np.ndarray  # which features never vary
    # Given the weights and any `terms`, each task's sums of its residuals' sizes and squares.
    residual_sums: Callable[..., tuple[np.ndarray, ...]]

    @classmethod
    def of(cls, design: Design, squares: Sequence[float] | None) -> "Census":
        features = design.X[:, SLOPES]
        constant = np.ptp(features[:_FIRST_ROWS], axis=0) < 1e-9
        if constant.any():
            constant[constant] = np.ptp(features[:, constant], axis=0) < 1e-9
        return cls(
            design.weighted_totals(), np.array(squares), constant, partial(residual_sums, design)
        )


def convergence_warnings(posterior: Posterior, has_lone_rows: bool) -> list[Caveat]:
    """Return the reasons to doubt the fit, which the user is told at once."""
    found = []
    if not posterior.converged:
        is_mcmc = posterior.chains is not None
        found.append(Caveat(Subject.FIT, _MCMC_UNSETTLED if is_mcmc else _EM_UNSETTLED))
    if has_lone_rows:
        found.append(Caveat(Subject.ROWS, _LONE_ROWS))
    return found


def data_warnings(census: Census, schema: Schema, posterior: Posterior) -> list[Caveat]:
    """Return the oddities that the fit copes with, which are kept for its diagnostics."""
    found = []
    constant = np.flatnonzero(census.constant) + 1
    if len(constant):
        names = listing(np.array(schema.weight_names)[constant])
        text = f"Features that never vary, so that their weights are the prior's: {names}."
        found.append(Caveat(Subject.ROWS, text))
    likelihood = schema.target.family
    one_class = np.flatnonzero(likelihood.one_sided_tasks(census.rows, census.squares))
    if len(one_class):
        names = listing(schema.tasks[task] for task in one_class)
        text = f"{likelihood.one_sided}, whose weights lean on the prior: {names}."
        found.append(Caveat(Subject.ROWS, text))
    is_only_noise = likelihood.has_noise and not schema.target.extras.se
    if is_only_noise and posterior.noise.max() < 1.01 * LEAST_NOISE:
        found.append(Caveat(Subject.FIT, _NO_NOISE))
    return found


def on_unasked_sharing(schema: Schema) -> list[str]:
    structure = schema.structure
    if structure.settled or not structure.shared:
        return []
    return [
        "Features that are constant within every task, and so get one weight that all tasks "
        f"share: {listing(structure.shared, 8)}. A slope in each task could not be told from its "
        "intercept. To choose for yourself, set varying= (on the command line, --varying)."
    ]
