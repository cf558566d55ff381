"""log Z of monotone alignments, in JAX."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from taskgrove._core import EitherArray
from taskgrove.models.structured._alignment import AlignmentBatch
from taskgrove.models.structured._protocol import Entries

_NEVER = -1e30  # not -inf, whose gradient is not a number


class AlignmentSums(NamedTuple):
    """The pairs' parts, padded to one grid whose last column skips the source token."""

    features: Entries  # of the grid's cells
    allowed: EitherArray  # (sources, pairs, targets + 1)
    lengths: EitherArray  # (pairs,): of the targets
    runs: EitherArray  # from 1 to the longest

    def log_partition(self, weights: jax.Array) -> jax.Array:
        scores = self.features.dot(weights, self.allowed.size).reshape(self.allowed.shape)
        pairs, width = self.allowed.shape[1:]

        def shifted(values: jax.Array) -> jax.Array:
            return jnp.pad(values[:, :-1], ((0, 0), (1, 0)), constant_values=_NEVER)

        def add_source(before: jax.Array, own: jax.Array) -> tuple:
            """`before[:, j]` sums the ways in which the sources so far give j target tokens."""

            def lengthen(shorter: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
                longer = shifted(shorter + own)
                return longer, longer

            _, ways = jax.lax.scan(lengthen, before, self.runs)
            return jax.nn.logsumexp(jnp.concatenate([ways, (before + own[:, -1:])[None]]), 0), None

        nothing = jnp.full((pairs, width), _NEVER, scores.dtype).at[:, 0].set(0)
        after, _ = jax.lax.scan(add_source, nothing, jnp.where(self.allowed, scores, _NEVER))
        return after[jnp.arange(pairs), self.lengths]


def alignment_sums(batch: AlignmentBatch, rows: np.ndarray) -> AlignmentSums:
    grids = batch.grids
    lengths = batch.lengths[rows]
    sources = grids.sources[rows]
    allowed = np.zeros((sources.max(), len(rows), lengths.max() + 1), bool)
    allowed[..., -1] = True  # padding is skipped, at no cost
    cells = []
    parts = []
    longest = 1
    for pair, (row, n, m) in enumerate(zip(rows, sources, lengths, strict=True)):
        i, j = np.divmod(np.arange(n * (m + 1)), m + 1)
        place = i, np.full_like(i, pair), np.where(j == m, lengths.max(), j)
        parts.append(np.arange(grids.firsts[row], grids.firsts[row + 1]))
        allowed[place] = grids.allowed[parts[-1]]
        cells.append(np.ravel_multi_index(place, allowed.shape))
        longest = max(longest, allowed[:n, pair, :-1].sum(1).max())
    features = Entries.of(grids.parts.matrix(batch.size)[np.concatenate(parts)])
    features = features._replace(rows=np.concatenate(cells)[features.rows])
    return AlignmentSums(features, allowed, lengths, 1 + np.arange(min(longest, batch.longest)))
