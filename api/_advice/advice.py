"""When the target asks for another likelihood than the one that it was given."""

import numpy as np
from scipy.special import chdtrc, ndtr

from taskgrove._advice.fit_warnings import Census
from taskgrove._core import listing, quoted
from taskgrove._state import Record
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._families import CONTINUOUS, COUNTS, SUCCESSES, not_counts

_LEAST_ROWS = 30
_MOST_RATINGS = 11  # as on a scale from 0 to 10
_IMPOSSIBLE = 0.01  # the share of a Gaussian's draws below zero, past which that matters
_HEAVY = 6.0  # a kurtosis, of which a Gaussian's is 3
_OVERDISPERSED = 1.5  # Pearson's chi-square over its degrees of freedom
_CHANCE = 1e-4
_FEW = 5  # the least of whole numbers, below which they are taken for counts
_SKEWED = 0.6
_LIGHT = 0.1  # a mean weight


def _try(likelihood: str, more: str = "") -> str:
    return f"Try likelihood={likelihood!r} (on the command line, --likelihood {likelihood}){more}."


def likelihood_for_values(y: np.ndarray) -> str | None:
    """Name the likelihood for a target that is bounded below by 0, from its values alone."""
    if y.min() < 0:
        return None
    if y.min() < _FEW and not not_counts(y).any():
        return "negative-binomial"
    if y.min() == 0:
        return "tweedie"
    return "beta" if y.max() < 1 else "gamma"


def _on_amounts(name: str, y: np.ndarray, mean: np.ndarray, noise: np.ndarray) -> str | None:
    """Say if a target is skewed, and so near to zero that a Gaussian goes below it."""
    likelihood = likelihood_for_values(y)
    if likelihood is None:
        return None
    residuals = (y - mean) / noise
    squares = residuals * residuals
    skew = squares @ residuals / len(y) / max(squares.mean(), 1e-300) ** 1.5
    if skew < _SKEWED + 5 / np.sqrt(len(y)):
        return None
    below_zero = ndtr(-mean / noise).mean()
    if below_zero < _IMPOSSIBLE:
        return None
    return (
        f"The target {name} is skewed and never negative, but was fitted as Gaussian, which puts "
        f"{below_zero:.0%} of its predictions below zero. {_try(likelihood)}"
    )


def _on_values(name: str, y: np.ndarray, mean: np.ndarray, noise: np.ndarray) -> str | None:
    """Say what the target looks like, given the Gaussian fit's `mean` and `noise` by row."""
    low, high = y.min(), y.max()
    is_whole = bool(np.all(np.abs(y - y.round()) < 1e-9 * max(abs(low), abs(high), 1)))
    if not (is_whole or -1e-9 < low < high < 1 + 1e-9):
        return None
    below_zero = ndtr(-mean / noise).mean()
    if is_whole and 2 <= round(high - low) < _MOST_RATINGS:
        counts = np.bincount((y - low).round().astype(int))
        # Counts thin out at the top, and ratings stop.
        if round(low) != 0 or counts[-1] > counts.max() / 10:
            return (
                f"The target {name} looks like a rating, from {low:z.0f} to {high:z.0f}, but was "
                f"fitted as Gaussian. {_try('ordinal')}"
            )
    if is_whole and low > -0.5 and high > 1.5 and below_zero > _IMPOSSIBLE:
        return (
            f"The target {name} looks like counts, but was fitted as Gaussian, which puts "
            f"{below_zero:.0%} of its predictions below zero. "
            + _try("poisson", ", or 'negative-binomial'")
        )
    outside = below_zero + ndtr((mean - 1) / noise).mean()
    if not is_whole and high - low > 0.25 and outside > 1e-3:
        return (
            f"The target {name} looks like a proportion, but was fitted as Gaussian, whose "
            "intervals can leave 0 to 1. Name the column of what it is out of, with trials= (on "
            "the command line, --trials)."
            + " Without one, use likelihood='beta'."
            * bool(low > 0 and high < 1)
        )
    return None


