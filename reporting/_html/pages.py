"""HTML of a fit: report.html, which needs no network, and a notebook's view."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from taskgrove._core import plural, quoted
from taskgrove.datasets._encoding import Schema, in_order
from taskgrove.models._likelihoods import likelihood_named
from taskgrove.models._trees import Dendrogram
from taskgrove.reporting._plots import plain


class Image(NamedTuple):
    title: str
    uri: str


class Findings(NamedTuple):
    model: str
    method: str
    priors: dict[str, str]
    meanings: dict[str, str]  # of those fields
    schema: Schema
    row_counts: tuple[int, ...]
    weights: pd.DataFrame
    weights_sd: pd.DataFrame
    noise: pd.Series | None
    tree: Dendrogram | None
    summary: dict[str, list[str]]  # sentences, by question


def _source(name: str) -> str:
    return (files("taskgrove.reporting._html") / f"{name}.html.jinja").read_text("utf-8")


@cache
def _templates() -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source), autoescape=True, undefined=jinja2.StrictUndefined
    )
    found.filters.update(figure=plain, whole="{:,}".format, quoted=quoted, plural=plural)
    return found


def render(page: str, findings: Findings, **more: Any) -> str:
    tree = findings.tree
    noise = findings.noise
    support = tree.clades() if tree else {}
    groups, firm = tree.shown_groups() if tree else ([], False)
    return (
        _templates()
        .get_template(page)
        .render(
            findings._asdict(),
            groups=[(in_order(group), support[group]) for group in groups],
            firm=firm,
            likelihood=likelihood_named(findings.schema.target.likelihood),
            has_support=tree is not None and tree.has_support,
            own_noise=noise is not None and noise.nunique() > 1,
            **more,
        )
    )
