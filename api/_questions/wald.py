"""Wald's F for each term of a model, with Satterthwaite's degrees of freedom.

The hypotheses are those of Type II, as lmerTest makes them. A term's columns lose their projection
on every term that does not contain it. If Q is an orthonormal basis of what is left, the hypothesis
is Q'X w = 0. So the terms that do contain it count at their average over the rows, and neither a
column's zero nor its reference level matters.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, null_space
from scipy.special import fdtrc

from taskgrove._core import Float, listing, warn
from taskgrove._estimates import of_the_mean, shown_freedom
from taskgrove._questions.inputs import predictor_steps
from taskgrove._questions.inquiry import NEGLIGIBLE, Inquiry
from taskgrove._state import Record
from taskgrove.datasets._encoding import Step
from taskgrove.datasets._terms import INTERCEPT, Pair, Smooth, TaskCurve, with_intercept

_UNSEEN = 1e-5  # the share of a coefficient that may lie where the rows say nothing
_SPARE = 0.05  # of an effective degree of freedom, which is not rounded up
_MOST_POWER = 10


class _Term(NamedTuple):
    name: str
    places: list[int]  # of its columns among the weights
    factors: Counter[Hashable]  # with each one's power


def _skeleton(step: Step) -> Hashable:
    """Return what the columns of one factor have in common: all but their levels and constants."""
    if step.kind in ("level", "score", "relabel"):
        return _skeleton(step.parts[0])
    if step.kind in ("column", "number"):
        return step
    return step.kind, *map(_skeleton, step.parts)


def _factors(step: Step) -> Counter[Hashable]:
    """Count a column's factors. A whole power is a product, so that I(x^2) contains x."""
    found: Counter[Hashable] = Counter()
    for factor in step.factors():
        power = factor.parts[1].numbers[:1] if factor.kind == "^" else ()
        if power and factor.parts[1].kind == "number" and power[0] in range(2, _MOST_POWER + 1):
            found.update({key: n * int(power[0]) for key, n in _factors(factor.parts[0]).items()})
        elif any(factor.columns()):
            found[_skeleton(factor)] += 1
    return found


def terms_of(inquiry: Inquiry) -> list[_Term]:
    """List a formula's fixed terms, or else the features. A first level goes with the intercept."""
    schema = inquiry.record.schema
    formula = inquiry.formula
    named = None if formula is None else formula.terms
    places = schema.column_places()
    fixed = set(schema.term_places(schema.coding.fixed))
    steps = predictor_steps(schema)
    found = []
    for name, features in [(x, (x,)) for x in places] if named is None else named:
        own = [place for feature in features for place in places[feature] if place in fixed]
        found.append(_Term(name, own, _factors(steps[features[0]])))
    return found


def _hypotheses(inquiry: Inquiry, terms: list[_Term]) -> list[Float[np.ndarray, "Q 1+D"]]:
    """Return each term's Q'X, in the model's own weights. It lacks what the rows do not settle.

    Before them stands a column of constants, for the centre that was taken off the predictor.
    """
    record = inquiry.record
    scaling = record.scaling
    root = inquiry.root
    constant = [INTERCEPT] if record.schema.coding.fixed.has_intercept else []
    # Without an intercept, a column's mean is part of it.
    means = with_intercept(scaling.centre / scaling.unit, 0.0) * (not constant)
    columns = root + np.outer(root[:, INTERCEPT], means)
    centre = root[:, [INTERCEPT]] * scaling.target_centre / scaling.target_unit
    mixed = np.hstack([centre, scaling.mixed(root)])

    @cache
    def solved(left_out: frozenset[str]) -> tuple[dict[int, int], np.ndarray, np.ndarray]:
        """Return the other terms' places, their columns' pseudo-inverse, and their null space."""
        kept = constant + [j for term in terms if term.name not in left_out for j in term.places]
        left, sds, axes = np.linalg.svd(columns[:, kept])
        rank = int((sds > NEGLIGIBLE).sum())
        inverse = axes[:rank].T / sds[:rank] @ left[:, :rank].T
        return {place: row for row, place in enumerate(kept)}, inverse, axes[rank:].T

    products = [term for term in terms if term.factors.total() > 1]
    found = []
    for term in terms:
        rows, inverse, null = solved(
            frozenset(x.name for x in products if x.factors > term.factors)
        )
        own = [rows[place] for place in term.places]
        settled = np.eye(len(own))
        if np.abs(null[own]).max(initial=0) > _UNSEEN:
            settled = null_space(null[own].T, _UNSEEN).T
        directions = inverse[own].T @ settled.T
        found.append((np.linalg.qr(directions)[0] if directions.size else directions).T @ mixed)
    return found


