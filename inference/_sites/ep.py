"""Expectation propagation: one scalar site a row, all updated at once.

A row of weight w is w copies of one site, so that it is fitted just as repeated rows would be.
Under a weight of 1, there is one copy, and its likelihood is raised to that power.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from taskgrove._core import segment_sum
from taskgrove.datasets._encoding import Design
from taskgrove.inference._gaussian import Gaussian, Site
from taskgrove.models._likelihoods import Likelihood, likelihood_named

_FIRST_DAMPING = 0.7
_LEAST_DAMPING = 0.05
_FEW_COPIES = 16  # up to which a row settles just when repeated rows would. More add up their steps

Pair = tuple[np.ndarray, np.ndarray]


class Blocks(NamedTuple):
    """Rows in equal blocks, each of one task, so that a sweep is a few batched products."""

    X: Float[np.ndarray, "B R D"]
    y: Float[np.ndarray, "B R"]
    real: Float[np.ndarray, "B R"]  # 1 for a row, and 0 for padding or a weight of zero
    task: Int[np.ndarray, " B"]
    offset: Any = 0.0  # these are numbers, or have one for each row
    copies: Any = 1.0
    power: Float[np.ndarray, "B R"] | None = None
    se: Float[np.ndarray, "B R"] | None = None


class Cavities(NamedTuple):
    """What all the other rows say of each row's f."""

    blocks: Blocks
    mean: Float[np.ndarray, "B R"]
    variance: Float[np.ndarray, "B R"]

    def tilted(self, likelihood: Likelihood) -> tuple[np.ndarray, ...]:
        blocks = self.blocks
        if likelihood.differs_by_task:
            return self._tilted_by_task(likelihood)
        own = likelihood.given(se=blocks.se)
        if blocks.power is None:
            return own.tilted(blocks.y, self.mean, self.variance)
        return own.powered(blocks.y, self.mean, self.variance, blocks.power)

    @np.errstate(all="ignore")
    def log_masses(self, likelihood: Likelihood) -> Float[np.ndarray, " N"]:
        """Of the real rows."""
        return self.tilted(likelihood)[0][self.blocks.real > 0]

    def counts(self, name: str) -> Float[np.ndarray, " N"]:
        """Their `copies` or their `power`."""
        values = getattr(self.blocks, name)
        return (self.blocks.real * (1 if values is None else values))[self.blocks.real > 0]

    def _tilted_by_task(self, likelihood: Likelihood) -> tuple[np.ndarray, ...]:
        found = np.empty((3, *self.blocks.y.shape))
        for task in np.unique(self.blocks.task):
            own = self.blocks.task == task
            parts: tuple[Any, ...] = self.blocks
            blocks = Blocks(*(part[own] if np.ndim(part) else part for part in parts))
            cavities = Cavities(blocks, self.mean[own], self.variance[own])
            found[:, own] = cavities.tilted(likelihood.of_task(task))
        return tuple(found)


class RowSites(NamedTuple):
    """Each row's factor exp(shift f - precision f² / 2), on f = x·w."""

    precision: Float[np.ndarray, "B R"]
    shift: Float[np.ndarray, "B R"]
    last_step: Float[np.ndarray, "B R"]
    damping: Float[np.ndarray, " K"]


class Sweep(NamedTuple):
    rows: RowSites
    sites: Site
    constant: Float[np.ndarray, ""]  # what the evidence needs besides the sites
    change: Float[np.ndarray, ""]  # the largest undamped step, in sds of f
    cavities: tuple[np.ndarray, np.ndarray]  # their means and variances


def in_single_trials(design: Design) -> Design:
    """A row of successes out of trials is two weighted rows, one for each class."""
    one_trial = likelihood_named(design.likelihood).one_trial
    if one_trial is None or design.trials is None:
        return design
    counts = np.column_stack([design.y, design.trials - design.y])
    rows, failed = np.nonzero(counts + (design.trials == 0)[:, None] * [0, 1])
    split = design.take(rows)
    weights = counts[rows, failed] * (1 if split.sample_weight is None else split.sample_weight)
    return replace(
        split, y=1.0 - failed, trials=None, sample_weight=weights, likelihood=one_trial.name
    )


