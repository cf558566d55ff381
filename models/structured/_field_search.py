"""A chain's best tags when some tags make at most one run, or tags change only at some places.

The places where the tag may change cut a sentence into blocks, and a run covers whole blocks.
"At most one run" makes the problem NP-hard, so it is solved by a search with bounds. With a price
λ_k ≥ 0 on each run of a tag k that may occur once, every allowed h has

    score(h) ≤ max_g [score(g) - Σ_k λ_k runs_k(g)] + Σ_k λ_k

where g may repeat tags, so that Viterbi finds the right side. The same holds for what is left of a
sentence, with the last sum over the tags that are still unused. So a state whose bound does not
beat the best tags so far can be dropped. Any prices give the exact answer, and good ones give it
soon.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import numba_kernel
from taskgrove.models.structured._protocol import Rows
from taskgrove.models.structured._viterbi import score_tokens

MOST_ONCE = 60  # a set of used tags is the bits of one integer
MOST_WIDTH = 2**16  # 13 tags that occur once have 13 · 2¹² states at a block, and so always fit
# Training drives many structures to a tie, where a proof takes long and any of them will serve.
TRAINING_WIDTH = 2**8
_FIRST_WIDTH = 4
_MOST_STATES = 2**24  # of one sentence
_MOST_CANDIDATES = 2**20  # at one block
_PRICINGS = 30
_ROUNDING = 1e-10


class Blocks(NamedTuple):
    """One sentence, with B blocks and K tags. The tag K is the start or the end."""

    cuts: np.ndarray  # (B + 1,): each block's first token, and then the sentence's length
    scores: np.ndarray  # (B, K): of a whole block under one tag
    stay: np.ndarray  # (K,): the score of a tag after itself
    change: np.ndarray  # (K + 1, K + 1): of [tag, the tag before], and -inf for the same one
    longest: np.ndarray  # (K,): the most tokens in a run, or 0 for no limit
    bits: np.ndarray  # (K,): a bit of its own for a tag that may occur once, and else 0


class Bounds(NamedTuple):
    """The best priced scores of the rest of a sentence, where tags may repeat."""

    prices: np.ndarray  # (K,)
    opening: np.ndarray  # (B + 1, K): if a run of the tag opens at the block, less its own price
    closing: np.ndarray  # (B + 1, K): the block before which that run then closes
    after: np.ndarray  # (B + 1, K + 1): if a run of the tag closed before the block


@numba_kernel
def _bound(blocks: Blocks, bounds: Bounds) -> float:
    """Fill in the bounds for their prices by Viterbi, from the end. Return the whole sentence's."""
    cuts, scores, stay, change, longest, _ = blocks
    prices, opening, closing, after = bounds
    B, K = scores.shape
    for k in range(K):
        after[B, k] = change[K, k]
        opening[B, k] = -np.inf
    for b in range(B - 1, -1, -1):
        for j in range(K + 1):
            after[b, j] = -np.inf
        for k in range(K):
            top = -np.inf
            if longest[k]:
                inside = scores[b, k]
                end = b + 1
                while cuts[end] - cuts[b] <= longest[k]:
                    if inside + after[end, k] > top:
                        top = inside + after[end, k]
                        closing[b, k] = end
                    if end == B:
                        break
                    inside += stay[k] + scores[end, k]
                    end += 1
            else:
                longer = stay[k] + opening[b + 1, k]
                top = scores[b, k] + max(longer, after[b + 1, k])
                closing[b, k] = closing[b + 1, k] if longer >= after[b + 1, k] else b + 1
            opening[b, k] = top
            top -= prices[k]
            for j in range(K + 1):
                score = change[k, j] + top
                rival = after[b, j]
                after[b, j] = score if score > rival else rival
    bound = after[0, K]
    for k in range(K):
        bound += prices[k]
    return bound


@numba_kernel
def _follow(
    blocks: Blocks, bounds: Bounds, best: float, runs: np.ndarray, path: np.ndarray
) -> float:
    """Count the `runs` of the tags that reach the bound, and keep those tags if they are allowed
    and beat `best`. Return the best score so far."""
    prices, opening, closing, after = bounds
    B, K = blocks.scores.shape
    for k in range(K):
        runs[k] = 0
    score = after[0, K]
    for keeping in range(2):
        b = 0
        last = K
        allowed = True
        while b < B:
            tag = 0
            top = -np.inf
            for k in range(K):
                if blocks.change[k, last] + opening[b, k] - prices[k] > top:
                    tag = k
                    top = blocks.change[k, last] + opening[b, k] - prices[k]
            if keeping:
                for t in range(blocks.cuts[b], blocks.cuts[closing[b, tag]]):
                    path[t] = tag
            else:
                runs[tag] += 1
                score += prices[tag]
                allowed &= runs[tag] == 1 or blocks.bits[tag] == 0
            b = closing[b, tag]
            last = tag
        if not allowed or score <= best:
            return best
    return score


