"""report.html: one file, which needs no network."""

import base64
from importlib.resources import files
from typing import NamedTuple

import jinja2
import pandas as pd

from taskgrove.datasets._labels import in_order
from taskgrove.datasets._schema import Schema
from taskgrove.models import Tree

_MOST_TASKS, _MOST_WEIGHTS = 200, 30


class Findings(NamedTuple):
    model: str
    method: str
    schema: Schema
    row_counts: tuple[int, ...]
    weights: pd.DataFrame
    weights_sd: pd.DataFrame
    tree: Tree | None
    picture: bytes
    diagnostics: list[str]
    errors: dict[str, float]  # held-out RMSE by model, if any rows were held out


def render_report(findings: Findings) -> str:
    source = (files("taskgrove.reporting") / "report.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    support = findings.tree.clades() if findings.tree else {}
    groups, firm = findings.tree._shown_groups() if findings.tree else ([], False)
    corner = slice(_MOST_TASKS), slice(_MOST_WEIGHTS)
    return template.render(
        findings._asdict(),
        picture=base64.b64encode(findings.picture).decode(),
        groups=[(in_order(group), support[group]) for group in groups],
        firm=firm,
        has_support=findings.tree is not None and findings.tree._has_support,
        means=findings.weights.to_numpy()[corner],
        sds=findings.weights_sd.to_numpy()[corner],
    )
