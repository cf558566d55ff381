"""What there is to know about how a fit went."""

from dataclasses import dataclass

import numpy as np

from taskgrove.datasets._errors import listing
from taskgrove.datasets._scaling import Problem
from taskgrove.datasets._schema import Schema
from taskgrove.inference._objective import LEAST_NOISE
from taskgrove.inference._posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """EM's draws are independent draws of an approximation, so R-hat and ESS have no place here.

    Attributes:
        converged: Whether the search for the hyperparameters settled.
        objective: Log evidence + log prior, at the start and after each round.
        hyperparameters: Their values by site name, in standardised units.
        warnings: What deserves a look, in plain words.
    """

    converged: bool
    objective: np.ndarray
    hyperparameters: dict[str, np.ndarray]
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "did not converge"
        rounds = len(self.objective) - 1
        headline = f"EM {outcome} in {rounds} round{'s' * (rounds > 1)}"
        lines = [f"{headline}, with its objective at {self.objective[-1]:,.2f}."]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])


def fit_warnings(problem: Problem, posterior: Posterior) -> list[str]:
    """Reasons to doubt the fit, which the user is told at once."""
    found = []
    if not posterior.converged:
        found.append(
            "EM stopped before it converged, so the scales may be off. Allow more rounds with "
            "method=taskgrove.inference.EM(max_iterations=...), or use firmer priors."
        )
    if np.bincount(problem.task).max() == 1:
        found.append(
            "Every task has one row, so noise and the spread between tasks cannot be told apart, "
            "and the priors decide. Check that the task column is not an ID of rows."
        )
    return found


def data_warnings(problem: Problem, schema: Schema, posterior: Posterior) -> list[str]:
    """Oddities that the fit copes with, which are kept for its diagnostics."""
    found = []
    constant = np.flatnonzero(np.ptp(problem.X[:, 1:], axis=0) < 1e-9) + 1
    if len(constant):
        names = listing(np.array(schema.weight_names)[constant])
        found.append(f"Features that never vary, so that their weights are the prior's: {names}.")
    if problem.likelihood == "logistic":
        rows, positives = np.bincount(problem.task), np.bincount(problem.task, problem.y)
        one_class = np.flatnonzero((rows > 0) & ((positives == 0) | (positives == rows)))
        if len(one_class):
            names = listing(schema.tasks[task] for task in one_class)
            found.append(f"Tasks with one class only, whose weights lean on the prior: {names}.")
    elif posterior.noise.max() < 1.01 * LEAST_NOISE:
        found.append(
            "The noise is at its floor, a ten-thousandth of the target's sd. Either the features "
            "give the target exactly, or the tasks' levels are so far apart that the slopes are "
            "over-shrunk: then subtract each task's level, or take logs."
        )
    return found
