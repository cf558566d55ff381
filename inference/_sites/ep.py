"""Expectation propagation: one scalar site a row, all updated at once."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from taskgrove._core import EitherArray, has_accelerator, namespace, segment_sum
from taskgrove.datasets._encoding import Design
from taskgrove.inference._gaussian import Gaussian, Site
from taskgrove.models._likelihoods import Likelihood

_FIRST_DAMPING = 0.7
_LEAST_DAMPING = 0.05


class Blocks(NamedTuple):
    """Rows in equal blocks, each of one task, so that a sweep is a few batched products."""

    X: Float[EitherArray, "B R D"]
    y: Float[EitherArray, "B R"]
    real: Float[EitherArray, "B R"]  # 1 for a row, and 0 for padding
    task: Int[EitherArray, " B"]


class RowSites(NamedTuple):
    """Each row's factor exp(shift f - precision f² / 2), on f = x·w."""

    precision: Float[EitherArray, "B R"]
    shift: Float[EitherArray, "B R"]
    last_step: Float[EitherArray, "B R"]
    damping: Float[EitherArray, " K"]


class Sweep(NamedTuple):
    rows: RowSites
    sites: Site
    constant: Float[EitherArray, ""]  # what the evidence needs besides the sites
    change: Float[EitherArray, ""]  # the largest undamped step, in sds of f


def layout(task: np.ndarray, num_tasks: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each block's row numbers, with -1 for padding, and each block's task."""
    counts = np.bincount(task, minlength=num_tasks)
    blocks = -(-counts // size)
    total = _bucket(int(blocks.sum())) if has_accelerator() else int(blocks.sum())
    order = np.argsort(task, kind="stable")
    gaps = (np.cumsum(blocks) - blocks) * size - (np.cumsum(counts) - counts)
    rows = np.full(total * size, -1)
    rows[np.arange(len(task)) + gaps[task[order]]] = order
    owner = np.zeros(total, int)
    owner[: blocks.sum()] = np.repeat(np.arange(num_tasks), blocks)
    return rows.reshape(total, size), owner


def _bucket(count: int) -> int:
    """Round up by at most a quarter, so that tables of similar length share compiled code."""
    step = 1 << max(count.bit_length() - 3, 0)
    return -(-count // step) * step


def layout_of(design: Design) -> tuple[np.ndarray, np.ndarray]:
    size = 64 if len(design) >= 64 * design.num_tasks else 16
    return layout(design.task, design.num_tasks, size)


def make_blocks(design: Design) -> Blocks:
    rows, owner = layout_of(design)
    real = (rows >= 0).astype(float)
    return Blocks(design.X[rows] * real[..., None], design.y[rows], real, owner)


def first_rows(likelihood: Likelihood, blocks: Blocks, num_tasks: int) -> RowSites:
    """The second-order expansion of the log likelihood at f = 0."""
    zeros = np.zeros_like(blocks.real)
    _, slope, curvature = likelihood.expansion(blocks.y, zeros)
    damping = np.full(num_tasks, _FIRST_DAMPING)
    return RowSites(curvature * blocks.real, slope * blocks.real, zeros, damping)


def sum_rows(blocks: Blocks, rows: RowSites) -> Site:
    """Each task's site on its weights."""
    X = blocks.X
    count = len(rows.damping)
    precision = (X * rows.precision[..., None]).mT @ X
    shift = (rows.shift[:, None] @ X)[:, 0]
    return Site(*(segment_sum(part, blocks.task, count) for part in (precision, shift)))


@np.errstate(all="ignore")  # as in compiled code, the caller looks for what is not finite
def sweep(
    likelihood: Likelihood,
    blocks: Blocks,
    rows: RowSites,
    posterior: Gaussian,
    added: tuple[EitherArray, EitherArray] = (0.0, 0.0),
) -> Sweep:
    """One damped update of every row, given each task's posterior under the present sites, and
    what any terms add to the mean and the variance of its f."""
    X, y, real, task = blocks
    xp = namespace(X)
    mean = (X @ posterior.mean[task, :, None])[..., 0] + added[0]
    variance = xp.einsum("bri,bri->br", X @ posterior.covariance[task], X)
    variance = xp.maximum(variance + added[1], 0)

    remainder = xp.maximum(1 - rows.precision * variance, 1e-12)
    m = (mean - variance * rows.shift) / remainder
    v = variance / remainder
    log_normaliser, slope, curvature = likelihood.tilted(y, m, v)
    curvature = xp.maximum(curvature, 0) * real
    remainder = xp.maximum(1 - v * curvature, 1e-12)
    precision_step = curvature / remainder - rows.precision
    shift_step = (real * slope + m * curvature) / remainder - rows.shift

    # A large task with one class overshoots to and fro, so each reversal shortens its steps.
    step = (shift_step - mean * precision_step) * xp.sqrt(variance)
    agreement = segment_sum((step * rows.last_step).sum(1), task, len(rows.damping))
    damping = xp.clip(
        rows.damping * xp.where(agreement < 0, 0.7, 1.05), _LEAST_DAMPING, _FIRST_DAMPING
    )
    precision = rows.precision + damping[task, None] * precision_step
    shift = rows.shift + damping[task, None] * shift_step

    # Each site is scaled so that, times its cavity, it has the mass that the true factor has.
    widening = 1 + precision * v
    site_mass = ((2 * m + shift * v) * shift - precision * m * m) / widening - xp.log(widening)
    constant = (real * (log_normaliser - site_mass / 2)).sum()
    change = xp.maximum(xp.abs(step), xp.abs(precision_step) * variance).max()
    updated = RowSites(precision, shift, step, damping)
    return Sweep(updated, sum_rows(blocks, updated), constant, change)
