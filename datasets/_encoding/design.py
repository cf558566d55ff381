"""Rows as arrays: in the user's units, and in the standardised ones that a model sees."""

from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, Self

import numpy as np

from taskgrove._core import Bool, Float, Int, jax
from taskgrove.datasets._encoding.extras import Extras
from taskgrove.datasets._families import Family, family_named
from taskgrove.datasets._joint import CLASS, with_parts
from taskgrove.datasets._series import Links
from taskgrove.datasets._terms import NO_BLOCK, Block, Layout, Stack, TaskBars

_FACTS = "trials", "censored"


@dataclass(frozen=True, eq=False)
class Rows:
    """Each field here has a line for each row, and so follows `take` and `joined`."""

    X: Float[np.ndarray, "N D"]
    task: Int[np.ndarray, " N"]  # -1 for a task not seen in training
    y: Float[np.ndarray, " N"]  # NaN where it is not known
    # Its level in each grouping, or -1 for a new one.
    levels: Int[np.ndarray, "N G"] | None = field(default=None, kw_only=True)
    # What the smooth terms read besides X; and once standardised, their columns.
    covariates: Float[np.ndarray, "N C"] | None = field(default=None, kw_only=True)
    basis: Float[np.ndarray, "N W"] | None = field(default=None, kw_only=True)
    # Once standardised, what multiplies each coefficient of its levels, unless all is 1.
    level_columns: Float[np.ndarray, "N Q"] | None = field(default=None, kw_only=True)
    offset: Float[np.ndarray, " N"] | None = field(default=None, kw_only=True)
    trials: Float[np.ndarray, " N"] | None = field(default=None, kw_only=True)
    sample_weight: Float[np.ndarray, " N"] | None = field(default=None, kw_only=True)
    se: Float[np.ndarray, " N"] | None = field(default=None, kw_only=True)
    # 1 where the true value is above y, and -1 where it is below.
    censored: Float[np.ndarray, " N"] | None = field(default=None, kw_only=True)
    # Under ar(), its series, or -1 for a new one; and its time, in steps.
    series: Int[np.ndarray, " N"] | None = field(default=None, kw_only=True)
    times: Float[np.ndarray, " N"] | None = field(default=None, kw_only=True)
    # The same rows under each further formula, such as the zeros'. Only their columns are read.
    others: tuple["Rows", ...] = field(default=(), kw_only=True)

    def __len__(self) -> int:
        return len(self.task)

    @property
    def labelled(self) -> Bool[np.ndarray, " N"]:
        return ~np.isnan(self.y)

    @property
    def net(self) -> Float[np.ndarray, " N"]:
        """A continuous y, less any offset."""
        return self.y if self.offset is None else self.y - self.offset

    @property
    def row_weights(self) -> Float[np.ndarray, " N"]:
        """Each row's sample weight, which is 1 where none were given."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    @property
    def has_whole_weights(self) -> bool:
        """Whether each weight can be a count of repeats."""
        return not np.any(self.row_weights % 1)

    @property
    def multiplicity(self) -> Float[np.ndarray, " N"] | None:
        """How many observations each row stands for, or None for one each."""
        if self.trials is None:
            return self.sample_weight
        return self.trials if self.sample_weight is None else self.trials * self.sample_weight

    @property
    def in_time(self) -> tuple[np.ndarray, np.ndarray]:
        """The series and the times, of rows that have those."""
        assert self.series is not None
        assert self.times is not None
        return self.series, self.times

    @property
    def links(self) -> Links:
        """Each row's link to the one before it, among these."""
        return Links.of(*self.in_time)

    def extras(self) -> dict[str, np.ndarray]:
        """The offset and the like, where there are any."""
        return {name: part for name, part in self._by_row().items() if name in Extras._fields}

    def facts(self) -> dict[str, np.ndarray]:
        """Those of the extras that a family is `given`, beside any se."""
        return {name: part for name, part in self.extras().items() if name in _FACTS}

    def _by_row(self) -> dict[str, Any]:
        return {name: part for name in _BY_ROW if (part := getattr(self, name)) is not None}

    def take(self, rows: np.ndarray) -> Self:
        """Those at these places, or under this mask."""
        parts = {name: part[rows] for name, part in self._by_row().items()}
        return replace(self, others=tuple(each.take(rows) for each in self.others), **parts)

    def only_labelled(self) -> Self:
        return self.take(self.labelled) if np.count_nonzero(np.isnan(self.y)) else self

    def joined(self, other: Self) -> Self:
        """These rows, and then the others."""
        parts = {
            name: np.concatenate([part, getattr(other, name)])
            for name, part in self._by_row().items()
        }
        return replace(self, others=tuple(map(Rows.joined, self.others, other.others)), **parts)


