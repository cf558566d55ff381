"""A term: a part Zⱼ βⱼ of the linear predictor whose coefficients all tasks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError
from taskgrove.datasets._bases import Sample
from taskgrove.datasets._terms.block import Shape

Numbers = Mapping[str, Float[np.ndarray, " N"]]  # columns by name, in the user's units
Places = Callable[[Sequence[str]], Sequence[int]]  # of some features, among a task's weights


class Training(NamedTuple):
    """The labelled rows, from which a term may learn its basis."""

    numbers: Numbers
    weights: Float[np.ndarray, " N"] | None  # how many observations each row stands for
    scales: Mapping[str, tuple[float, float]]  # each feature's centre and unit
    sample: Callable[[], Sample]  # the rows as a pilot fit reads them


@dataclass(frozen=True)
class Term(ABC):
    """A kind of term is a subclass, which is added to the table in `kinds`.

    The prior is βⱼ ~ Normal(0, σⱼ² I), so a term folds any other prior's factor into its columns.
    Terms are equal if they ask for the same, whatever each has learned from its rows.
    """

    name: str

    kind: ClassVar[str]  # in the table, and in a saved fit
    noun: ClassVar[str]  # in a message
    option: ClassVar[str]  # how a user asks for it
    part: ClassVar[str]  # as the `Spec` of the model's field with the prior on σⱼ names it

    @property
    def parts(self) -> tuple[str, ...]:
        """All the parts of a model that it uses."""
        return (self.part,)

    @abstractmethod
    def shape(self, places: Places) -> Shape:
        """Say how many columns it has, and how they are held."""

    def to_json(self) -> dict[str, Any]:
        """Spell out each key, so that renaming a field changes no file."""
        return {"kind": self.kind, "name": self.name}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["name"])


@dataclass(frozen=True)
class Smooth(Term):
    """A term whose columns are a dense basis, made from some columns of numbers."""

    # Where it was found unasked, its log Bayes factor beside the other terms.
    evidence: float | None = field(default=None, compare=False, kw_only=True)

    function: ClassVar[str]  # that stands for it in a formula
    # Whether each variable is also a feature, so that the term is what its line leaves.
    has_lines: ClassVar[bool] = False
    is_by_task: ClassVar[bool] = False  # whether each task has its own coefficients
    part = "curves"

    @classmethod
    def from_call(cls, variables: Sequence[str], options: Mapping[str, Any]) -> Self:
        """Make the term that a formula's call asks for, or raise an InputError with the cause."""
        if len(variables) != 1 or options:
            raise InputError(f"{cls.function}() takes one argument, and no options.")
        return cls(variables[0])

    @property
    def variables(self) -> tuple[str, ...]:
        """The table's columns that it reads, one for each of its call's. Those that are no
        features are named after the call, so that a feature may be made from the same column."""
        return (self.name if self.has_lines else f"{self.function}({self.name})",)

    @property
    def covariates(self) -> tuple[str, ...]:
        """Those of its variables that are no features."""
        return () if self.has_lines else self.variables

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of its columns."""

    @abstractmethod
    def columns(self, *variables: Float[np.ndarray, " N"]) -> Float[np.ndarray, "N W"]:
        """Make its columns. Over the training rows, βⱼ ~ Normal(0, I) gives the term a mean square
        of about 1."""

    @property
    def mean_columns(self) -> Float[np.ndarray, " W"]:
        """The means of its columns over the training rows. Most kinds centre theirs."""
        return np.zeros(self.width)

    @property
    def family(self) -> str:
        """The name under which it is drawn, with any other terms of the same call."""
        return self.name

    @property
    def points(self) -> tuple[np.ndarray, ...]:
        """The values of its first variable or two at which it is drawn, if it is."""
        return ()

    @property
    def marks(self) -> tuple[np.ndarray, ...]:
        """Likewise the few at which it is tabulated, to see whether it bends."""
        return ()

    @property
    def mark_names(self) -> list[str]:
        return [", ".join(f"{x:.10g}" for x in point) for point in zip(*self.marks, strict=True)]

    def check(self, labelled: pd.DataFrame) -> None:
        """Refuse a table whose variables cannot support it."""

    @classmethod
    def learned(cls, terms: Sequence[Self], training: Training) -> Sequence[Self]:
        """Choose the bases of all a table's terms of this kind, if they depend on the rows."""
        return [term.trained(training) for term in terms]

    def trained(self, training: Training) -> Self:
        """Choose its own basis, where that does not depend on the other terms'."""
        return self

    def shape(self, places: Places) -> Shape:
        return Shape(self.part, self.width)

    def to_json(self) -> dict[str, Any]:
        found = {} if self.evidence is None else {"evidence": self.evidence}
        return super().to_json() | found
