"""The probabilistic twin of J-LIS: sums over structures take the place of maxima.

    w, bias ~ Normal(0, scale)
    p(h | x) = exp(w·Φ(x, h)) / Z(x)                  for a labelled structure
    p(yes | x) = sigmoid(log Z(x) / length + bias)    for a yes/no example, to the power `strength`

Contrastive estimation replaces the last line by p(x) = Z(x) / Σ Z(x'), over x and its neighbours.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from taskgrove._core import EitherArray
from taskgrove.models.structured._alignment import AlignmentBatch
from taskgrove.models.structured._alignment_sums import AlignmentSums, alignment_sums
from taskgrove.models.structured._chain import ChainBatch
from taskgrove.models.structured._chain_sums import ChainSums, chain_sums
from taskgrove.models.structured._protocol import Entries


class Evidence(NamedTuple):
    """The labelled examples come first in `sums`, and the yes/no examples after them."""

    sums: ChainSums | AlignmentSums
    golds: Entries
    lengths: EitherArray  # of the yes/no examples
    y: EitherArray
    neighbourhoods: EitherArray  # (positives, most): places among the yes/no examples, then -1


def sums_of(batch: ChainBatch | AlignmentBatch, rows: np.ndarray) -> ChainSums | AlignmentSums:
    return chain_sums(batch, rows) if isinstance(batch, ChainBatch) else alignment_sums(batch, rows)


def twin(data: Evidence, size: int, scale: float | dist.Distribution, strength: float) -> None:
    sd = numpyro.sample("scale", scale) if isinstance(scale, dist.Distribution) else scale
    weights = numpyro.sample("weights", dist.Normal(0, sd).expand([size]).to_event(1))
    bias = numpyro.sample("bias", dist.Normal(0, sd))
    log_z = data.sums.log_partition(weights)
    labelled = len(log_z) - len(data.y)

    if labelled:
        with numpyro.plate("labelled", labelled):
            numpyro.factor("structures", data.golds.dot(weights, labelled) - log_z[:labelled])
    log_z = log_z[labelled:]
    with numpyro.handlers.scale(scale=strength):
        if data.neighbourhoods is not None:
            rivals = jnp.where(data.neighbourhoods >= 0, log_z[data.neighbourhoods], -jnp.inf)
            with numpyro.plate("positive", len(rivals)):
                numpyro.factor("contrasts", jax.nn.log_softmax(rivals)[:, 0])
        elif len(data.y):
            with numpyro.plate("example", len(data.y)):
                numpyro.sample("y", dist.Bernoulli(logits=log_z / data.lengths + bias), obs=data.y)