@numba_kernel
def _cutoff(values: np.ndarray, count: int, most: int) -> tuple[float, float]:
    """Bracket closely, as (low, high], the value that `most` of the first `count` lie above."""
    low, high = np.inf, -np.inf
    for n in range(count):
        low, high = min(low, values[n] - 1), max(high, values[n])
    for _ in range(20):
        middle = (low + high) / 2
        above = 0
        for n in range(count):
            above += values[n] > middle
        low, high = (middle, high) if above > most else (low, middle)
        if above == most:
            break
    return low, high


@numba_kernel
def _beam(
    blocks: Blocks, bounds: Bounds, best: float, slack: float, width: int, path: np.ndarray
) -> tuple[float, bool]:
    """Run Viterbi over the states that could beat `best`, and write any better tags to `path`.

    A state is a tag, the set of used tags and, for a tag with a longest run, where its run began.
    Only the `width` of the highest bounds go on from a block. Returns the best score, and whether
    it is proved, which it is if no state that was left out had a higher bound.
    """
    cuts, scores, stay, change, longest, bits = blocks
    prices, opening, _, after = bounds
    B, K = scores.shape
    # The states that go on lie in the first `width` places, and the next block's after them.
    room = width * (K + 1)
    tags, used = np.empty(room, np.int64), np.empty(room, np.int64)
    began, parents = np.empty(room, np.int64), np.empty(room, np.int64)
    so_far, unused, bound_of = np.empty(room), np.empty(room), np.empty(room)
    trail = np.empty((B, width), np.int32)  # parent · K + tag
    slots = 2
    while slots < 2 * room:
        slots *= 2
    table = np.zeros(slots, np.int64)  # by a state's hash: block · room + its place
    tags[0], used[0], began[0], so_far[0], unused[0] = K, 0, 0, 0.0, 0.0
    for k in range(K):
        unused[0] += prices[k]
    states = 1
    left_out = -np.inf
    for b in range(B):
        end = width
        for k in range(K):
            ahead = max(after[b + 1, k], stay[k] + opening[b + 1, k])
            for s in range(states):
                stays = tags[s] == k
                since = began[s] if stays else b * (longest[k] > 0)
                if (not stays and used[s] & bits[k]) or 0 < longest[k] < cuts[b + 1] - cuts[since]:
                    continue
                score = so_far[s] + (stay[k] if stays else change[k, tags[s]]) + scores[b, k]
                spare = unused[s] - (0.0 if stays else prices[k])
                bound = score + ahead + spare * (b < B - 1)
                if bound <= best + slack:
                    continue
                marks = used[s] | bits[k]
                slot = (marks % 1_000_000_007 * K + k + since * 7_919) * 2_654_435_761 >> 12
                n = table[slot & (slots - 1)] - b * room
                while n >= width and (tags[n] != k or used[n] != marks or began[n] != since):
                    slot += 1
                    n = table[slot & (slots - 1)] - b * room
                if n < width:
                    n = end
                    end += 1
                    table[slot & (slots - 1)] = b * room + n
                elif so_far[n] >= score:
                    continue
                tags[n], used[n], began[n], parents[n] = k, marks, since, s
                so_far[n], unused[n], bound_of[n] = score, spare, bound

        low = high = -np.inf
        if end > 2 * width:
            low, high = _cutoff(bound_of[width:], end - width, width)
        ties = width  # the room for those that the cutoff cannot tell apart
        for n in range(width, end):
            ties -= bound_of[n] > high
        states = 0
        for n in range(width, end):
            if bound_of[n] <= high:
                if bound_of[n] <= low or ties == 0:
                    left_out = max(left_out, bound_of[n])
                    continue
                ties -= 1
            tags[states], used[states], began[states] = tags[n], used[n], began[n]
            so_far[states], unused[states] = so_far[n], unused[n]
            trail[b, states] = parents[n] * K + tags[n]
            states += 1

    winner = -1
    for s in range(states):
        if so_far[s] + change[K, tags[s]] > best:
            winner, best = s, so_far[s] + change[K, tags[s]]
    for b in range(B - 1 if winner >= 0 else -1, -1, -1):
        for t in range(cuts[b], cuts[b + 1]):
            path[t] = trail[b, winner] % K
        winner = trail[b, winner] // K
    return best, left_out <= best + slack


