"""A hidden Markov model, trained by EM, as a chain whose weights are log probabilities.

Then Z(x) is the sentence's probability, and the gradient of log Z is the E-step's expected counts.
"""

import jax
import numpy as np

from taskgrove._core import Progress
from taskgrove.inference._runtime import numerics
from taskgrove.inference.structured._problem import Problem, Solution
from taskgrove.models.structured import ChainSums, chain_sums

_PSEUDO_COUNT = 0.1


@jax.jit
@jax.value_and_grad
def _log_likelihood(weights: jax.Array, sums: ChainSums) -> jax.Array:
    return sums.log_partition(weights).sum()


def _log_shares(counts: np.ndarray, K: int) -> np.ndarray:
    """The M-step. What has no count gets a pseudo-count's share, but adds nothing to the total."""
    steps = counts[: (K + 1) ** 2].reshape(K + 1, K + 1)
    words = counts[(K + 1) ** 2 :].reshape(-1, K)
    totals = np.append(np.repeat(steps.sum(1), K + 1), np.tile(words.sum(0), len(words)))
    return np.log(
        counts.clip(_PSEUDO_COUNT) / totals.clip(_PSEUDO_COUNT * len(words) * (totals == 0))
    )


def fit_hmm(problem: Problem, rounds: int, progress: Progress) -> Solution:
    """The objective is the negative log likelihood, with the pseudo-counts as further data."""
    batch = problem.batch
    K = len(problem.batch.chain.tags)
    seen = batch.gold_features().matrix(batch.size).sum(0)
    with numerics():
        rows = np.concatenate([problem.labelled, problem.positives])
        _, even = _log_likelihood(np.zeros(batch.size), chain_sums(batch, rows))
        # Pseudo-counts for a word that the dictionary denies a tag would only drain the tag.
        possible = np.asarray(even) > 0
        possible[: (K + 1) ** 2 - 1] = True
        known = seen + _PSEUDO_COUNT * possible
        weights = _log_shares(known, K)
        if not len(problem.positives):
            return Solution(np.append(weights, 0), np.array([-known @ weights]), {})

        sums = jax.device_put(chain_sums(batch, problem.positives))
        trace = []
        if not len(problem.labelled):
            weights = _log_shares(known + np.asarray(even), K)
        for done in range(rounds + 1):
            value, expected = _log_likelihood(weights, sums)
            trace.append(-float(value) - known @ weights)
            if done < rounds:
                progress("EM", done, rounds)
                weights = _log_shares(known + np.asarray(expected), K)
    return Solution(np.append(weights, 0), np.array(trace), {})
