"""Joint draws for new rows, and new targets that are simulated from a fit."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from taskgrove._core import Float, InputError, collected_warnings, quoted
from taskgrove._estimates import whole_contrasts
from taskgrove._fit.lazy_predictions import stays_on_dask
from taskgrove._fit.new_rows import Given, NewRows
from taskgrove._fit.predicting import checked_kind, is_for_every_outcome
from taskgrove._questions import Inquiry, inverse_of
from taskgrove._state import Record
from taskgrove.datasets._columns import parsed_numbers
from taskgrove.datasets._dask import needs_memory
from taskgrove.datasets._encoding import Target
from taskgrove.inference._base import Draws, check_memory
from taskgrove.inference._predict import (
    DrawnRows,
    new_effects,
    replicate,
)
from taskgrove.models._zoo import is_built_in

if TYPE_CHECKING:
    from xarray import DataArray

_DRAWS = 1000
_COPIES = 6  # of draws by rows, that are held at once


def _read(record: Record, X: Any, task: Any, given: Given, *, quiet: bool = False) -> NewRows:
    """Read rows in memory. For several targets, that is the same rows for each in turn."""
    if stays_on_dask(X):
        raise needs_memory("A draw for each row")
    if not is_for_every_outcome(record, X, task):
        return NewRows.of(record, X, task, given, quiet=quiet)
    first, *others = record.schema.target.outcomes
    found = NewRows.of(record, X, first, given, quiet=quiet)
    design = found.design
    with collected_warnings():  # they have just been given
        for name in others:
            design = design.joined(NewRows.of(record, X, name, given).design)
    return found._replace(design=design)


def _labels(record: Record, rows: NewRows) -> np.ndarray:
    """Number the labels, which repeat for each of any several targets."""
    labels = rows.labels(record.schema)
    return np.tile(labels, (len(rows.design) // max(len(labels), 1) or 1, 1))


def _posterior_draws(record: Record, count: int | None, rng: np.random.Generator) -> Draws:
    posterior = record.posterior
    if posterior.chains is None:
        size = posterior.weights.means[0].size + record.layout.term_count
        check_memory(32.0 * (count or _DRAWS) * size, "Ask for fewer draws.")
        return posterior.draw(record.without_rows(), rng, count or _DRAWS)
    draws = posterior.draw(record.without_rows(), rng)
    made = len(draws["weights"])
    if count is not None and count > made:
        raise InputError(f"MCMC made {made:,} draws, so draws={count:,} is too many.")
    kept = np.linspace(0, made - 1, count or made).round().astype(int)
    return {name: values[kept] for name, values in draws.items()}


def _own_model_error(purpose: str) -> InputError:
    return InputError(
        f"Nothing says how a model of your own makes a new task, so it cannot {purpose}. For its "
        "own tasks, use draws with kind='y'."
    )


def _labelled(record: Record, values: np.ndarray, rows: NewRows, X: Any, kind: str) -> "DataArray":
    """Label the draws. A frame's columns become coordinates, to group by and to weight with."""
    from xarray import DataArray  # slow

    count = len(rows.frame) if hasattr(rows.frame, "__len__") else rows.frame.shape[0]
    outcomes = record.schema.target.outcomes
    coords: dict[str, Any] = {"draw": np.arange(len(values)), "row": np.arange(count)}
    if values.shape[1] > count:
        values = values.reshape(len(values), len(outcomes), count).swapaxes(1, 2)
        coords["target"] = list(outcomes)
    elif values.ndim > 2:
        coords["class"] = list(record.schema.target.categories or ())
    dims = list(coords)
    if isinstance(rows.frame, pd.DataFrame):
        own = len(X.columns) if hasattr(X, "columns") else None  # without those that were filled
        frame = rows.frame.iloc[:, :own]
        if not isinstance(frame.index, pd.MultiIndex):
            coords["row"] = frame.index.to_numpy()
        coords |= {str(k): ("row", v.to_numpy()) for k, v in frame.items() if k not in dims}
    return DataArray(values, coords, dims, kind)


def joint_draws(
    record: Record, X: Any, task: Any, given: Given, kind: Any, count: int | None, seed: int
) -> "DataArray":
    """Draw each row's mean, or a new y, from the joint posterior."""
    is_mean = checked_kind(kind) == "mean"
    record = record.whole
    rows = _read(record, X, task, given)
    design = rows.with_own_series(record.schema)
    wanted = count or (len(record.posterior.weights.means) if record.posterior.chains else _DRAWS)
    check_memory(
        8.0 * _COPIES * wanted * len(design) * (1 + len(design.parts)),
        "Ask for fewer draws, or merge like rows.",
    )
    rng = np.random.default_rng([seed, 11])
    draws = _posterior_draws(record, count, rng)
    if not is_mean and not is_built_in(record.model):
        if (design.task < 0).any():
            raise _own_model_error("draw a y for one")
        values = replicate(record.model, draws, design, rng)
        return _labelled(record, record.user_targets(values, design), rows, X, kind)

    labels = _labels(record, rows)
    drawn = DrawnRows.of(
        record.population,
        record.posterior,
        draws,
        design,
        labels,
        rows.is_absent,
        rng,
        averages=is_mean,
    )
    if is_mean:
        values = drawn.means(record.posterior)
    else:
        values = drawn.targets(record.model, record.posterior, rng)
    return _labelled(record, record.user_targets(values, design), rows, X, kind)


