"""The joint prior of some hyperparameters, as a function of one unbounded vector, in NumPy."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from taskgrove.models._priors import (
    FactorPrior,
    MatrixPrior,
    Prior,
    Quantity,
    Variable,
    as_prior,
    in_order,
    is_learned,
)


class Evaluation(NamedTuple):
    """What a `Hyperprior` gives at one vector x."""

    results: list[Any]
    values: dict[str, np.ndarray]  # of the variables and of all that is recorded, by name
    log_prior: float
    # Given the gradient of some g in each result, or None for none, that of g + log prior in x.
    gradient: Callable[..., np.ndarray]


class Hyperprior:
    """The prior of these results. Each variable that is learned has its `places` in the vector."""

    def __init__(self, *results: Quantity | None) -> None:
        self._results = results
        self._steps = in_order(results)
        self.variables = {each.name: each for each in self._steps if isinstance(each, Variable)}
        self.priors: dict[str, Prior] = {}  # of those that are learned, entry by entry
        self._matrices: dict[str, FactorPrior] = {}
        self.places: dict[str, np.ndarray] = {}
        reaches: list[float] = []
        for name, variable in self.variables.items():
            count, reach = math.prod(variable.shape), math.inf
            if isinstance(variable.prior, MatrixPrior):
                matrix = self._matrices[name] = FactorPrior(variable.prior, variable.shape[0])
                count, reach = matrix.count, matrix.reach
            elif is_learned(variable.prior):
                self.priors[name] = as_prior(variable.prior)
            else:
                continue
            self.places[name] = len(reaches) + np.arange(count)
            reaches += [reach] * count
        self.bounds = np.outer([-1, 1], reaches)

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

    def _variable_at(self, variable: Variable, x: np.ndarray) -> tuple[Any, float, Any]:
        """Return its value, its log prior, and what takes a gradient in it to one in x."""
        name, shape = variable.name, variable.shape
        if name in self._matrices:
            return self._matrices[name].at(x[self.places[name]])
        if name not in self.priors:
            return np.full(shape, variable.prior, float), 0.0, None
        own = x[self.places[name]] if shape else x[self.places[name][0]]
        value, rate, log_density, slope = self.priors[name].at(own)
        return value, log_density.sum(), lambda in_value: in_value * rate + slope

    @np.errstate(all="ignore")  # a line search backs off from a point where nothing is finite
    def at(self, x: np.ndarray) -> Evaluation:
        """Work out every quantity, in order."""
        found: dict[Quantity | None, Any] = {None: None}
        values = {}
        in_x = {}
        log_prior = 0.0
        for step in self._steps:
            if isinstance(step, Variable):
                value, log_density, in_x[step.name] = self._variable_at(step, x)
                values[step.name] = value @ value.T if step.name in self._matrices else value
                log_prior += log_density
            else:
                value = step.function(*(found[each] for each in step.inputs))
            found[step] = value
            for name, function in step.records.items():
                values[name] = function(value)

        def gradient(*in_results: Any) -> np.ndarray:
            slopes = self._backwards(found, in_results)
            total = np.empty(len(x))
            for name, places in self.places.items():
                total[places] = in_x[name](slopes.get(self.variables[name], 0.0))
            return total

        return Evaluation([found[each] for each in self._results], values, log_prior, gradient)

    def _backwards(self, found: dict, in_results: Sequence[Any]) -> dict[Quantity, Any]:
        """Apply the chain rule, from the results back to the variables."""
        slopes: dict[Any, Any] = {}

        def add(quantities: Sequence[Quantity | None], parts: Sequence[Any]) -> None:
            for quantity, part in zip(quantities, parts, strict=False):
                if part is not None:
                    slopes[quantity] = slopes[quantity] + part if quantity in slopes else part

        add(self._results, in_results)
        for step in reversed(self._steps):
            if step.inputs and step in slopes:
                inputs = (found[each] for each in step.inputs)
                add(step.inputs, step.backwards(slopes[step], found[step], *inputs))
        return slopes
