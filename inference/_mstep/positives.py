"""Vectors of positive numbers, each with one prior for all its entries, outside the story."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from taskgrove._core import is_distribution, jax
from taskgrove.inference._mstep.scalars import scalar_term, tabulated
from taskgrove.models._priors import PositivePrior

_BATCH = 16  # entries, so that one compilation serves most counts
_terms = jax.jit(jax.vmap(scalar_term, (None, 0)))


class PositivePoint(NamedTuple):
    values: dict[str, np.ndarray]  # by site name
    log_prior: float
    slopes: Float[np.ndarray, "free 2"]  # of each free value, and of its term in the objective


class PositiveValues:
    """`priors` has each one's prior and its number of entries. Those that have a distribution for a
    prior are free, and on its unbounded scale."""

    def __init__(self, priors: Mapping[str, tuple[PositivePrior, int]]) -> None:
        self._priors = priors
        self.drawn = {
            name: (jax.tree.map(lambda leaf: np.array(leaf, float), prior), count)
            for name, (prior, count) in priors.items()
            if is_distribution(prior)
        }
        counts = [count for _, count in priors.values()]
        self.is_free = np.repeat([name in self.drawn for name in priors], counts)

    def start(self, earlier: Mapping[str, np.ndarray], usual: Any) -> Float[np.ndarray, " free"]:
        """`usual` is one number, or values by name."""
        usual = usual if isinstance(usual, Mapping) else dict.fromkeys(self.drawn, usual)
        first = []
        for name, (prior, count) in self.drawn.items():
            wanted = earlier[name] if np.size(earlier.get(name, ())) == count > 0 else usual[name]
            first += [tabulated(prior, float(x))[0] for x in np.broadcast_to(wanted, count)]
        return np.array(first, float)

    def at(self, free: Float[np.ndarray, " free"]) -> PositivePoint:
        values = {}
        rows = np.zeros((0, 4))
        for name, (prior, count) in self._priors.items():
            if name in self.drawn:
                own = np.pad(free[len(rows) :][:count], (0, -count % _BATCH))
                found = np.asarray(_terms(self.drawn[name][0], own))[:count]
                rows = np.vstack([rows, found])
            values[name] = found[:, 0] if name in self.drawn else np.full(count, float(prior))
        return PositivePoint(values, rows[:, 1].sum(), rows[:, 2:])
