"""Gathering what report.html and a notebook show of a fit."""

from dataclasses import fields
from typing import Any

from matplotlib.figure import Figure

from taskgrove import _pictures
from taskgrove._checking import Checks, check
from taskgrove._fit import Fit
from taskgrove._summary import summary
from taskgrove.datasets import Tasks
from taskgrove.datasets._errors import InputError
from taskgrove.datasets._partitioned import PartitionedTasks
from taskgrove.models._names import name_of, zoo_name
from taskgrove.models._spelling import spelled
from taskgrove.reporting._picture import Picture, to_uri
from taskgrove.reporting._report import Findings, Image, render

_MOST_WEIGHTS = 6  # that get a plot each
_MOST_SIMILAR = 1000


def checks_for(fit: Fit, data: Tasks | None, quick: bool, progress: bool) -> Checks | str:
    """The checks, or why there are none."""
    if quick:
        return "This is a quick report."
    if data is None:
        return "A saved fit holds no rows, and none were given as data=."
    if isinstance(data, PartitionedTasks):
        return "They need the rows in memory, and this table's stay on Dask."
    if not zoo_name(fit.model):
        return "They are made by EM, which cannot fit a model of your own."
    try:
        return check(fit, data, progress)
    except InputError as error:
        return str(error)


def _plots(fit: Fit, data: Tasks | None, checks: Checks | None) -> dict[str, list[Picture]]:
    """By section."""
    names, own = _pictures.leading_weights(fit, _MOST_WEIGHTS), name_of(fit.model)
    found = {
        "data": [] if data is None else [_pictures.targets(data)],
        "weights": [_pictures.weights(fit, name) for name in names],
        "diagnostics": [_pictures.convergence(fit)],
    }
    if fit._finds_groups and 2 < len(fit._schema.tasks) <= _MOST_SIMILAR:
        found["similarity"] = [_pictures.similarity(fit)]
    if checks is not None and data is not None:
        held, table = checks.held, checks.comparison
        shares = own != "independent"
        rows = held.y, held.scores[own], "held-out rows"
        found |= {
            "comparison": [
                _pictures.losses(table),
                _pictures.gains(table, own if shares else None),
            ],
            "shrinkage": [_pictures.shrinkage(fit, data, names)],
            "calibration": [_pictures.calibration(fit, *rows), _pictures.residuals(fit, *rows)],
            "sensitivity": [_pictures.sensitivity(checks.sensitivity)],
        }
    return found


def _findings(fit: Fit, checks: Checks | None) -> Findings:
    ours = fields(fit.model) if zoo_name(fit.model) else ()
    unused = ("noise", "noise_spread") * (fit.likelihood == "logistic")
    priors = {f.name: getattr(fit.model, f.name) for f in ours if f.name not in unused}
    return Findings(
        model=name_of(fit.model),
        method=fit.diagnostics.method,
        priors={k: spelled(v) for k, v in priors.items() if v is not None or "correlation" in k},
        schema=fit._schema,
        row_counts=fit._record.row_counts,
        weights=fit.weights,
        weights_sd=fit.weights_sd,
        noise=fit.noise,
        tree=fit.tree,
        summary=summary(fit, checks),
    )


def report_html(
    fit: Fit,
    data: Tasks | None,
    checks: Checks | str,
    errors: dict[str, float] | None = None,
    tree: Figure | None = None,
) -> str:
    """`errors` are by model, on rows that are not in `data`. `tree` is drawn if not given."""
    made = None if isinstance(checks, str) else checks
    data = None if isinstance(data, PartitionedTasks) else data
    images = {
        section: [Image(each.title, to_uri(each.page_figure())) for each in pictures]
        for section, pictures in _plots(fit, data, made).items()
    }
    drawn = to_uri(tree or fit.plot_tree())
    images["tree"] = [Image("The tree of tasks beside their weights", drawn)]
    more: dict[str, Any] = {
        "images": images,
        "errors": errors,
        "unchecked": checks if made is None else None,
        "comparison": None if made is None else made.comparison,
        "sensitivity": None if made is None else made.sensitivity,
        "columns": None if data is None else data._frame.iloc[:, 1:],
        "diagnostics": str(fit.diagnostics).splitlines(),
    }
    return render("report", _findings(fit, made), **more)


def notebook_html(fit: Fit) -> str:
    return render("fit", _findings(fit, None))
