"""A tape of arithmetic, which is recorded once, and then run forwards and backwards by two loops.

A search evaluates the priors dozens of times, on arrays so small that NumPy's calls would be all
the cost. So their formulas are run just once, on `Taped` arrays, which note each operation.

Every number has a *slot* in one vector. An instruction fills some neighbouring slots from earlier
ones, so the gradient follows by the chain rule from the last slot back to the first.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from taskgrove._core import bare_kernel

_ADD, _MULTIPLY, _POWER, _EXP, _LOG, _TANH, _LOG_ADD_EXP, _COPY = range(8)
_OF_UFUNCS: dict[Any, int] = {
    np.add: _ADD,
    np.multiply: _MULTIPLY,
    np.exp: _EXP,
    np.log: _LOG,
    np.tanh: _TANH,
    np.logaddexp: _LOG_ADD_EXP,
}

# From an array, a term of the total and that term's gradient in the array.
OutsideTerm = Callable[[np.ndarray], tuple[Any, Any]]


class Taped:
    """An array whose values come later, at neighbouring slots of a tape."""

    __slots__ = ("shape", "size", "start", "tape")

    def __init__(self, tape: "Tape", start: int, shape: tuple[int, ...]) -> None:
        self.tape = tape
        self.start = start
        self.shape = shape
        self.size = math.prod(shape)

    @property
    def slots(self) -> np.ndarray:
        """Each entry's slot."""
        return np.arange(self.start, self.start + self.size).reshape(self.shape)

    def read(self, values: np.ndarray) -> np.ndarray:
        """Return this array's part of a vector that has an entry for every slot, as a view."""
        return values[self.start : self.start + self.size].reshape(self.shape)

    def read_each(self, values: np.ndarray) -> np.ndarray:
        """Do likewise for each row of a matrix."""
        return values[:, self.start : self.start + self.size].reshape(len(values), *self.shape)

    def __getitem__(self, index: Any) -> "Taped":
        return self.tape.gathered(self.slots[index])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "Taped":
        return self.tape.record(_OF_UFUNCS[ufunc], operands[0], operands[-1])

    def __add__(self, other: Any) -> "Taped":
        return self if _is_number(other, 0) else self.tape.record(_ADD, self, other)

    def __mul__(self, other: Any) -> "Taped":
        return self if _is_number(other, 1) else self.tape.record(_MULTIPLY, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: float) -> "Taped":
        return self * self if exponent == 2 else self.tape.record(_POWER, self, exponent)

    def __neg__(self) -> "Taped":
        return self * -1.0

    def __sub__(self, other: Any) -> "Taped":
        return self + -other

    def __rsub__(self, other: Any) -> "Taped":
        return -self + other

    def __truediv__(self, number: float) -> "Taped":
        return self * (1 / number)


def _is_number(value: Any, number: float) -> bool:
    return isinstance(value, (int, float)) and value == number


