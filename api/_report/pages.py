"""Gathering what report.html and a notebook show of a fit."""

from dataclasses import fields
from typing import Any

from matplotlib.figure import Figure

from taskgrove._core.errors import InputError
from taskgrove._core.helper import Helper
from taskgrove._fit.result import Fit
from taskgrove._report import pictures as _pictures
from taskgrove._report.answers import summary
from taskgrove._report.checking import Checks, check
from taskgrove.datasets import Tasks
from taskgrove.datasets._dask.table import PartitionedTasks
from taskgrove.models._editing.spelling import spelled
from taskgrove.models._zoo.names import name_of, zoo_name
from taskgrove.reporting._html.pages import Findings, Image, render
from taskgrove.reporting._plots.picture import Picture, to_uri

_MOST_WEIGHTS = 6  # that get a plot each
_MOST_SIMILAR = 1000
Images = dict[str, list[Image]]  # by section


def checks_for(
    fit: Fit, data: Tasks | None, quick: bool, progress: bool, helper: Helper | None = None
) -> Checks | str:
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
        return check(fit, data, progress, helper)
    except InputError as error:
        return str(error)


def _drawn(pictures: dict[str, list[Picture]]) -> Images:
    return {
        section: [Image(picture.title, to_uri(picture.page_figure())) for picture in each]
        for section, each in pictures.items()
    }


def _in_memory(data: Tasks | None) -> Tasks | None:
    return None if isinstance(data, PartitionedTasks) else data


def own_images(fit: Fit, data: Tasks | None, tree: Figure) -> Images:
    """Those that need no checks."""
    names, rows = _pictures.leading_weights(fit, _MOST_WEIGHTS), _in_memory(data)
    found = {
        "data": [] if rows is None else [_pictures.targets(rows)],
        "weights": [_pictures.weights(fit, name) for name in names],
        "diagnostics": [_pictures.convergence(fit)],
    }
    if fit._finds_groups and 2 < len(fit._schema.tasks) <= _MOST_SIMILAR:
        found["similarity"] = [_pictures.similarity(fit)]
    return _drawn(found) | {"tree": [Image("The tree of tasks beside their weights", to_uri(tree))]}


def _plots_of_checks(fit: Fit, data: Tasks, checks: Checks) -> dict[str, list[Picture]]:
    names, own = _pictures.leading_weights(fit, _MOST_WEIGHTS), name_of(fit.model)
    held, table, sharer = checks.held, checks.comparison, None if own == "independent" else own
    rows = held.y, held.scores[own], "held-out rows"
    return {
        "comparison": [_pictures.losses(table), _pictures.gains(table, sharer)],
        "shrinkage": [_pictures.shrinkage(fit, data, names)],
        "calibration": [_pictures.calibration(fit, *rows), _pictures.residuals(fit, *rows)],
        "sensitivity": [_pictures.sensitivity(checks.sensitivity)],
    }


def _findings(fit: Fit, checks: Checks | None) -> Findings:
    ours = fields(fit.model) if zoo_name(fit.model) else ()
    unused = fit.model._idle_fields(fit.likelihood) if ours else []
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
    images: Images | None = None,
) -> str:
    """`errors` are by model, on rows that are not in `data`. `images` are the fit's own."""
    made, data = None if isinstance(checks, str) else checks, _in_memory(data)
    images = images or own_images(fit, data, fit.plot_tree())
    if made is not None and data is not None:
        images = images | _drawn(_plots_of_checks(fit, data, made))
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