def layout(task: np.ndarray, num_tasks: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each block's row numbers, with -1 for padding, and each block's task."""
    counts = np.bincount(task, minlength=num_tasks)
    blocks = -(-counts // size)
    order = np.argsort(task, kind="stable")
    gaps = (np.cumsum(blocks) - blocks) * size - (np.cumsum(counts) - counts)
    rows = np.full(blocks.sum() * size, -1)
    rows[np.arange(len(task)) + gaps[task[order]]] = order
    return rows.reshape(-1, size), np.repeat(np.arange(num_tasks), blocks)


def layout_of(design: Design) -> tuple[np.ndarray, np.ndarray]:
    typical = max(int(np.median(design.totals())), 4)  # such a task need have no padding
    size = -(-typical // -(-typical // 64))
    return layout(design.task, design.num_tasks, size)


def make_blocks(design: Design) -> Blocks:
    rows, owner = layout_of(design)
    real = (rows >= 0).astype(float)
    more: dict[str, Any] = {name: part[rows] for name, part in design.extras().items()}
    weights = more.pop("sample_weight", None)
    if weights is not None:
        real *= weights > 0
        power = np.where(real, np.minimum(weights, 1), 1)
        more |= {"copies": np.maximum(weights, 1), "power": power if power.min() < 1 else None}
    # In memory each feature's rows are neighbours, since NumPy is slow along a short axis.
    X = np.multiply(design.X[rows].mT, real[:, None], order="C").mT
    return Blocks(X, design.y[rows], real, owner, **more)


def first_rows(likelihood: Likelihood, blocks: Blocks, num_tasks: int) -> RowSites:
    """The second-order expansion of the log likelihood at a first guess."""
    f = likelihood.first_guess(blocks.y)
    _, slope, curvature = likelihood.given(se=blocks.se).working(blocks.y, f)
    share = blocks.real if blocks.power is None else blocks.real * blocks.power
    shift = slope + curvature * (f - blocks.offset)
    damping = np.full(num_tasks, _FIRST_DAMPING)
    return RowSites(curvature * share, shift * share, np.zeros_like(share), damping)


def sum_rows(blocks: Blocks, rows: RowSites) -> Site:
    """Each task's site on its weights."""
    X = blocks.X
    count = len(rows.damping)
    precision = (X.mT * (blocks.copies * rows.precision)[:, None]) @ X
    shift = ((blocks.copies * rows.shift)[:, None] @ X)[:, 0]
    return Site(*(segment_sum(part, blocks.task, count) for part in (precision, shift)))


def row_moments(blocks: Blocks, posterior: Gaussian, added: Pair) -> Pair:
    """The mean and the variance of each row's f, but for its offset."""
    X = blocks.X
    mean = (X @ posterior.mean[blocks.task, :, None])[..., 0] + added[0]
    variance = np.einsum("bir,bir->br", posterior.covariance[blocks.task] @ X.mT, X.mT)
    return mean, np.maximum(variance + added[1], 0)


def cavity_of(rows: RowSites, mean: np.ndarray, variance: np.ndarray) -> Pair:
    """The mean and the variance that each row's f has without its own site."""
    remainder = np.maximum(1 - rows.precision * variance, 1e-12)
    return (mean - variance * rows.shift) / remainder, variance / remainder


def log_site_mass(rows: RowSites, m: np.ndarray, v: np.ndarray) -> np.ndarray:
    """log ∫ site(f) N(f; m, v) df, for each row."""
    precision, shift, *_ = rows
    widening = 1 + precision * v
    exponent = ((2 * m + shift * v) * shift - precision * m * m) / widening
    return (exponent - np.log(widening)) / 2


def damped(
    blocks: Blocks, rows: RowSites, wanted: Pair, moments: Pair, most: float = _FIRST_DAMPING
) -> tuple[RowSites, np.ndarray]:
    """The sites, moved at `most` so far towards the `wanted` precision and shift, and the largest
    undamped step in sds of f. `moments` are those of each row's f."""
    mean, variance = moments
    precision_step = wanted[0] - rows.precision
    shift_step = wanted[1] - rows.shift
    # A large task with one class overshoots to and fro, so each reversal shortens its steps.
    step = (shift_step - mean * precision_step) * np.sqrt(variance)
    by_block = (blocks.copies * step * rows.last_step).sum(1)
    agreement = segment_sum(by_block, blocks.task, len(rows.damping))
    damping = np.clip(rows.damping * np.where(agreement < 0, 0.7, 1.05), _LEAST_DAMPING, most)
    precision = rows.precision + damping[blocks.task, None] * precision_step
    shift = rows.shift + damping[blocks.task, None] * shift_step
    size = np.maximum(np.abs(step), np.abs(precision_step) * variance)
    change = (size * np.maximum(blocks.copies / _FEW_COPIES, 1)).max()
    return RowSites(precision, shift, step, damping), change


@np.errstate(all="ignore")  # the caller looks for what is not finite
def sweep(
    likelihood: Likelihood,
    blocks: Blocks,
    rows: RowSites,
    posterior: Gaussian,
    added: tuple = (0.0, 0.0),
) -> Sweep:
    """One damped update of every row, given each task's posterior under the present sites, and
    what any terms add to the mean and the variance of its f."""
    _, y, real, _, offset, copies, *_ = blocks
    moments = row_moments(blocks, posterior, added)
    m, v = cavity_of(rows, *moments)
    log_normaliser, slope, curvature = Cavities(blocks, m + offset, v).tilted(likelihood)
    curvature = np.maximum(curvature, likelihood.least_curvature(y - m - offset, slope)) * real
    remainder = np.maximum(1 - v * curvature, 1e-12)
    wanted = curvature / remainder, (real * slope + m * curvature) / remainder
    updated, change = damped(blocks, rows, wanted, moments)
    # Each site is scaled so that, times its cavity, it has the mass that the true factor has.
    constant = (real * copies * (log_normaliser - log_site_mass(updated, m, v))).sum()
    return Sweep(updated, sum_rows(blocks, updated), constant, change, (m + offset, v))
