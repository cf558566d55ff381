"""J-LIS: fix the positives' best structures, solve the convex problem that is left, and repeat.

A fixed structure scores no more than the best, so the convex objective lies above the true one, and
touches it at the current weights. Whatever lowers the first therefore lowers the second.

Where a positive's best structures tie, the true objective has a ridge, and the rounds can come to
rest on it. So before they stop, the tie is broken the other way.
"""

from functools import partial

import numpy as np
from scipy import sparse

from taskgrove._core import Progress, warn
from taskgrove.inference.structured._convex import MOST_SWEEPS, ConvexSolver
from taskgrove.inference.structured._losses import LOSSES
from taskgrove.inference.structured._problem import Problem, Solution
from taskgrove.models.structured import Rows

_GUESSES = 32


def fit_jointly(
    problem: Problem,
    *,
    c1: float,
    c2: float,
    loss: str,
    rounds: int,
    tolerance: float,
    joint: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> Solution:
    labelled = problem.labelled
    positives = problem.positives
    negatives = problem.negatives
    new_solver = partial(ConvexSolver, problem, c1, c2, LOSSES[loss], rng)
    solver = new_solver()
    weights = np.zeros(problem.batch.size + 1)
    trace = []
    gap = 0.0
    if len(labelled):
        tick = partial(progress, "Structural SVM", 0, 1)
        weights, value, gap = solver.solve(labelled, labelled[:0], tolerance, np.inf, tick)
        trace = [value]

    if len(positives) + len(negatives):
        solver = solver if joint else new_solver()
        searched = np.concatenate([labelled, negatives]) if joint else negatives
        rows = np.concatenate([searched, positives])
        solver.search(rows, weights)
        trace = [solver.objective(rows, weights)]
        if not weights.any():
            solver.add(
                positives, _average_features(problem, rng), np.zeros(len(positives)), weights
            )
        for done in range(rounds):
            tick = partial(progress, "J-LIS", done, rounds)
            better, bound, gap = solver.solve(searched, positives, tolerance, trace[-1], tick)
            if bound >= trace[-1]:
                break
            weights = better
            solved = solver.structures(positives)
            solver.search(positives, weights)
            trace.append(solver.objective(rows, weights))
            at_rest = trace[-1] > bound * (1 - 1e-9)  # no positive has found a better structure
            # The weights are known only to the square root of the objective's tolerance.
            if at_rest and not solver.break_ties(positives, solved, weights, tolerance**0.5):
                break
    if gap > tolerance:
        warn(
            f"The solver stopped after {MOST_SWEEPS:,} sweeps, within {gap:.2g} of the optimum "
            f"and not {tolerance:g}. Lower c1 or c2, or scale large features down."
        )
    return Solution(weights, np.array(trace), {})


def _average_features(problem: Problem, rng: np.random.Generator) -> Rows:
    """At zero weights all structures tie, and a tie broken always one way would be learned. So
    start each positive from the average of its best structures under random weights."""
    size = problem.batch.size
    total = sparse.csr_array((len(problem.positives), size))
    for _ in range(_GUESSES):
        found, _ = problem.batch.search(rng.standard_normal(size), problem.positives)
        total += found.matrix(size)
    return Rows.of(total.indptr, total.indices, total.data / _GUESSES)