def _average_weights(record: Record, effects: Any) -> Float[np.ndarray, " D"]:
    """Return the average task's weights, with these effects set and the others as they are."""
    population = record.whole.population
    weights = population.coefficients[: len(population.between)]
    if effects is None:
        return weights
    if not isinstance(effects, Mapping) or record.schema.target.outcomes:
        raise InputError("effects takes a dict, such as {'arm=new': 0.5}, for a fit of one target.")
    contrasts = whole_contrasts(record)
    now = contrasts.values(weights)
    changes = np.zeros(len(now))
    for term, value in effects.items():
        place = contrasts.place(term)
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"The effect of {quoted(term)} must be a number, not {value!r}.")
        changes[place] = value - now[place]
    lengths = np.linalg.norm(contrasts.loadings, axis=1)  # which differ as the columns' units do
    return weights + np.linalg.pinv(contrasts.loadings / lengths[:, None]) @ (changes / lengths)


def _at_the_estimates(
    record: Record, weights: Float[np.ndarray, "K D"], noises: np.ndarray
) -> Draws:
    """Return one "draw" of these tasks, with the curves and the likelihood as they were fitted."""
    values = record.posterior.hyperparameters | {"weights": weights, "task_noise": noises}
    if record.layout.has_terms:
        curves = record.population.coefficients[weights.shape[1] :]
        values["terms"] = np.pad(curves, (0, record.layout.term_count - len(curves)))
    return {name: np.asarray(value)[None] for name, value in values.items()}


def _as_written(y: np.ndarray, target: Target) -> Any:
    """Spell classes and ratings as the table did, so that the same formula reads them again."""
    labels = target.labels
    if labels is None:
        return y.astype(np.int64) if target.family.is_discrete else y
    codes = y.astype(int) - target.first_rank
    if set(labels) == {"False", "True"}:
        return np.array([text == "True" for text in labels])[codes]
    if np.isfinite(parsed_numbers(pd.Series(labels))).all():
        return pd.to_numeric(pd.Series(labels)).to_numpy()[codes]
    return pd.Categorical.from_codes(codes, labels, ordered=target.ratings is not None)


def simulated(inquiry: Inquiry, X: Any, task: Any, given: Given, effects: Any, seed: int) -> Any:
    """Draw a new target at the fit's estimates, with every task and every level drawn anew."""
    record = inquiry.record.whole
    target = record.schema.target
    if not is_built_in(record.model):
        raise _own_model_error("simulate")
    inverse = inverse_of(inquiry)
    rows = _read(record, X, task, given, quiet=True)
    rng = np.random.default_rng([seed, 12])
    labels = _labels(record, rows)
    weights, noises = _average_weights(inquiry.record, effects), record.posterior.mean_noise[:-1]
    design = rows.with_own_series(record.schema, are_all_new=True)
    if target.outcomes:  # which are no sample of targets
        labels[:, 0] = -1
        draws = _at_the_estimates(record, record.mean_weights, noises)
    else:
        count = labels[:, 0].max(initial=0) + 1
        of_new = rng.choice(noises[np.array(record.row_counts) > 0], count)
        draws = _at_the_estimates(record, np.broadcast_to(weights, (count, len(weights))), of_new)
        design = replace(design, task=labels[:, 0])
    added = new_effects(record.population, design, labels, np.ones((1, labels.shape[1])), rng)
    y = record.user_targets(replicate(record.model, draws, design, rng, added)[0], design)

    index = rows.frame.index if isinstance(rows.frame, pd.DataFrame) else None
    if is_for_every_outcome(record, X, task):
        each = zip(target.outcomes, np.split(y, len(target.outcomes)), strict=True)
        return pd.DataFrame({name: _as_written(part, target) for name, part in each}, index)
    if inverse is not None and inverse.column is not None:
        return pd.Series(inverse.of_values(y), index, name=inverse.column)
    if target.is_share and design.trials is not None:
        return pd.Series(y / np.maximum(design.trials, 1), index, name=target.name)
    return pd.Series(_as_written(y, target), index, name=target.name)
