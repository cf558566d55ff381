"""How probable each predicted field is, when a chain's scores are taken for log probabilities.

    p(h | x) ∝ exp(score(h) / temperature) · ε^(changes of tag without punctuation) · Π_k λ_k^runs_k

The rules are soft here, so that text which does not suit them gets low probabilities and not high
ones. Each λ_k ≤ 1 is lowered until a tag that may occur once is expected at most once. Saved
calibrations rest on these constants, which therefore never change.
"""

from collections.abc import Sequence

import numpy as np

from taskgrove._core import numba_kernel
from taskgrove.models.structured._chain import ChainBatch
from taskgrove.models.structured._fields import Scheme

_UNPUNCTUATED = 0.002  # ε
_SCALINGS = 30
_LOWEST_LOG = -60.0
_LEAST_DOUBT = 1e-6


def token_scores(batch: ChainBatch, weights: np.ndarray) -> np.ndarray:
    """Return the score of each token's features under each tag, as (tokens, tags)."""
    K = len(batch.chain.tags)
    blocks = weights[(K + 1) ** 2 :].reshape(-1, K)
    return batch.tokens.matrix(len(blocks)) @ blocks


def field_log_odds(
    batch: ChainBatch, weights: np.ndarray, paths: Sequence, temperature: float
) -> np.ndarray:
    """Return the log odds that each field of these paths has just its name and its two ends."""
    chain = batch.chain
    K = len(chain.tags)
    scheme = Scheme(chain.tags)
    own = _factors(token_scores(batch, weights) / temperature + chain.masks[batch.entries], 1)
    step = _factors(weights[: (K + 1) ** 2].reshape(K + 1, -1) / temperature + chain.barred, None)
    continues = np.array([[scheme.continues(a, b) for b in chain.tags] for a in chain.tags])
    within = step[:K, :K] * continues
    step[:K, :K] -= within
    leeway = np.where(batch.joined, _UNPUNCTUATED, 1.0)
    found = [np.zeros(0)]
    for row, path in enumerate(paths):
        spans = [field[1:] for field in scheme.fields([chain.tags[k] for k in path or ()])]
        if spans:
            here = slice(*batch.offsets[row : row + 2])
            model = own[here], within, step, leeway[here], batch.once[row]
            found.append(
                _probabilities(*model, np.array(path, np.int64), np.array(spans, np.int64))
            )
    shares = np.nan_to_num(np.concatenate(found)).clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT)
    return np.log(shares / (1 - shares))


def _factors(scores: np.ndarray, axis: int | None) -> np.ndarray:
    """Exponentiate, up to a constant, so that only what is forbidden becomes 0."""
    relative = scores - scores.max(axis, keepdims=True, initial=-1e300)
    return np.where(scores > -np.inf, np.exp(relative.clip(_LOWEST_LOG)), 0.0)


@numba_kernel
def _probabilities(
    own: np.ndarray,
    within: np.ndarray,
    between: np.ndarray,
    leeway: np.ndarray,
    once: np.ndarray,
    path: np.ndarray,
    spans: np.ndarray,
) -> np.ndarray:
    """Run forward and backward over one sentence, and return each span's probability.

    A step from tag to tag is either `within` a field or `between` two. The last row and column of
    `between` are the start and the end.
    """
    T, K = own.shape
    forward, opening = np.empty((T, K)), np.empty((T, K))
    closing = np.empty((T, K))
    totals = np.empty(T)
    discounts, backward, ahead = np.empty(K), np.empty(K), np.empty(K)
    scalings = 0
    for k in range(K):
        discounts[k] = 1.0
        scalings = _SCALINGS if once[k] else scalings
    for _ in range(scalings + 1):
        for t in range(T):
            total = 0.0
            for k in range(K):
                opened = 0.0 if t else between[K, k]
                continued = 0.0
                for j in range(K if t else 0):
                    opened += forward[t - 1, j] * between[j, k]
                    continued += forward[t - 1, j] * within[j, k]
                opening[t, k] = opened * discounts[k] * leeway[t]
                forward[t, k] = (opening[t, k] + continued) * own[t, k]
                total += forward[t, k]
            totals[t] = total
            for k in range(K):
                forward[t, k] /= total

        total = 0.0
        for k in range(K):
            total += forward[T - 1, k] * between[k, K]
        for k in range(K):
            closing[T - 1, k] = backward[k] = between[k, K] / total
        for t in range(T - 1, 0, -1):
            for k in range(K):
                ahead[k] = own[t, k] * backward[k] / totals[t]
            for j in range(K):
                closed = continued = 0.0
                for k in range(K):
                    closed += between[j, k] * discounts[k] * ahead[k]
                    continued += within[j, k] * ahead[k]
                closing[t - 1, j] = closed * leeway[t]
                backward[j] = closing[t - 1, j] + continued

        for k in range(K):
            runs = 0.0
            for t in range(T):
                runs += forward[t, k] * closing[t, k]
            if once[k] and runs > 0:
                discounts[k] = min(1.0, discounts[k] / runs)

    found = np.empty(len(spans))
    for n in range(len(spans)):
        start, stop = spans[n, 0], spans[n, 1]
        share = opening[start, path[start]] * closing[stop - 1, path[stop - 1]]
        for t in range(start, stop):
            share *= own[t, path[t]] / totals[t]
            if t > start:
                share *= within[path[t - 1], path[t]]
        found[n] = share
    return found