def gaussian_advice(record: Record, design: Design) -> list[str]:
    """Suggest another likelihood. One who named the Gaussian is told only of heavy tails."""
    target = record.schema.target
    is_plain = target.kind == CONTINUOUS and design.se is None and not target.is_censored
    if not is_plain or target.parts or len(design) < _LEAST_ROWS:
        return []
    noise = record.posterior.mean_noise[design.task]
    f = record.posterior.predictor(design).mean
    if not (target.is_chosen or target.outcomes or design.times is not None):
        y, mean = record.user_targets(np.stack([design.y, f]), design)
        seen = quoted(target.name), y, mean, record.scaling.target_unit * noise
        found = _on_values(*seen) or _on_amounts(*seen)
        if found is not None:
            return [found]
    each = np.square((design.y - f) / noise)
    shares = design.row_weights / design.row_weights.sum()
    squares = shares @ each
    kurtosis = shares @ (each * each) / max(squares**2, 1e-300)
    if kurtosis < _HEAVY + 30 / np.sqrt(len(design)) or squares < 0.1:
        return []
    remedy = "" if design.times is not None else f" {_try('student-t')}"  # ar() goes with no other
    return [
        f"The residuals have heavy tails (a kurtosis of {kurtosis:.0f}, where a Gaussian's is 3), "
        f"so a few rows sway the fit and widen every interval.{remedy}"
    ]


def dispersion_warnings(record: Record, census: Census, information: np.ndarray) -> list[str]:
    """Warn of overdispersion, by Pearson's χ². `information` is each task's, on its weights."""
    target = record.schema.target
    if target.kind not in (COUNTS, SUCCESSES) or record.likelihood.field is not None:
        return []
    used = np.vdot(information, record.posterior.weights.total_covariance())
    # Beside curves or groupings, a weight may be unsure though its rows' f is not.
    freedom = census.rows.sum() - (used if record.posterior.terms is None else 0)
    statistic = census.residual_sums(record.mean_weights)[1].sum()
    if freedom < 1 or statistic < _OVERDISPERSED * freedom or chdtrc(freedom, statistic) > _CHANCE:
        return []
    # Where events are rare, each one's squared residual is huge, and chi-square's tail too thin.
    rarity = census.rows.sum() ** 2 / max(census.squares.sum(), 1)
    if ndtr((freedom - statistic) / np.sqrt(2 * freedom + rarity)) > _CHANCE:
        return []
    remedy = _try("beta-binomial" if target.kind == SUCCESSES else "negative-binomial")
    of_tasks = ", and the tasks seem to differ more than they do" if record.schema.has_tasks else ""
    return [
        f"The target {quoted(target.name)} is overdispersed: it varies {statistic / freedom:.1f} "
        f"times as much as the likelihood {target.likelihood!r} allows, so the intervals are too "
        f"narrow{of_tasks}. {remedy}"
    ]


def censoring_advice(record: Record, design: Design) -> list[str]:
    """Name the tasks whose rows are all censored on one side, and so bound them only on that."""
    if design.censored is None or not record.schema.has_tasks:
        return []
    rows = design.weighted_totals()
    is_open = (rows > 0) & (np.abs(design.weighted_totals(design.censored)) == rows)
    names = listing(record.schema.tasks[k] for k in np.flatnonzero(is_open))
    text = f"Tasks whose rows are all censored, so that their weights lean on the prior: {names}."
    return [text] if is_open.any() else []


def weight_warnings(record: Record, census: Census) -> list[str]:
    rows = sum(record.row_counts)
    total = census.rows.sum()
    if total >= _LIGHT * rows:
        return []
    return [
        f"The weights in {quoted(record.schema.target.extras.sample_weight)} add up to "
        f"{total:.3g}, so these {rows:,} rows count as only so many, and the priors rule. If they "
        "are relative weights, set relative_weights=True."
    ]