_BY_ROW = [each.name for each in fields(Rows) if each.name != "others"]


@dataclass(frozen=True, eq=False)
class Design(Rows):
    """Standardised rows, whose X has a column of ones at `INTERCEPT`."""

    num_tasks: int
    likelihood: str
    layout: Layout = NO_BLOCK
    rating_shares: Float[np.ndarray, " L"] | None = None  # of the training rows
    tasks_are_targets: bool = False  # so that each has its own dispersion, or df
    parts: tuple[str, ...] = ()  # the kind of each of a row's further predictors

    @classmethod
    def empty(cls, size: int, num_tasks: int, likelihood: str, layout: Layout = NO_BLOCK) -> Self:
        """The shape alone, for a fit that has sums in place of its rows."""
        rows = np.zeros((0, size)), np.zeros(0, int), np.zeros(0)
        return cls(*rows, num_tasks, likelihood, layout)

    @property
    def family(self) -> Family:
        return with_parts(family_named(self.likelihood), self.parts)

    @property
    def has_density(self) -> Bool[np.ndarray, " N"]:
        """Mark the rows whose likelihood is a density, and so depends on the target's unit."""
        return ~self.family.given(**self.facts()).has_mass(self.y)

    @property
    def outcome_shape(self) -> tuple[int, ...]:
        """The shape of one row's mean, which for classes holds the chance of each."""
        return (1 + len(self.parts),) if CLASS in self.parts else ()

    @property
    def size(self) -> int:
        """The number of weights a task."""
        return self.X.shape[1]

    @property
    def varying_size(self) -> int:
        """How many of those are its own."""
        return self.size - len(self.layout.shared)

    @property
    def block(self) -> Block:
        count = len(self)
        layout = self.layout
        basis = np.zeros((count, layout.basis_width)) if self.basis is None else self.basis
        levels = (
            np.zeros((count, len(layout.groupings)), int) if self.levels is None else self.levels
        )
        places = layout.term_places(levels)
        columns = np.ones(places.shape) if self.level_columns is None else self.level_columns
        return Block(layout, basis, places, columns)

    def renumbered(self, places: np.ndarray, num_tasks: int) -> Self:
        """The same rows, with their tasks at these places among `num_tasks`."""
        found = replace(self, task=places[self.task], num_tasks=num_tasks)
        if not self.layout.task_curves or self.levels is None:
            return found
        levels = self.levels.copy()
        levels[:, -self.layout.task_curves :] = found.task[:, None]
        return replace(found, levels=levels, layout=self.layout.for_tasks(num_tasks))

    def totals(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each task's sum of these values, or its number of rows."""
        return np.bincount(self.task, values, self.num_tasks)

    def weighted_totals(self, values: np.ndarray | None = None) -> np.ndarray:
        """Likewise, with each row counted as often as its weight says."""
        if self.sample_weight is None:
            return self.totals(values)
        return self.totals(self.sample_weight * (1 if values is None else values))

    def arguments(self) -> dict[str, Any]:
        """For a model. They are copies, since JAX remembers an array's first precision."""
        found: dict[str, Any] = {name: getattr(self, name).copy() for name in ("X", "task", "y")}
        found |= {name: part.copy() for name, part in self.extras().items()}
        if self.rating_shares is not None:
            found["rating_shares"] = self.rating_shares.copy()
        if self.tasks_are_targets:
            found["target"] = self.task.copy()
        if self.times is not None:
            found["links"] = self.links
        if self.layout.task_bars is not None:
            _register_block()
            found["bars"] = self.layout.task_bars
        if self.layout.stack is not None:
            found["stack"] = self.layout.stack
        if self.layout:
            _register_block()
            found["block"] = deepcopy(self.block)
        return found | {"num_tasks": self.num_tasks, "likelihood": self.likelihood}


@cache
def _register_block() -> None:
    """Let compiled code take a `Block`, `TaskBars` and a `Stack` as arguments."""
    jax.tree_util.register_static(TaskBars)
    jax.tree_util.register_static(Stack)
    jax.tree_util.register_dataclass(Block, ["basis", "levels", "level_columns"], ["layout"])


def rows_by_task(task: np.ndarray, num_tasks: int) -> list[np.ndarray]:
    """Each task's row numbers."""
    ends = np.cumsum(np.bincount(task, minlength=num_tasks))
    narrow = task.astype(np.min_scalar_type(num_tasks))  # NumPy sorts 16 bits in linear time
    return np.split(np.argsort(narrow, kind="stable"), ends[:-1])
