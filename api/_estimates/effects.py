"""What each feature does: overall, and in each task. All is in the table's units."""

from collections.abc import Iterable
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from taskgrove._core import Bool, Float, InputError, Int, listing, quoted, suggestion, warn
from taskgrove._state import Record
from taskgrove.datasets._columns import label, positions
from taskgrove.datasets._encoding import Span
from taskgrove.datasets._terms import INTERCEPT, SLOPES, with_intercept
from taskgrove.inference._base import Estimate, variances

PROBABILITY = 0.9  # of the tables' intervals
UPPER = (1 + PROBABILITY) / 2
_AS_GOOD_AS_NORMAL = 1e7  # degrees of freedom
_FAR_FROM_ZERO = 3.0  # sds of a feature
_SAME_ORDER = 0.9  # a correlation between two sets of levels


def checked_probability(prob: Any) -> float:
    """Check a user's `prob`."""
    if not isinstance(prob, Real) or not 0 < float(prob) < 1:
        raise InputError(f"prob must lie between 0 and 1, such as 0.9, not {prob!r}.")
    return float(prob)


def shown_freedom(df: np.ndarray) -> np.ndarray:
    """Show degrees of freedom as infinite where no variance is in any doubt."""
    return np.where(df > _AS_GOOD_AS_NORMAL, np.inf, df)


class Contrasts(NamedTuple):
    """The terms that a person reads, as linear functions of the standardised weights."""

    names: tuple[str, ...]
    loadings: Float[np.ndarray, "T D"]
    offsets: Float[np.ndarray, " T"]
    varies: Bool[np.ndarray, " T"]  # by task
    steps: Float[np.ndarray, " T"]  # a typical change in each feature, which puts them on one scale
    on_intercept: Float[np.ndarray, " T"]  # 1 for the terms that include it, and otherwise 0

    @classmethod
    def of(cls, record: Record, span: Span | None = None) -> "Contrasts":
        """Give the terms of a span, which by default are the fixed effects."""
        schema = record.schema
        names, contrasts = schema.contrasts(span)
        offsets = record.scaling.target_centre * contrasts[:, INTERCEPT]
        varies = (
            np.abs(contrasts[:, [place for bar in schema.bar_places() for place in bar]]).sum(1) > 0
        )
        steps = np.abs(contrasts) @ with_intercept(record.scaling.unit)
        loadings = contrasts @ record.scaling.user_loadings()
        return cls(names, loadings, offsets, varies, steps, contrasts[:, INTERCEPT])

    @classmethod
    def by_task(cls, record: Record) -> "Contrasts":
        """Give the terms that each task has: also those that vary and have no fixed effect."""
        return cls.of(record, record.schema.coding.whole)

    @property
    def are_slopes(self) -> Bool[np.ndarray, " T"]:
        """Which terms are changes in the predictor. The intercept, or a cell's mean, is a level."""
        return self.on_intercept == 0

    def place(self, term: object) -> int:
        if str(term) not in self.names:
            raise InputError(
                f"There is no term {quoted(term)}. {suggestion(str(term), self.names)}"
            )
        return self.names.index(str(term))

    def values(self, weights: Float[np.ndarray, "... D"]) -> Float[np.ndarray, "... T"]:
        return weights @ self.loadings.T + self.offsets

    def sds(self, covariance: Float[np.ndarray, "... D D"]) -> Float[np.ndarray, "... T"]:
        return np.sqrt(np.maximum(variances(self.loadings, covariance), 0))


def overall_effects(record: Record, contrasts: Contrasts | None = None) -> Estimate:
    """Estimate each of the `Contrasts` in the population's average task."""
    contrasts = contrasts or Contrasts.of(record)
    found = record.population.estimate(contrasts.loadings)
    return found._replace(mean=found.mean + contrasts.offsets)


@cache
def _index(*names: str) -> pd.Index:
    return pd.Index(names)


def effect_table(record: Record, prob: float = PROBABILITY) -> pd.DataFrame:
    """Tabulate the overall effects, with the two-sided p of each one's t."""
    contrasts = Contrasts.of(record)
    found = overall_effects(record, contrasts)
    mean = found.mean
    lower, upper = found.interval(prob)
    between = contrasts.sds(record.population.between) * contrasts.varies
    columns = {"mean": mean, "sd": found.sd, "lower": lower, "upper": upper, "between": between}
    ratio = record.likelihood.link.ratio_name
    if ratio is not None:
        name = ratio.replace(" ", "_")
        with np.errstate(over="ignore"):
            columns[name] = np.exp(mean)
            columns |= {f"{name}_{end}": np.exp(columns[end]) for end in ("lower", "upper")}
    with np.errstate(all="ignore"):
        columns |= {"df": shown_freedom(found.df), "p": 2 * stdtr(found.df, -abs(mean / found.sd))}
    # From one array, and with an index of columns that is made once, this takes a quarter as long.
    values = np.array([*columns.values()]).T
    return pd.DataFrame(values, pd.Index(contrasts.names, name="term"), _index(*columns).copy())


