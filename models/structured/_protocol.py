"""What the learner asks of a structure: one input at a time, or many at once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np
from scipy import sparse

from taskgrove._core import EitherArray


@runtime_checkable
class Structure(Protocol):
    """A kind of output h for an input x, whose score is `weights · features(x, h)`."""

    @property
    def size(self) -> int:
        """The number of weights."""

    def length(self, x: Any) -> float:
        """What the yes/no task divides the score by.

        Args:
            x: An input.

        Returns:
            The input's length, such as its number of tokens.
        """

    def features(self, x: Any, h: Any) -> Mapping[int, float] | np.ndarray:
        """The features Φ(x, h).

        Args:
            x: An input.
            h: A structure for that input.

        Returns:
            Φ as `size` numbers, or as a mapping from the places of those that are not 0.
        """

    def best(self, x: Any, weights: np.ndarray) -> Any:
        """Find an input's best structure.

        Args:
            x: An input.
            weights: The weights, as `size` numbers.

        Returns:
            The h of the highest score, or None if x has no structure.
        """

    def best_with_loss(self, x: Any, weights: np.ndarray, gold: Any) -> tuple[Any, float]:
        """Find the best structure when its loss Δ(h, gold) is added to its score.

        Args:
            x: An input.
            weights: The weights, as `size` numbers.
            gold: The input's true structure.

        Returns:
            The h of the highest score plus Δ(h, gold), and that Δ.
        """


class Rows(NamedTuple):
    """Sparse rows. A place may occur twice in a row, and its values then add up."""

    starts: np.ndarray  # int64, one more than there are rows
    places: np.ndarray  # int32
    values: np.ndarray

    def matrix(self, width: int) -> sparse.csr_array:
        shape = (len(self.starts) - 1, width)
        return sparse.csr_array((self.values, self.places, self.starts), shape, copy=True)

    @classmethod
    def of(cls, starts: Any, places: Any, values: Any) -> "Rows":
        """In the one set of types that the kernels are compiled for."""
        return cls(np.array(starts, np.int64), np.array(places, np.int32), np.array(values, float))


class Entries(NamedTuple):
    """A sparse matrix as JAX takes it."""

    rows: EitherArray
    places: EitherArray
    values: EitherArray

    def dot(self, weights: jax.Array, height: int) -> jax.Array:
        return jax.ops.segment_sum(weights[self.places] * self.values, self.rows, height)

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Entries":
        entries = matrix.tocoo()
        return cls(entries.row, entries.col, entries.data)


class CompiledBatch(ABC):
    """Inputs that are ready to be searched again and again. The first few have gold structures.

    A structure is one whole number for each token, and all are kept in one array.
    """

    def __init__(self, size: int, lengths: Sequence[int], golds: Sequence[Sequence[int]]) -> None:
        self.size = size
        self.lengths = np.array(lengths, np.int64)
        self.labelled = len(golds)
        self.offsets = np.append(0, np.cumsum(self.lengths))
        self._no_gold = np.full(self.offsets[-1], -1)
        self._gold, self.path = self._no_gold.copy(), np.zeros_like(self._no_gold)
        self._gold[: self.offsets[self.labelled]] = [label for gold in golds for label in gold]

    @abstractmethod
    def _solve(self, weights: np.ndarray, rows: np.ndarray, gold: np.ndarray) -> np.ndarray:
        """Write the best structures to `path`, and return their scores, with Δ."""

    @abstractmethod
    def _count(self, rows: np.ndarray, path: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Φ and Δ of the structures in `path`."""

    def _paths(self, scores: np.ndarray) -> list[Any]:
        spans = zip(self.offsets, self.offsets[1:], scores, strict=False)
        return [self.path[a:b].tolist() if score > -np.inf else None for a, b, score in spans]

    def decode(self, weights: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """Return each input's best structure and its score: None and -inf where there is none."""
        scores = self._solve(weights, np.arange(len(self.lengths)), self._no_gold)
        return self._paths(scores), scores

    def search(self, weights: np.ndarray, rows: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Return Φ and Δ of these inputs' best structures, counting Δ where there is gold."""
        self._solve(weights, rows, self._gold)
        return self._count(rows, self.path)

    def gold_features(self) -> Rows:
        return self._count(np.arange(self.labelled), self._gold)[0]


class CompiledStructure(ABC):
    """A `Structure` that has batches of its own. One input is a batch of one."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def batch(self, inputs: Sequence, golds: Sequence = (), grow: bool = False) -> CompiledBatch:
        """With `grow`, features that are new get weights; otherwise they count for nothing."""

    @abstractmethod
    def weight_names(self) -> list[str]: ...

    def length(self, x: Any) -> float:
        return float(self.batch([x]).lengths[0])

    def features(self, x: Any, h: Any) -> np.ndarray:
        return self.batch([x], [h]).gold_features().matrix(self.size).toarray()[0]

    def best(self, x: Any, weights: np.ndarray) -> Any:
        return self.batch([x]).decode(weights)[0][0]

    def best_with_loss(self, x: Any, weights: np.ndarray, gold: Any) -> tuple[Any, float]:
        batch = self.batch([x], [gold])
        _, losses = batch.search(weights, np.arange(1))
        return batch.path.tolist(), float(losses[0])
