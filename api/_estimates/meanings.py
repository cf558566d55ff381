"""What each term's weight is the effect of, and where that holds.

In y ~ age * sex, the weight of sex is the gap between the sexes at age 0, and nowhere else.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, quoted
from taskgrove._estimates.effects import Contrasts
from taskgrove._state import Record
from taskgrove.datasets._columns import Column
from taskgrove.datasets._encoding import Schema, Step
from taskgrove.datasets._terms import with_intercept

_HALF_STEP = 0.5  # the unit by which a column of 0 and 1 is standardised

# What a feature is the product of. A number has None, and a text column the level that is meant.
Factors = dict[Step, str | None]


class Meaning(NamedTuple):
    where: tuple[str, ...] = ()  # the conditions under which it holds: "'sex' is 'female'"
    is_further: bool = False  # whether it comes on top of the effects of its own parts
    partners: tuple[str, ...] = ()  # the interactions that add to it, outside those conditions
    held: tuple[str, ...] = ()  # the terms that it holds fixed, though they would move with it

    @property
    def is_overall(self) -> bool:
        """Say whether the weight is its feature's whole effect, in every row."""
        return not (self.where or self.is_further or self.held)


def _factors_of(recipe: Step) -> Factors:
    parts = list(recipe.factors())
    factors = dict((x.parts[0], x.words[-1]) if x.kind == "level" else (x, None) for x in parts)
    is_plain = len(factors) == len(parts) and all(x.kind != "number" for x in parts)
    return factors if is_plain else {recipe: None}  # I(x * x) and I(2 * x) are no interactions


class Meanings:
    """The meanings of a table's terms, as its formula's recipes give them."""

    def __init__(self, schema: Schema) -> None:
        given = dict(schema.formula.recipes) if schema.formula else {}
        recipes = {x.name: given.get(x.name, Step.column(x.name)) for x in schema.columns}
        self._factors = {name: _factors_of(recipe) for name, recipe in recipes.items()}
        self._names = {recipe: name for name, recipe in recipes.items()}
        self._firsts = {recipes[x.name]: x.levels[x.first] for x in schema.columns if x.levels}
        self._terms: dict[str, tuple[Column, str | None]] = {}
        names = schema.weight_names
        for column, places in zip(schema.columns, schema.column_places().values(), strict=True):
            for place, level in zip(places, column.levels or [None], strict=True):
                self._terms[names[place]] = column, level

    def of(self, term: str) -> Meaning:
        """Return the meaning of any term but the intercept."""
        column, level = self._terms[term]
        own = self._factors[column.name]
        meaning = self._of_a_product(own) if level is None else Meaning()

        inputs = {name for factor in own for name in factor.columns()}
        where = dict.fromkeys(meaning.where)
        partners: list[str] = []
        held: list[str] = []
        for name, factors in self._factors.items():
            others = [factor for factor in factors if factor not in own]
            if any(inputs.intersection(factor.columns()) for factor in others):
                held.append(name)  # as x holds I(x^2)
            elif others and all(x in factors and own[x] in (None, factors[x]) for x in own):
                zeros = [self._where_zero(factor, factors[factor]) for factor in others]
                (partners if all(zeros) else held).append(name)
                where |= dict.fromkeys(zeros if all(zeros) else ())
        return meaning._replace(where=tuple(where), partners=tuple(partners), held=tuple(held))

    def is_product(self, term: str) -> bool:
        """Say whether a term is an interaction."""
        return len(self._factors[self._terms[term][0].name]) > 1

    def heading(self, term: str) -> str:
        """Name a term so that it cannot be taken for the like-named column of `Fit.weights`."""
        if term not in self._terms:
            return f"{term}, at the first levels" if self._firsts else term
        column, _ = self._terms[term]
        return f"{term}, against {column.levels[column.first]}" if column.levels else term

    def _name(self, factor: Step) -> str:
        """Return a factor's name in quotes, or nothing if the formula gave it none of its own."""
        name = self._names.get(factor, factor.words[0] if factor.kind == "column" else None)
        return "" if name is None else quoted(name)

    def _where_zero(self, factor: Step, level: str | None) -> str:
        """Say where a factor is zero, or nothing if that has no simple name."""
        name = self._name(factor)
        if level is None:
            return name and f"{name} is 0"
        first = self._firsts.get(factor)  # a column that has no term of its own has none
        if first is None:
            return f"{name} is not {quoted(level)}"
        return "" if first == level else f"{name} is {quoted(first)}"

    def _of_a_product(self, own: Factors) -> Meaning:
        parts = [each.keys() for each in self._factors.values() if each.keys() < own.keys()]
        numbers = [factor for factor, level in own.items() if level is None]
        if len(own) == 1 or not numbers or not all(map(self._name, own)):
            return Meaning(is_further=bool(parts))
        # In sex / age, the weight of age:sex=male is the whole slope of age in males.
        is_further = any(number in part for part in parts for number in numbers)
        levels = ((self._name(k), quoted(level)) for k, level in own.items() if level is not None)
        return Meaning(tuple(f"{k} is {level}" for k, level in levels), is_further)


def _whole(steps: np.ndarray) -> np.ndarray:
    return np.where(np.isclose(steps, _HALF_STEP, rtol=1e-9, atol=0), 1.0, steps)


def steps_of(record: Record) -> Float[np.ndarray, " T"]:
    """Return the change in each term that a picture shows: one sd, or the whole of 0 to 1."""
    return _whole(Contrasts.of(record).steps)


def stepped_weights(record: Record) -> Float[np.ndarray, "K D"]:
    """Return each task's weights for those changes. A level's is its difference from the first."""
    units = with_intercept(record.scaling.unit)
    return record.effects * _whole(units) / units
