"""`em` for `Bickel`: weight every row for every task, and then fit ridge regressions."""

import warnings

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._tables import held_out_rows
from taskgrove.inference._base import EM, Job, Mixture, Posterior, check_memory
from taskgrove.inference._em.weights import weights_em
from taskgrove.inference._sites import LaplaceSites, TaskRows
from taskgrove.models._zoo import Model, ridge_of

_INVERSE_PENALTIES = np.logspace(-4, 2, 7)


def task_probabilities(design: Design, rng: np.random.Generator) -> Float[np.ndarray, "N K"]:
    """p(task | x), by a multinomial model whose penalty is chosen on a fifth of the rows."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    X = design.X
    task = design.task
    held = held_out_rows(design.task, 0.2, rng)
    if design.num_tasks == 1:
        return np.ones((len(X), 1))
    classifier = LogisticRegression(max_iter=300, warm_start=True)

    def probabilities(inverse_penalty: float, rows: np.ndarray | slice) -> np.ndarray:
        # Rows that each count C times meet the default penalty as they would meet 1 / C of it.
        copies = np.full(len(X), inverse_penalty)
        return classifier.fit(X[rows], task[rows], copies[rows]).predict_proba(X)

    def loss(inverse_penalty: float) -> float:
        return -np.log(probabilities(inverse_penalty, ~held)[held, task[held]] + 1e-300).sum()

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the held-out loss judges each fit
        warnings.filterwarnings("ignore", "The number of unique classes")
        return probabilities(min(_INVERSE_PENALTIES, key=loss), slice(None))


def bickel_em(model: Model, method: EM, job: Job) -> Posterior:
    design = job.design
    check_memory(
        40.0 * len(job.every_row) * design.num_tasks,
        "Bickel weights every row for every task: use fewer.",
    )
    job.progress("Weighting the rows", 0, None)
    shares = task_probabilities(job.every_row, np.random.default_rng(job.seed))[: len(design)].T
    # Only a task's relative weights matter, so p(task) drops out. They are scaled to add up to
    # their effective number of rows, which keeps the intervals from claiming all the rows.
    shares = np.maximum(shares, 1e-100)  # a task with no labels may be far from every labelled row
    weights = shares * (shares.sum(1) / np.square(shares).sum(1))[:, None]
    rows = LaplaceSites([TaskRows(design.X, design.y, each) for each in weights], job.likelihood)
    result = weights_em(ridge_of(model), method, job._replace(rows=rows))

    # A new task is like one of the others, chosen at random.
    tasks = Mixture(result.weights.means.swapaxes(0, 1), result.weights.covariance.mean(0)[None])
    new_task = Mixture.of_one_task(tasks.means.mean(0)[0], tasks.total_covariance()[0])
    return result._replace(new_task=new_task)