def _bends(record: Record, term: Smooth, span: slice, least: int) -> Float[np.ndarray, "Q W"]:
    """Choose the directions of a smooth term that the rows say most about, as Wood (2013) does.

    If the rows take a share λ_i of the prior's variance from direction i, their number is the
    effective degrees of freedom Σ λ_i (2 − λ_i), rounded up, and at `least` so many.
    """
    size = len(record.schema.weight_names)
    own = np.eye(size + record.layout.basis_width)[size:][span]
    variances, axes = np.linalg.eigh(record.population.covariance(own, at_mode=True))
    sds = np.atleast_1d(record.posterior.hyperparameters["curve_scale"])
    prior = max(sds[record.schema.structure.smooths.index(term)] ** 2, variances[-1])
    shares = 1 - variances / prior
    count = int(np.ceil(shares @ (2 - shares) - _SPARE))
    return axes.T[: max(count, least)] @ own[:, size:]


def _combined_freedom(each: np.ndarray) -> float:
    """Match F's mean to that of the mean of independent t², as Fai and Cornelius (1996) do."""
    if each.min() <= 2:
        return float(each.min())
    return float(2 + 1 / np.mean(1 / (each - 2)))


def _test(record: Record, hypothesis: Float[np.ndarray, "Q 1+P"]) -> tuple[float, int, float]:
    """Return F, and its two degrees of freedom."""
    if not len(hypothesis):
        return np.nan, 0, np.nan
    population = record.population
    size = len(record.schema.weight_names)
    independent = np.linalg.eigh(population.covariance(hypothesis[:, 1:]))[1].T @ hypothesis
    constants, on_weights, on_terms = np.split(independent, [1, 1 + size], 1)
    found = population.estimate(on_weights, on_terms if on_terms.size else None)
    with np.errstate(all="ignore"):
        statistic = float(np.mean(np.square((found.mean + constants[:, 0]) / found.sd)))
    return statistic, len(hypothesis), _combined_freedom(found.df)


def _with_curves(record: Record, lines: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Join the bends of each call's smooth terms to the hypothesis of its line, under its name."""
    width = record.layout.basis_width
    calls: dict[frozenset[str], list[tuple[Smooth, slice]]] = {}
    for term, span in record.scaling.spans(record.schema).items():
        # A task's own curve is a variance component, and a found pair has no valid p-value.
        if isinstance(term, Smooth) and not isinstance(term, Pair | TaskCurve):
            calls.setdefault(frozenset(term.family.split(":")), []).append((term, span))

    def joined(line: np.ndarray, smooths: list[tuple[Smooth, slice]]) -> tuple[str, np.ndarray]:
        bends = np.vstack([_bends(record, *each, least=int(not len(line))) for each in smooths])
        first = smooths[0][0]
        name = f"{first.function}({first.family})" if first.evidence is None else first.name
        return name, block_diag(line, bends)

    found = []
    for name, line in lines.items():
        smooths = calls.pop(frozenset(name.split(":")), None)
        found.append(
            joined(line, smooths) if smooths else (name, np.pad(line, ((0, 0), (0, width))))
        )
    no_line = np.zeros((0, 1 + len(record.schema.weight_names)))
    return dict(found + [joined(no_line, smooths) for smooths in calls.values()])


def term_tests(inquiry: Inquiry) -> pd.DataFrame:
    """Test each term of the mean, or of each class. A curve is tested whole, with its line."""
    return of_the_mean(inquiry.record, lambda part: _term_tests(replace(inquiry, record=part)))


def _term_tests(inquiry: Inquiry) -> pd.DataFrame:
    record = inquiry.record
    terms = terms_of(inquiry)
    lines = dict(zip((term.name for term in terms), _hypotheses(inquiry, terms), strict=True))
    rows = {name: _test(record, each) for name, each in _with_curves(record, lines).items()}
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="term"), ["F", "df", "df_error"])
    table = table.astype({"F": float, "df": int, "df_error": float})
    table["p"] = fdtrc(table["df"], table["df_error"], table["F"])
    table["df_error"] = shown_freedom(table["df_error"].to_numpy())
    if (is_unseen := table["df"] == 0).any():
        warn(
            f"These terms cannot be tested, and so are NaN: {listing(table.index[is_unseen])}. In "
            "the training rows, each follows exactly from other terms."
        )
    return table
