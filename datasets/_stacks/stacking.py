"""Several predictors' columns side by side, as one design.

A task's weights are then those of every predictor, one after another, and so are its site and its
messages. The predictors' bars are uncorrelated, and one tree carries them all. A predictor with no
bar for the task has all its weights in the shared block.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import (
    INTERCEPT,
    ROOT_INTERCEPT_SD,
    Layout,
    Shape,
    SharedWeights,
    Stack,
    TaskBars,
    as_matrix,
)


class _Columns(NamedTuple):
    """The shape of one predictor's columns."""

    layout: Layout
    size: int
    is_shared: bool  # whether even its intercept is the same in every task

    def shapes(self, start: int) -> list[Shape]:
        """List its terms, where its weights start at this place."""
        found = list(self.layout.shapes)
        if self.is_shared:
            found = [shape for shape in found if not shape.places]
            found.append(Shape(SharedWeights.part, self.size, tuple(range(self.size))))
        return [x._replace(places=tuple(start + place for place in x.places)) for x in found]

    def bars(self) -> TaskBars:
        """Spell out its task's bars, even where they are the usual one, or none."""
        if self.layout.task_bars is not None and not self.is_shared:
            return self.layout.task_bars
        varying = self.layout.varying_places(self.size)[: 0 if self.is_shared else None]
        is_intercept = varying == INTERCEPT
        return TaskBars(
            owners=(0,) * len(varying),
            has_level=tuple(is_intercept.tolist()),
            root=as_matrix(np.diag(np.where(is_intercept, ROOT_INTERCEPT_SD, 1))),
            unfixed=(),
            as_fixed=as_matrix(np.eye(self.size)[:, varying]),
            constant=tuple(self.layout.constant(self.size).tolist()),
        )


def _joined_bars(each: Sequence[TaskBars]) -> TaskBars:
    def diagonal(name: str) -> tuple[tuple[float, ...], ...]:
        parts = [(getattr(bars, name), len(bars.owners)) for bars in each]
        return as_matrix(block_diag(*(np.reshape(rows, (len(rows), size)) for rows, size in parts)))

    firsts = np.cumsum([0, *(max(bars.owners, default=-1) + 1 for bars in each)]).tolist()
    return TaskBars(
        owners=tuple(
            first + x for bars, first in zip(each, firsts, strict=False) for x in bars.owners
        ),
        has_level=tuple(x for bars in each for x in bars.has_level),
        root=diagonal("root"),
        unfixed=diagonal("unfixed"),
        as_fixed=diagonal("as_fixed"),
        constant=tuple(x for bars in each for x in bars.constant),
    )


@lru_cache(maxsize=16)
def _layout(each: tuple[_Columns, ...], parts: tuple[str, ...]) -> Layout:
    sizes = [columns.size for columns in each]
    starts = np.cumsum([0, *sizes]).tolist()
    owned = [(r, shape) for r, columns in enumerate(each) for shape in columns.shapes(starts[r])]
    owned.sort(key=lambda pair: (not pair[1].places, bool(pair[1].bars)))  # as β holds them

    def owners(widths: list[int]) -> tuple[int, ...]:
        return tuple(np.repeat(np.arange(len(each)), widths).tolist())

    stack = Stack(
        parts,
        of_weights=owners(sizes),
        of_basis=owners([columns.layout.basis_width for columns in each]),
        of_levels=owners([sum(columns.layout.level_sizes) for columns in each]),
        of_shapes=tuple(owner for owner, _ in owned),
    )
    bars = _joined_bars([columns.bars() for columns in each])
    return Layout(tuple(shape for _, shape in owned), bars, stack)


def stacked(design: Design) -> Design:
    """Put the columns of a design's further predictors, if it has any, beside its own."""
    if not design.parts or design.layout.stack is not None:
        return design
    others = [x for x in design.others if isinstance(x, Design)]
    each = [design, *(others or [design] * len(design.parts))]
    columns = [_Columns(x.layout, x.size, x is not design and x.num_tasks == 1) for x in each]
    layout = _layout(tuple(columns), design.parts)
    blocks = [x.block for x in each]
    levels = [x.levels for x in each if x.levels is not None]
    return replace(
        design,
        X=np.hstack([x.X for x in each]),
        layout=layout,
        others=(),
        covariates=None,
        basis=np.hstack([x.basis for x in blocks]) if layout.basis_width else None,
        levels=np.hstack(levels) if levels else None,
        level_columns=np.hstack([x.level_columns for x in blocks]) if levels else None,
    )


def by_predictor(design: Design) -> Design:
    """Turn each stacked row into R rows of one predictor each, which load on its columns alone."""
    stack = design.layout.stack
    assert stack is not None
    rows = design.take(np.repeat(np.arange(len(design)), stack.count))
    own = np.tile(np.arange(stack.count), len(design))

    def masked(columns: np.ndarray | None, owners: tuple[int, ...]) -> np.ndarray | None:
        return None if columns is None else columns * np.equal.outer(own, owners)

    return replace(
        rows,
        X=rows.X * np.equal.outer(own, stack.of_weights),
        layout=replace(design.layout, stack=None),
        basis=masked(rows.basis, stack.of_basis),
        level_columns=masked(rows.level_columns, stack.of_levels),
        offset=None if rows.offset is None else rows.offset * (own == 0),
    )
