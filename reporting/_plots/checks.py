"""Plots that check a fit: against the rows, against its priors, and against itself."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter1d

from taskgrove._core import Float, quoted
from taskgrove.datasets._encoding import Target
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import BAD, BAND, FAINT, GOOD, INK, name_rows, thinned
from taskgrove.reporting._plots.text import inches_of, short

_SIZE = (4.8, 3.6)
_MOST_DOTS = 20_000
_BINS = 120
_NAME = 1.6  # inches, for a name inside a caption


def _bins(values: np.ndarray, least: int) -> list[np.ndarray]:
    """Up to ten sets of rows, of similar values."""
    return np.array_split(np.argsort(values), int(np.clip(len(values) // least, 1, 10)))


def _dots(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    kept = thinned(len(x), _MOST_DOTS)
    alpha = float(np.clip(400 / len(x), 0.12, 0.6))
    ax.scatter(x[kept], y[kept], 7, INK, alpha=alpha, linewidths=0, rasterized=len(x) > 300)


def reliability(y: np.ndarray, prediction: np.ndarray, rows: str) -> Picture:
    groups = _bins(prediction, 30)
    said, seen, count = np.transpose([(prediction[g].mean(), y[g].mean(), len(g)) for g in groups])

    def draw(ax: Axes) -> None:
        top = min(1.1 * max(said.max(), seen.max()) + 0.02, 1)
        ax.plot([0, top], [0, top], color=FAINT, linewidth=1)
        chance = 2 * np.sqrt(said * (1 - said) / count)
        ax.vlines(said, np.maximum(said - chance, 0), np.minimum(said + chance, 1), BAND, lw=6)
        ax.plot(said, seen, "o-", color=INK, ms=4, linewidth=1)
        ax.set_xlabel("Predicted probability. The bars are the reach of chance.")
        ax.set_ylabel("Share that was positive")

    return Picture(f"Calibration on {rows}", _SIZE, draw)


def coverage(quantile: np.ndarray, rows: str) -> Picture:
    levels = np.linspace(0, 1, 101)
    held = np.searchsorted(np.sort(np.abs(2 * quantile - 1)), levels) / len(quantile)

    def draw(ax: Axes) -> None:
        chance = 2 * np.sqrt(levels * (1 - levels) / len(quantile))
        ax.fill_between(levels, levels - chance, levels + chance, color=BAND, linewidth=0)
        ax.plot(levels, levels, color=FAINT, linewidth=1)
        ax.plot(levels, held, color=INK)
        ax.set_xlabel("An interval's probability. The band is the reach of chance.")
        ax.set_ylabel("Share of the rows inside")

    return Picture(f"Calibration on {rows}", _SIZE, draw)


def residuals(y: np.ndarray, prediction: np.ndarray, target: Target, rows: str) -> Picture:
    errors = y - prediction
    groups = _bins(prediction, 20)
    trend = np.transpose([(prediction[g].mean(), errors[g].mean()) for g in groups])
    sds = np.array([errors[g].std() / np.sqrt(len(g)) for g in groups])

    def draw(ax: Axes) -> None:
        ax.axhline(0, color=FAINT, linewidth=1)
        if not target.is_binary:
            _dots(ax, prediction, errors)
        ax.errorbar(trend[0], trend[1], yerr=2 * sds, fmt="o-", color=BAD, ms=3, linewidth=1.2)
        ax.set_xlabel(f"Predicted {short(target.name, _NAME)}. Red is the local mean ± 2 se.")
        ax.set_ylabel("Observed less predicted")

    return Picture(f"Residuals on {rows}", _SIZE, draw)


def _densities(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """A smoothed histogram of each row."""
    edges = np.linspace(low, high, _BINS + 1)
    counts = np.stack([np.histogram(row, edges)[0] for row in values]) / values.shape[1]
    return (edges[1:] + edges[:-1]) / 2, gaussian_filter1d(counts, 2, axis=1) / (edges[1] - low)


def prior_predictive(y: np.ndarray, draws: Float[np.ndarray, "S N"], target: Target) -> Picture:
    """For a binary target, the draws are probabilities."""
    low, high = (0, 1) if target.is_binary else y.mean() + 8 * (y.std() or 1) * np.array([-1, 1])
    if not (target.is_binary or target.is_continuous):  # counts and ratings have an end
        low = max(low, target.first_rank - 0.5)
        high = low + len(target.ratings) if target.ratings else high
    x, curves = _densities(draws, low, high)

    def draw(ax: Axes) -> None:
        lines = [np.column_stack([x, curve]) for curve in curves]
        ax.add_collection(LineCollection(lines, color=GOOD, alpha=0.3, linewidth=0.8))
        if target.positive is None:
            seen = _densities(y[None], low, high)[1][0]
            ax.plot(x, seen, color=INK, linewidth=2)
            top = 1.6 * seen.max()
            key = f"{short(target.name)}. Black is the real table."
        else:
            ax.axvline(y.mean(), color=INK, linewidth=2)
            top = 7
            key = (
                f"Probability of {quoted(short(target.positive, _NAME))}. Black is its real share."
            )
        ax.set(xlim=(low, high), ylim=(0, top), yticks=[])
        ax.spines["left"].set_visible(False)
        ax.set_xlabel(f"{key}\nEach green line is a table drawn from the priors.")

    return Picture("Prior predictive", _SIZE, draw)


def trace(values: Float[np.ndarray, "chains steps"], what: str, step: str) -> Picture:
    def draw(ax: Axes) -> None:
        if len(values) == 1:
            ax.plot(values[0], "o-" if values.size < 40 else "-", color=INK, ms=4, linewidth=1.2)
        else:
            ax.plot(values.T, linewidth=0.5, alpha=0.7)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        ax.ticklabel_format(axis="y", useOffset=False)
        ax.set(xlabel=step, ylabel=what)

    return Picture("Convergence", (4.8, 3.0), draw)


def shifts(moved: dict[str, np.ndarray]) -> Picture:
    """By the label of the priors, each weight's shift."""
    names = [short(name, 4.5) for name in moved]

    def draw(ax: Axes) -> None:
        ax.axvspan(-1, 1, color=BAND, linewidth=0)
        x = np.concatenate([each.ravel() for each in moved.values()])
        rows = np.repeat(np.arange(len(moved)), len(x) // len(moved))
        _dots(ax, x, rows + np.random.default_rng(0).uniform(-0.28, 0.28, len(x)))
        reach = 1.1 * max(np.abs(x).max(), 1.1)
        name_rows(ax, names)
        ax.set_xlim(-reach, reach)
        ax.set_xlabel("Each weight's shift, in posterior sds. The band is one sd.")

    size = 4.6 + max(map(inches_of, names)), 1.2 + 0.45 * len(moved)
    return Picture("Sensitivity to the priors", size, draw, named_rows=True)
