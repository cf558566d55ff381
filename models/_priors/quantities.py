"""A model's hyperparameters, as arithmetic on variables that have priors.

A model writes that arithmetic once. `drawn` runs it as NumPyro statements, and EM records it on a
`Tape`.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from taskgrove._core import InputError, jnp, namespace, numpyro
from taskgrove.models._priors.matrices import MatrixPrior, matrix_distribution
from taskgrove.models._priors.prior import for_numpyro, is_learned
from taskgrove.models._priors.tape import Taped
from taskgrove.models._priors.values import InUnits

FIRST_SCALE = 0.4


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number or an array that is `function(*inputs)`."""

    function: Callable[..., Any] = lambda: None
    inputs: tuple["Quantity", ...] = ()
    records: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)  # by their names

    def __mul__(self, other: "Quantity") -> "Quantity":
        """Multiply by a number, or by an array of the same shape."""
        return Quantity(operator.mul, (self, other))

    def named(self, name: str, function: Callable[[Any], Any] = lambda value: value) -> "Quantity":
        """Record the value, or a function of it, among the fit's hyperparameters."""
        return replace(self, records={**self.records, name: function})


@dataclass(frozen=True, eq=False, kw_only=True)
class Variable(Quantity):
    """A quantity whose entries are each drawn from one prior, or are fixed at a number.

    Under a prior on a matrix, the quantity is that matrix's Cholesky factor.
    """

    name: str
    prior: Any  # a field's value
    shape: tuple[int, ...] = ()
    first: Any = FIRST_SCALE  # near which EM's search starts, if it is positive


def constant(value: Any) -> Quantity:
    """Hold a value that nothing learns."""
    return Quantity(lambda: value)


def exp(logs: Quantity) -> Quantity:
    """Take the exponential of each entry."""
    return Quantity(lambda x: namespace(x).exp(x), (logs,))


def sqrt(squares: Quantity) -> Quantity:
    """Take the root of each entry."""
    return Quantity(lambda x: x**0.5, (squares,))


def floored(values: Quantity, floor: float) -> Quantity:
    """Keep each entry x smoothly above a floor, as √(x² + floor²)."""
    return Quantity(lambda x: (x**2 + floor**2) ** 0.5, (values,))


def scaled_rows(scales: Quantity, matrix: Quantity) -> Quantity:
    """Form diag(scales) · matrix."""
    return Quantity(lambda s, m: s[np.indices(m.shape)[0]] * m, (scales, matrix))


def gathered(parts: Sequence[Quantity], places: np.ndarray) -> Quantity:
    """Put the entries of some arrays end to end, and take the entries at these places."""

    def function(*values: Any) -> Any:
        if isinstance(values[0], Taped):
            return values[0].tape.joined(values, places)
        return jnp.concatenate([jnp.ravel(value) for value in values])[places]

    return Quantity(function, tuple(parts))


def in_order(results: Iterable[Quantity | None]) -> list[Quantity]:
    """List all that goes into these results, each once, and after its own inputs."""
    found: dict[Quantity, None] = {}
    for result in results:
        if result is not None:
            found |= dict.fromkeys([*in_order(result.inputs), result])
    return list(found)


def _sampled(variable: Variable) -> Any:
    name, prior, shape = variable.name, variable.prior, variable.shape
    if isinstance(prior, InUnits):
        raise InputError(
            f"The prior on {name} is in_units, but called directly a model sees only standardised "
            "rows. Use taskgrove.fit, or divide the prior by the target's sd."
        )
    if isinstance(prior, MatrixPrior):
        return jnp.linalg.cholesky(numpyro.sample(name, matrix_distribution(prior, shape[0])))
    if not is_learned(prior):
        return numpyro.deterministic(name, jnp.full(shape, prior))
    each = for_numpyro(prior)
    return numpyro.sample(name, each.expand(shape).to_event(len(shape)) if shape else each)


def drawn(*results: Quantity | None) -> list[Any]:
    """Run the arithmetic as part of a NumPyro model, and return each result's value."""
    values: dict[Quantity | None, Any] = {None: None}
    for each in in_order(results):
        if isinstance(each, Variable):
            values[each] = _sampled(each)
        else:
            values[each] = jnp.asarray(each.function(*(values[x] for x in each.inputs)))
        for name, function in each.records.items():
            numpyro.deterministic(name, function(values[each]))
    return [values[each] for each in results]
