"""A pytree of small arrays as one vector. Compiled code takes and returns that far more quickly."""

import math
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from taskgrove._core import jax, jnp

_T = TypeVar("_T")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed(Generic[_T]):
    vector: Any
    structure: Any = field(metadata={"static": True})
    shapes: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    def holding(self, vector: Any) -> "Packed[_T]":
        return Packed(vector, self.structure, self.shapes)

    def unpacked(self) -> _T:
        traced = isinstance(self.vector, jax.core.Tracer)
        vector = self.vector if traced else np.array(self.vector)
        leaves = []
        end = 0
        for shape in self.shapes:
            start = end
            end = end + math.prod(shape)
            leaves.append(vector[start:end].reshape(shape))
        return jax.tree.unflatten(self.structure, leaves)


def packed(tree: _T) -> Packed[_T]:
    leaves, structure = jax.tree.flatten(tree)
    xp = jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) else np
    leaves = [xp.asarray(leaf, float) for leaf in leaves]
    vector = xp.concatenate([xp.zeros(0), *(leaf.ravel() for leaf in leaves)])
    return Packed(vector, structure, tuple(leaf.shape for leaf in leaves))
