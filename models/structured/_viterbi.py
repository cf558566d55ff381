"""A chain's best tags, and their features, in compiled code.

With K tags, the weights are (K + 1)² transitions, where K stands for the start and the end, and
then K for each feature.
"""

import numpy as np

from taskgrove._core import numba_kernel
from taskgrove.models.structured._protocol import Rows


@numba_kernel
def score_tokens(
    weights: np.ndarray,
    first: int,
    length: int,
    tokens: Rows,
    entries: np.ndarray,
    masks: np.ndarray,
    gold: np.ndarray,
    own: np.ndarray,
) -> None:
    """Write a sentence's scores to `own[token, tag]`, plus 1 for a tag that is not gold."""
    K = masks.shape[1]
    blocks = weights[(K + 1) ** 2 :].reshape(-1, K)
    for t in range(length):
        token = first + t
        entry = np.uint64(entries[token])
        right = gold[token]
        for k in range(K):
            own[t, k] = masks[entry, k] + ((right >= 0) & (right != k))
        for f in range(tokens.starts[token], tokens.starts[token + 1]):
            place = np.uint32(tokens.places[f])
            value = tokens.values[f]
            for k in range(K):
                own[t, k] += value * blocks[place, k]


@numba_kernel
def best_tags(
    weights: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    tokens: Rows,
    entries: np.ndarray,
    masks: np.ndarray,
    barred: np.ndarray,
    longest: np.ndarray,
    gold: np.ndarray,
    path: np.ndarray,
) -> np.ndarray:
    """Viterbi over runs. A tag with no limit makes runs of one token, and may follow itself.

    `masks[entries[token]]` and `barred` are 0 where a tag or a transition is allowed, else -inf.
    """
    K = len(longest)
    most = 0
    for row in rows:
        most = max(most, offsets[row + 1] - offsets[row])
    step = np.empty((K + 1, K + 1))
    stay = np.empty(K)
    for j in range(K + 1):
        for k in range(K + 1):
            step[j, k] = weights[j * (K + 1) + k] + barred[j, k]
    for k in range(K):
        stay[k] = step[k, k]
        if longest[k]:
            step[k, k] = -np.inf

    # The best score before a run of k that starts at t, and after one that ends there.
    before = np.empty((most, K))
    after = np.empty((most, K))
    own = np.empty((most, K))
    run = np.empty((most, K), np.int64)
    scores = np.zeros(len(rows))
    for n, row in enumerate(rows):
        first = offsets[row]
        length = offsets[row + 1] - offsets[row]
        score_tokens(weights, first, length, tokens, entries, masks, gold, own)
        for t in range(length):
            for k in range(K):
                before[t, k] = -np.inf if t else step[K, k]
            for j in range(K if t else 0):
                so_far = after[t - 1, j]
                if so_far > -np.inf:
                    for k in range(K):
                        score = so_far + step[j, k]
                        rival = before[t, k]
                        before[t, k] = score if score > rival else rival
            for k in range(K):
                inside = own[t, k]
                after[t, k] = before[t, k] + inside
                run[t, k] = 1
                for back in range(1, min(longest[k], t + 1)):
                    inside += stay[k] + own[t - back, k]
                    if before[t - back, k] + inside > after[t, k]:
                        after[t, k] = before[t - back, k] + inside
                        run[t, k] = back + 1

        t = length - 1
        following = K
        while t >= 0:
            tag = 0
            top = -np.inf
            for k in range(K):
                if after[t, k] + step[k, following] > top:
                    tag = k
                    top = after[t, k] + step[k, following]
            if following == K:
                scores[n] = top
            for _ in range(run[t, tag]):
                path[first + t] = tag
                t -= 1
            following = tag
    return scores


@numba_kernel
def count_tags(
    rows: np.ndarray, offsets: np.ndarray, tokens: Rows, K: int, gold: np.ndarray, path: np.ndarray
) -> tuple[Rows, np.ndarray]:
    """Φ of each path, and its Hamming loss."""
    total = 0
    for row in rows:
        first = offsets[row]
        last = offsets[row + 1]
        total += tokens.starts[last] - tokens.starts[first] + last - first + 1
    starts = np.zeros(len(rows) + 1, np.int64)
    losses = np.zeros(len(rows))
    places = np.empty(total, np.int32)
    values = np.empty(total)
    used = 0
    for n, row in enumerate(rows):
        previous = K
        for token in range(offsets[row], offsets[row + 1]):
            tag = path[token]
            losses[n] += gold[token] >= 0 and gold[token] != tag
            places[used] = previous * (K + 1) + tag
            values[used] = 1.0
            used += 1
            for f in range(tokens.starts[token], tokens.starts[token + 1]):
                places[used] = (K + 1) ** 2 + tokens.places[f] * K + tag
                values[used] = tokens.values[f]
                used += 1
            previous = tag
        places[used] = previous * (K + 1) + K
        values[used] = previous != K
        used += 1
        starts[n + 1] = used
    return Rows(starts, places, values), losses
