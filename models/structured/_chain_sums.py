"""log Z of chains, by the forward algorithm, in JAX."""

import heapq
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from taskgrove._core import EitherArray
from taskgrove.models.structured._chain import ChainBatch
from taskgrove.models.structured._protocol import Entries


class ChainSums(NamedTuple):
    """Sentences lie end to end in lanes of one length, so that little is padding.

    Tokens with the same features and the same allowed tags are of one kind, and are scored once. A
    state is a tag or, for a tag with a longest run, a tag and how long it has run. The sums are
    over tags that may repeat: to allow one run at most would take a state for each set of tags.
    """

    features: Entries  # of the kinds
    allowed: EitherArray  # (kinds, tags)
    tag_of: EitherArray  # (states,)
    moves: EitherArray  # (states + 1, states + 1): 1 where allowed. The last is the start and end
    kinds: EitherArray  # (steps, lanes)
    opens: EitherArray  # (steps, lanes): whether a sentence starts here. Padding does
    joined: EitherArray | None  # (steps, lanes): whether the tag must be that of the step before
    owners: EitherArray  # (steps, lanes): the sentence, or -1
    ends: EitherArray  # (2, sentences): the step and lane of each one's last token

    def log_partition(self, weights: jax.Array) -> jax.Array:
        kinds, K = self.allowed.shape
        rows, places, values = self.features
        blocks = weights[(K + 1) ** 2 :].reshape(-1, K)
        scores = jax.ops.segment_sum(blocks[places] * values[:, None], rows, kinds)
        own, own_shift = _exponentiate(scores, self.allowed, 1)
        states = jnp.append(self.tag_of, K)
        steps = weights[: (K + 1) ** 2].reshape(K + 1, K + 1)[states][:, states]
        step, step_shift = _exponentiate(steps, self.moves, None)
        stay = step[:-1, :-1] * (self.tag_of[:, None] == self.tag_of)

        def advance(before: jax.Array, here: tuple) -> tuple[jax.Array, tuple]:
            emitted, opens, joined = here
            moved = before @ step[:-1, :-1]
            if joined is not None:
                moved = jnp.where(joined[:, None], before @ stay, moved)
            after = jnp.where(opens[:, None], step[-1, :-1], moved) * emitted
            total = after.sum(1)
            after /= total[:, None]
            return after, (total, after @ step[:-1, -1])

        emitted = own[:, self.tag_of][self.kinds]
        _, (totals, closing) = jax.lax.scan(advance, emitted[0], (emitted, self.opens, self.joined))
        logs = jnp.log(totals) + own_shift[self.kinds, 0] + step_shift[0, 0]
        inside = jax.ops.segment_sum(logs.ravel(), self.owners.ravel(), self.ends.shape[1])
        return inside + jnp.log(closing[self.ends[0], self.ends[1]]) + step_shift[0, 0]


def _exponentiate(scores: jax.Array, allowed: jax.Array, axis: int | None) -> tuple:
    scores = jnp.where(allowed, scores, -jnp.inf)
    shift = jax.lax.stop_gradient(scores.max(axis, keepdims=True))
    return jnp.exp(scores - shift), shift


def _states(batch: ChainBatch, steps: int) -> tuple[np.ndarray, np.ndarray]:
    longest = np.append(np.where(batch.chain.longest < steps, batch.chain.longest, 0), 0)
    tag = np.repeat(np.arange(len(longest)), np.maximum(longest, 1))
    run = np.concatenate([np.arange(max(limit, 1)) for limit in longest])
    counted = (tag[:, None] == tag) & (longest[tag] > 0)
    moves = np.where(counted, run == run[:, None] + 1, run == 0)
    return tag[:-1], moves & (batch.chain.barred[tag][:, tag] == 0)


def _pack(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sentence's first step and its lane: the longest first, into the emptiest lane."""
    lanes = [(0, lane) for lane in range(-(-lengths.sum() // lengths.max()))]
    places = np.empty((2, len(lengths)), int)
    for sentence in np.argsort(-lengths, kind="stable"):
        places[:, sentence] = step, lane = lanes[0]
        heapq.heapreplace(lanes, (step + int(lengths[sentence]), lane))
    return places[0], places[1]


def chain_sums(batch: ChainBatch, rows: np.ndarray) -> ChainSums:
    """Each of these rows must have a token, and a structure."""
    lengths = batch.lengths[rows]
    starts, places, values = batch.tokens
    owners = np.repeat(np.arange(len(rows)), lengths)
    positions = np.arange(len(owners)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    tokens = batch.offsets[rows][owners] + positions
    seen: dict[tuple, int] = {}
    kinds = [
        seen.setdefault((entry, places[a:b].tobytes(), values[a:b].tobytes()), len(seen))
        for entry, a, b in zip(
            batch.entries[tokens], starts[tokens], starts[tokens + 1], strict=True
        )
    ]
    samples = tokens[np.unique(kinds, return_index=True)[1]]

    first, lane = _pack(lengths)
    shape = (first + lengths).max(), lane.max() + 1
    # Padding repeats a token that is known to be able to start a sentence.
    grid = np.stack([np.full(shape, kinds[0]), np.zeros(shape, int), np.full(shape, -1)])
    grid[:, first[owners] + positions, lane[owners]] = np.stack([kinds, positions, owners])
    joined = np.zeros(shape, bool)
    joined[first[owners] + positions, lane[owners]] = batch.joined[tokens]
    return ChainSums(
        Entries.of(batch.tokens.matrix(len(batch.chain.vocabulary.places))[samples]),
        batch.chain.masks[batch.entries[samples]] == 0,
        *_states(batch, lengths.max()),
        grid[0],
        grid[1] == 0,
        joined if joined.any() else None,
        grid[2],
        np.stack([first + lengths - 1, lane]),
    )
