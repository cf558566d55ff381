"""HTML of a fit: report.html, which needs no network, and a notebook's view."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from taskgrove._core import plural, quoted, written_out
from taskgrove.datasets._encoding import Schema


class Image(NamedTuple):
    title: str
    uri: str
    inches: float  # its width as it was drawn


class Findings(NamedTuple):
    model: str
    method: str
    priors: dict[str, str]
    meanings: dict[str, str]  # of those fields
    schema: Schema
    row_counts: tuple[int, ...]
    in_units: dict[str, str]  # what some of the priors mean
    weights: pd.DataFrame  # with levels as contrasts, under headings that say so
    weights_sd: pd.DataFrame
    noise: pd.Series | None
    effects: pd.DataFrame
    ratios: dict[str, Any]  # by term, where the likelihood has them
    partial_terms: set[str]  # whose weights are no overall effects, as in an interaction
    is_pooled: bool  # whether the model gives all tasks the same weights
    variation: pd.DataFrame
    components: pd.DataFrame
    correlations: pd.DataFrame  # a row for each two terms of one bar
    interval: str  # as its tables head their own, such as "90% interval"
    on_target: list[str]  # its extras, and what its likelihood has learned
    unit: str | None  # of the effects, where it is not the target's
    has_tree: bool
    groups: list[tuple[tuple[str, ...], str]]  # each one's tasks, and a line about it
    on_groups: list[str]  # what else there is to say of them
    # Each further predictor's name, what it is, its effects, and its variance components.
    parts: list[tuple[str, str, pd.DataFrame, pd.DataFrame]]
    summary: dict[str, list[str]]  # sentences, by question


def _source(name: str) -> str:
    return (files("taskgrove.reporting._html") / f"{name}.html.jinja").read_text("utf-8")


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else written_out(p, 2)


@cache
def _templates() -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source), autoescape=True, undefined=jinja2.StrictUndefined
    )
    found.filters.update(
        figure=written_out, whole="{:,}".format, quoted=quoted, plural=plural, p=_p_value
    )
    return found


def render(page: str, findings: Findings, **more: Any) -> str:
    noise = findings.noise
    return (
        _templates()
        .get_template(page)
        .render(
            findings._asdict(),
            likelihood=findings.schema.target.family,
            own_noise=noise is not None and noise.nunique() > 1,
            **more,
        )
    )