@numba_kernel
def _best(blocks: Blocks, floor: float, widest: int, path: np.ndarray) -> tuple[float, bool]:
    """Write one sentence's best tags to `path`. Return their score, and whether it is proved best.

    All tags score above `floor`. The prices follow the bound's subgradient, by Polyak's step.
    """
    B, K = blocks.scores.shape
    prices, kept, runs = np.zeros(K), np.zeros(K), np.zeros(K)
    closing = np.zeros((B + 1, K), np.int64)
    bounds = Bounds(prices, np.empty((B + 1, K)), closing, np.empty((B + 1, K + 1)))
    slack = _ROUNDING * (1 + abs(floor))
    best = floor
    lowest = np.inf
    pace = 1.0
    width = min(_FIRST_WIDTH, widest)
    proved = False
    for pricing in range(_PRICINGS):
        bound = _bound(blocks, bounds)
        if bound > best + slack:
            best = _follow(blocks, bounds, best, runs, path)
        proved = bound <= best + slack
        if not proved and pricing % 10 == 0:
            best, proved = _beam(blocks, bounds, best, slack, width, path)
        if proved:
            break
        if bound < lowest:
            lowest = bound
            for k in range(K):
                kept[k] = prices[k]
        else:
            pace *= 0.8
        norm = 0.0
        for k in range(K):
            moves = blocks.bits[k] != 0 and (runs[k] > 1 or prices[k] > 0)
            runs[k] = runs[k] - 1 if moves else 0.0
            norm += runs[k] ** 2
        for k in range(K):
            prices[k] = max(0.0, prices[k] + pace * (bound - best) * runs[k] / max(norm, 1.0))
    if not proved:
        for k in range(K):
            prices[k] = kept[k]
        _bound(blocks, bounds)
    widest = min(widest, _MOST_STATES // B, _MOST_CANDIDATES // K)
    while not proved and width < widest:
        width = min(8 * width, widest)
        best, proved = _beam(blocks, bounds, best, slack, width, path)
    return (best if best > floor else -np.inf), proved


@numba_kernel
def best_fields(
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
    joined: np.ndarray,
    once: np.ndarray,
    widest: int,
    unproved: np.ndarray,
) -> np.ndarray:
    """Do as `best_tags` does, where a token that is `joined` has the tag of the one before it, and
    `once[row, tag]` allows one run at most. A row that needs a beam wider than `widest` gets the
    best allowed tags that were found, and is marked as `unproved`."""
    K = len(longest)
    change = np.empty((K + 1, K + 1))
    stay = np.empty(K)
    worst_step = 0.0
    for j in range(K + 1):
        for k in range(K + 1):
            change[k, j] = weights[j * (K + 1) + k] + barred[j, k]
            worst_step = min(worst_step, weights[j * (K + 1) + k])
    for k in range(K):
        stay[k] = change[k, k]
        change[k, k] = -np.inf

    found = np.zeros(len(rows))
    bits = np.zeros(K, np.int64)
    for n, row in enumerate(rows):
        first = offsets[row]
        length = offsets[row + 1] - first
        if length == 0:
            continue
        scores = np.empty((length, K))
        score_tokens(weights, first, length, tokens, entries, masks, gold, scores)
        cuts = np.empty(length + 1, np.int64)
        floor = (length + 1) * worst_step - 1
        B = 0
        for t in range(length):
            worst = 0.0
            for k in range(K):
                if -np.inf < scores[t, k] < worst:
                    worst = scores[t, k]
            floor += worst
            if joined[first + t]:
                for k in range(K):
                    scores[B - 1, k] += stay[k] + scores[t, k]
            else:
                for k in range(K):
                    scores[B, k] = scores[t, k]
                cuts[B] = t
                B += 1
        cuts[B] = length
        bit = 1
        for k in range(K):
            bits[k] = bit * once[row, k]
            bit += bits[k]
        blocks = Blocks(cuts, scores[:B], stay, change, longest, bits)
        found[n], proved = _best(blocks, floor, widest, path[first:])
        unproved[row] |= not proved
    return found
