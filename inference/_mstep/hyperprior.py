"""The joint prior of some hyperparameters, as a function of one unbounded vector."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from taskgrove.models._priors import (
    FactorPrior,
    MatrixPrior,
    Prior,
    Quantity,
    Tape,
    Taped,
    Variable,
    as_prior,
    in_order,
    is_learned,
)

# By name, an array on the tape, and the function of it that a fit keeps.
Records = dict[str, tuple[Taped, Callable[[Any], Any]]]


class Evaluation:
    """What a `Hyperprior` gives at one vector x. Its arrays are the caller's to keep and change."""

    def __init__(
        self, tape: Tape, results: list[Taped | None], records: Records, x: np.ndarray
    ) -> None:
        self._tape = tape
        self._results = results
        self._records = records
        self._slots, self.log_prior, self._slopes = tape.forwards(x)
        self.results: list[Any] = [each and each.read(self._slots) for each in results]

    @cached_property
    @np.errstate(all="ignore")
    def values(self) -> dict[str, np.ndarray]:
        """The values of the variables and of all that is recorded, by name."""
        slots = self._slots
        return {name: np.array(of(each.read(slots))) for name, (each, of) in self._records.items()}

    def gradient(self, *in_results: Any) -> np.ndarray:
        """Given some g's gradient in each result, or None, return that of g + log prior in x."""
        slopes = self._slopes.copy()
        for result, slope in zip(self._results, in_results, strict=False):
            if result is not None and slope is not None:
                own = result.read(slopes)
                own += slope
        return self._tape.backwards(self._slots, slopes)


class Hyperprior:
    """The prior of these results. Each variable that is learned has its `places` in the vector."""

    def __init__(self, *results: Quantity | None) -> None:
        self.variables: dict[str, Variable] = {}
        self.priors: dict[str, Prior] = {}  # of those that are learned, entry by entry
        self.places: dict[str, np.ndarray] = {}
        self._matrices: dict[str, FactorPrior] = {}
        self._reaches: list[float] = []
        self._tape = Tape()
        self._records: Records = {}
        found: dict[Quantity | None, Any] = {None: None}
        for step in in_order(results):
            if isinstance(step, Variable):
                value = self._taped(step)
            else:
                value = self._tape.taped(step.function(*(found[each] for each in step.inputs)))
            found[step] = value
            self._records |= {name: (value, function) for name, function in step.records.items()}
        self._results = [found[each] for each in results]
        self.bounds = np.multiply.outer([-1, 1], self._reaches)

    def _unbounded(self, name: str, shape: tuple[int, ...], reach: float = math.inf) -> Taped:
        """Give a variable the next places in the vector."""
        found = self._tape.next_of_x(shape)
        self.places[name] = np.arange(len(self._reaches), len(self._reaches) + found.size)
        self._reaches += [reach] * found.size
        return found

    def _taped(self, variable: Variable) -> Taped:
        """Put a variable on the tape, and add its log prior to the tape's total."""
        name, shape = variable.name, variable.shape
        self.variables[name] = variable
        if isinstance(variable.prior, MatrixPrior):
            matrix = self._matrices[name] = FactorPrior(variable.prior, shape[0])
            factor = matrix.factor(self._unbounded(name, (matrix.count,), matrix.reach))
            self._records[name] = factor, lambda lower: lower @ lower.T
            return factor
        if is_learned(variable.prior):
            prior = self.priors[name] = as_prior(variable.prior)
            value, log_density = prior.at(self._unbounded(name, shape))
            self._tape.add_to_total(log_density)
        else:
            value = self._tape.taped(np.full(shape, variable.prior, float))
        self._records[name] = value, np.asarray
        return value

    def start(self, earlier: Mapping[str, np.ndarray]) -> np.ndarray:
        """Choose a first vector, near any earlier values."""
        x = np.zeros(self.bounds.shape[1])
        for name, prior in self.priors.items():
            variable = self.variables[name]
            # A new tree may bring new tasks, and so another number of entries.
            is_known = name in earlier and np.size(earlier[name]) == len(self.places[name])
            if prior.support[0] >= 0:
                wanted = np.ravel(earlier[name] if is_known else variable.first)
                x[self.places[name]] = prior.nearest_plausible(wanted)
            elif is_known and prior.support[0] > -math.inf:
                x[self.places[name]] = np.clip(prior.unbounded(float(earlier[name])), -4, 4)
            elif is_known:
                x[self.places[name]] = earlier[name]
        for name, matrix in self._matrices.items():
            if name in earlier and earlier[name].shape == self.variables[name].shape:
                x[self.places[name]] = matrix.start_at(earlier[name])
        return x

    def at_each(self, points: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """Return each result and the log prior at all these vectors, which are the first axis."""
        slots, log_priors, _ = zip(*map(self._tape.forwards, points), strict=True)
        values = np.array(slots)
        return [each and each.read_each(values) for each in self._results], np.array(log_priors)

    def at(self, x: np.ndarray) -> Evaluation:
        """Work out every quantity."""
        return Evaluation(self._tape, self._results, self._records, x)
