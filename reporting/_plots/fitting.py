"""Plots of whether a likelihood suits the rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from taskgrove._core import Float
from taskgrove.reporting._plots.picture import Picture
from taskgrove.reporting._plots.style import BAD, BAND, FAINT, INK, thinned
from taskgrove.reporting._plots.text import short

_SIZE = (6.4, 3.6)
_MOST_BARS = 24
_MOST_DOTS = 2000
_BAND_ROWS = 60
_LEVELS = 0.1, 0.5, 0.9


def _starts(y: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Each bar's least count. Bars widen as counts grow, and the last holds all above."""
    low = min(y.min(), np.quantile(draws, 0.005, method="lower"))
    high = max(np.quantile(x, 0.995, method="higher") for x in (y, draws))
    if high - low < _MOST_BARS:
        return np.arange(low, high + 1)
    return np.unique(np.floor(np.geomspace(low + 3, high + 3, _MOST_BARS) - 3 + 1e-6))


def _short_count(count: float) -> str:
    return f"{count:,.0f}" if count < 1e6 else f"{count:.3g}"


def rootogram(
    y: np.ndarray, draws: Float[np.ndarray, "S N"], name: str, ratings: Sequence[str] | None
) -> Picture:
    """Ratings are numbered from 0."""
    starts = _starts(y, draws) if ratings is None else np.arange(len(ratings))
    edges = np.concatenate([[-np.inf], starts[1:], [np.inf]])
    seen = np.histogram(y, edges)[0]
    expected = np.array([np.histogram(each, edges)[0] for each in draws])
    labels = (
        [short(x, 0.9) for x in ratings] if ratings else [_short_count(x) for x in starts.tolist()]
    )
    is_binned = ratings is None and bool(np.diff(starts).max(initial=1) > 1)
    if ratings is None and max(y.max(), draws.max()) > starts[-1]:
        labels[-1] += "+"

    def draw(ax: Axes) -> None:
        places = np.arange(len(starts))
        ax.bar(places, seen, color=BAND, edgecolor=FAINT, linewidth=0.6)
        low, high = np.quantile(expected, [0.05, 0.95], 0)
        ax.vlines(places, low, high, BAD, linewidth=1.3)
        ax.plot(places, expected.mean(0), "o", color=BAD, ms=3.5)
        ax.set_yscale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
        ax.set_ylim(bottom=0)
        ax.set_xticks(places, labels, rotation=90 * (sum(map(len, labels)) > 32))
        what = short(name) + ", from each bar's least" * is_binned
        ax.set_xlabel(
            f"{what}\nBars are the table. Red is what the fit expects, with its 90% range."
        )
        ax.set_ylabel("Rows, on a square-root scale")

    return Picture("Rootogram", _SIZE, draw)


def tails(residuals: np.ndarray, expected: np.ndarray) -> Picture:
    """Both are sorted, and in units of the noise."""
    kept = np.unique(np.r_[:20, thinned(len(residuals), _MOST_DOTS), -20:0] % len(residuals))

    def draw(ax: Axes) -> None:
        ax.plot(expected[[0, -1]], expected[[0, -1]], color=FAINT, linewidth=1)
        ax.scatter(expected[kept], residuals[kept], 9, INK, alpha=0.6, linewidths=0)
        ax.set_xlabel("What the likelihood expects, in units of the noise")
        ax.set_ylabel("The residuals, in order")

    return Picture("The residuals' tails", (4.8, 3.6), draw)


def quantile_residuals(predictions: np.ndarray, z: np.ndarray) -> Picture:
    """Draw standard normal residuals, with three of their quantiles in bands of the predictions."""
    z = z[np.argsort(predictions, kind="stable")]
    ranks = (np.arange(len(z)) + 0.5) / len(z)
    bands = np.array_split(np.arange(len(z)), int(np.clip(len(z) // _BAND_ROWS, 1, 10)))
    middles = [ranks[band].mean() for band in bands]
    kept = np.union1d(thinned(len(z), _MOST_DOTS), np.argsort(-np.abs(z))[:20])

    def draw(ax: Axes) -> None:
        ax.scatter(ranks[kept], z[kept], 6, INK, alpha=0.3, linewidths=0, rasterized=len(z) > 300)
        for level in _LEVELS:
            ax.axhline(ndtri(level), color=FAINT, linewidth=1)
            seen = [np.quantile(z[band], level) for band in bands]
            ax.plot(middles, seen, "o-", color=BAD, ms=3, linewidth=1.2)
        ax.set_xlabel("The prediction's rank. Red is the 10%, 50% and 90% points.")
        ax.set_ylabel("The residual's normal score")

    return Picture("Quantile residuals", (4.8, 3.6), draw)
