"""HTML of a fit: report.html, which needs no network, and a notebook's view."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from taskgrove.datasets._labels import in_order
from taskgrove.datasets._schema import Schema
from taskgrove.models import Tree


class Image(NamedTuple):
    title: str
    uri: str


class Findings(NamedTuple):
    model: str
    method: str
    priors: dict[str, str]
    schema: Schema
    row_counts: tuple[int, ...]
    weights: pd.DataFrame
    weights_sd: pd.DataFrame
    noise: pd.Series | None
    tree: Tree | None
    summary: dict[str, list[str]]  # sentences, by question


def _source(name: str) -> str:
    return (files("taskgrove.reporting") / f"{name}.html.jinja").read_text("utf-8")


def _figure(value: float, digits: int = 3) -> str:
    """Significant digits, without an exponent for the sizes that people read as they are."""
    if np.isnan(value):
        return "–"
    text = f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:z.{digits}g}"
    return text.replace("-", "−")


@cache
def _templates() -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source), autoescape=True, undefined=jinja2.StrictUndefined
    )
    found.filters.update(figure=_figure, whole="{:,}".format)
    return found


def render(page: str, findings: Findings, **more: Any) -> str:
    tree, noise = findings.tree, findings.noise
    support = tree.clades() if tree else {}
    groups, firm = tree._shown_groups() if tree else ([], False)
    return (
        _templates()
        .get_template(page)
        .render(
            findings._asdict(),
            groups=[(in_order(group), support[group]) for group in groups],
            firm=firm,
            has_support=tree is not None and tree._has_support,
            own_noise=noise is not None and noise.nunique() > 1,
            **more,
        )
    )