class Tape:
    """Some arrays and a `total`, as functions of one vector x. Record all before the first run."""

    def __init__(self) -> None:
        self._length = 0
        # Each is an operation, its first slot and their number, and each operand's first slot and
        # stride. A number beside an array has a stride of 0.
        self._instructions: list[tuple[int, ...]] = []
        self._inputs: list[Taped] = []
        self._constants: list[tuple[Taped, Any]] = []
        self._terms: list[Taped] = []
        self._outside: list[tuple[Taped, OutsideTerm]] = []

    def _new(self, shape: tuple[int, ...]) -> Taped:
        found = Taped(self, self._length, shape)
        self._length += found.size
        return found

    def next_of_x(self, shape: tuple[int, ...]) -> Taped:
        """Return the next entries of x."""
        self._inputs.append(self._new(shape))
        return self._inputs[-1]

    def taped(self, value: Any) -> Taped:
        """Put a constant on the tape. What is there already is returned as it is."""
        if isinstance(value, Taped):
            return value
        found = self._new(getattr(value, "shape", ()))
        self._constants.append((found, value))
        return found

    def record(self, operation: int, first: Any, second: Any) -> Taped:
        """Note an operation on each pair of entries. One of a single operand is given it twice."""
        a, b = self.taped(first), self.taped(second)
        if a.shape and b.shape and a.shape != b.shape:
            raise ValueError("On a tape, only a number is broadcast.")
        found = self._new(a.shape or b.shape)
        operands = a.start, bool(a.shape), b.start, bool(b.shape)
        self._instructions.append((operation, found.start, found.size, *operands))
        return found

    def gathered(self, slots: np.ndarray) -> Taped:
        """Return an array of the numbers at these slots."""
        places = self.taped(slots)
        return self.record(_COPY, places, places)

    def joined(self, parts: Sequence[Any], places: np.ndarray) -> Taped:
        """Put the entries of some arrays end to end, and take the entries at these places."""
        slots = np.concatenate([self.taped(part).slots.ravel() for part in parts])
        return self.gathered(slots[places])

    def running_sums(self, values: Taped) -> Taped:
        """Return the sums of the first 0, 1, ... and all of the entries."""
        first = self.taped(0.0).start
        sums = self._new((values.size,))
        self._instructions.append((_ADD, sums.start, sums.size, values.start, 1, first, 1))
        return Taped(self, first, (values.size + 1,))

    def add_to_total(self, term: Any) -> None:
        """Add every entry of an array to the total."""
        self._terms.append(self.taped(term))

    def add_outside(self, argument: Taped, term: OutsideTerm) -> None:
        """Add a term that the tape cannot hold. Its function is called at every run."""
        self._outside.append((argument, term))

    @cached_property
    def _laid_out(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The instructions, the slots of x, the constants, and each slot's weight in the total."""
        constants, weights = np.zeros((2, self._length))
        for each, value in self._constants:
            if each.shape:
                each.read(constants)[...] = value
            else:
                constants[each.start] = value
        for each in self._terms:
            weights[each.start : each.start + each.size] += 1
        of_x = np.concatenate([np.zeros(0, int), *(each.slots.ravel() for each in self._inputs)])
        return np.array(self._instructions, np.int64).reshape(-1, 7), of_x, constants, weights

    def forwards(self, x: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """Return every slot's value, the total, and the total's slope in each slot by itself."""
        instructions, of_x, constants, slopes = self._laid_out
        values = constants.copy()
        values[of_x] = x
        total = _forwards(instructions, values, slopes)
        for argument, term in self._outside:
            value, slope = term(argument.read(values))
            total += float(np.sum(value))
            slopes = slopes.copy()
            argument.read(slopes)[...] += slope
        return values, total, slopes

    def backwards(self, values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Turn slopes in each slot by itself into the gradient in x. This overwrites them."""
        instructions, of_x, _, _ = self._laid_out
        _backwards(instructions, values, slopes)
        return slopes[of_x]


@bare_kernel
def _forwards(instructions: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    for number in range(len(instructions)):
        operation = instructions[number, 0]
        for entry in range(instructions[number, 2]):
            a = values[instructions[number, 3] + entry * instructions[number, 4]]
            b = values[instructions[number, 5] + entry * instructions[number, 6]]
            if operation == _ADD:
                value = a + b
            elif operation == _MULTIPLY:
                value = a * b
            elif operation == _POWER:
                value = math.pow(a, b)
            elif operation == _EXP:
                value = math.exp(a)
            elif operation == _LOG:
                value = math.log(a)
            elif operation == _TANH:
                value = math.tanh(a)
            elif operation == _LOG_ADD_EXP:
                value = (a if a > b else b) + math.log1p(math.exp(-math.fabs(a - b)))
            else:
                value = values[int(a)]
            values[instructions[number, 1] + entry] = value
    total = 0.0
    for slot in range(len(values)):
        total += weights[slot] * values[slot]
    return total


@bare_kernel
def _backwards(instructions: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> None:
    for number in range(len(instructions) - 1, -1, -1):
        operation = instructions[number, 0]
        for entry in range(instructions[number, 2] - 1, -1, -1):
            slot = instructions[number, 1] + entry
            first = instructions[number, 3] + entry * instructions[number, 4]
            second = instructions[number, 5] + entry * instructions[number, 6]
            value, a, b = values[slot], values[first], values[second]
            in_a, in_b = 1.0, 0.0
            if operation == _ADD:
                in_b = 1.0
            elif operation == _MULTIPLY:
                in_a, in_b = b, a
            elif operation == _POWER:
                in_a = b * value / a
            elif operation == _EXP:
                in_a = value
            elif operation == _LOG:
                in_a = 1 / a
            elif operation == _TANH:
                in_a = 1 - value * value
            elif operation == _LOG_ADD_EXP:
                in_a, in_b = math.exp(a - value), math.exp(b - value)
            else:
                first = int(a)
            slopes[first] += in_a * slopes[slot]
            slopes[second] += in_b * slopes[slot]