def terms_by_task(record: Record) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tabulate the means, and then the sds, of tasks by terms."""
    contrasts = Contrasts.by_task(record)
    axes = pd.Index(record.schema.tasks, name="task"), list(contrasts.names)
    centres, units = record.scaling.outcome_scales(record.schema.tasks)
    means = contrasts.values(record.mean_weights) * units[:, None]
    means += np.outer(centres, contrasts.on_intercept)
    sds = contrasts.sds(record.posterior.task_covariances()) * units[:, None]
    return pd.DataFrame(means, *axes), pd.DataFrame(sds, *axes)


def _term_draws(
    record: Record, term: object
) -> tuple[int, Float[np.ndarray, " K"], Float[np.ndarray, "S K"]]:
    """Return a term's place, each task's mean and joint draws, in sds of any several targets."""
    contrasts = Contrasts.by_task(record)
    place = contrasts.place(term)
    if not contrasts.varies[place]:
        raise InputError(
            f"{quoted(term)} is shared, so it is the same in every task. See fit.effects."
        )
    means = contrasts.values(record.mean_weights)[:, place]
    return (
        place,
        means,
        record.draws["weights"] @ contrasts.loadings[place] + contrasts.offsets[place],
    )


def _ranks(values: Float[np.ndarray, "S K"]) -> Int[np.ndarray, "S K"]:
    """Rank each line from its greatest value. Ties share the best of their ranks."""
    order = np.argsort(-values, 1)
    is_new = np.diff(np.take_along_axis(values, order, 1), prepend=np.inf) != 0
    ranks = np.empty(values.shape, int)
    in_order = np.maximum.accumulate(is_new * np.arange(1, values.shape[1] + 1), 1)
    np.put_along_axis(ranks, order, in_order, 1)
    return ranks


def ranked_tasks(
    record: Record,
    means: Float[np.ndarray, " K"],
    sds: Float[np.ndarray, " K"],
    comparable: Float[np.ndarray, " K"],
    draws: Float[np.ndarray, "S K"],
    prob: float,
) -> pd.DataFrame:
    """Tabulate something in each task. Its ranks are those of the `comparable` means and draws."""
    tail = (1 - prob) / 2
    half = -ndtri(tail) * sds
    ends = np.quantile(_ranks(draws), [tail, 1 - tail], 0, method="inverted_cdf").astype(int)
    gaps = draws - draws.mean(1, keepdims=True)
    gaps[np.abs(gaps) <= 1e-12 * np.abs(draws)] = 0
    columns = {
        "mean": means,
        "sd": sds,
        "lower": means - half,
        "upper": means + half,
        "rank": _ranks(comparable[None])[0],
        "rank_lower": ends[0],
        "rank_upper": ends[1],
        "above": (gaps > 0).mean(0),
    }
    return pd.DataFrame(columns, pd.Index(record.schema.tasks, name="task"))


def _warn_of_ranks_at_zero(record: Record, intercepts: Float[np.ndarray, " K"]) -> None:
    """Say so if zero is far from the rows, and the tasks stand in another order among the rows."""
    scaling = record.scaling
    levels = record.mean_weights @ scaling.mixed(scaling.standard_columns(scaling.centre[None]))[0]
    is_far = np.abs(scaling.centre) > _FAR_FROM_ZERO * scaling.unit
    is_far &= np.isin(record.schema.weight_names[SLOPES], record.schema.varying_names)
    if is_far.any() and np.ptp(levels) and np.corrcoef(intercepts, levels)[0, 1] < _SAME_ORDER:
        names = listing(np.array(record.schema.weight_names[SLOPES], object)[is_far])
        warn(
            f"These are the tasks' levels where every number is zero, which for {names} is far "
            "from the rows. To rank them at the average row, pass at='average'."
        )


def task_effect_table(record: Record, term: object, prob: float = PROBABILITY) -> pd.DataFrame:
    """Tabulate one term in each task, with its rank."""
    place, comparable, draws = _term_draws(record, term)
    if term == "intercept":
        _warn_of_ranks_at_zero(record, comparable)
    means, sds = (each.iloc[:, place].to_numpy() for each in terms_by_task(record))
    return ranked_tasks(record, means, sds, comparable, draws, prob)


def _shares(record: Record, tasks: Any) -> Float[np.ndarray, " K"]:
    """Return each task's share in the mean of these tasks, which may be one or several."""
    several = isinstance(tasks, Iterable) and not isinstance(tasks, str | bytes)
    labels = list(map(label, tasks if several else [tasks]))
    known = record.schema.tasks
    places = positions(labels, known)
    if not labels:
        raise InputError("Each side of a contrast needs a task or more.")
    for name in np.array(labels, object)[places < 0]:
        raise InputError(f"There is no task {quoted(name)}. {suggestion(name, known)}")
    chosen = np.isin(np.arange(len(known)), places)
    return chosen / chosen.sum()


def contrast_of(
    record: Record, term: object, first: Any, second: Any, prob: float = PROBABILITY
) -> pd.Series:
    shares = _shares(record, first) - _shares(record, second)
    _, means, draws = _term_draws(record, term)
    mean = float(means @ shares)
    differences = draws @ shares
    differences += mean - differences.mean()
    lower, upper = np.quantile(differences, [(1 - prob) / 2, (1 + prob) / 2])
    found = {"mean": mean, "sd": differences.std(), "lower": lower, "upper": upper}
    return pd.Series(found | {"above": np.mean(differences > 0)}, name=str(term))
