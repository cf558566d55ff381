"""Gathering what report.html and a notebook show of a fit."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from taskgrove._answers import (
    caveats_on_groups,
    curve_families,
    described_groups,
    on_a_group,
    on_lack_of_groups,
    on_splits,
    on_target,
)
from taskgrove._core import Helper, InputError, collected_warnings, percentage
from taskgrove._estimates import (
    Contrasts,
    Meanings,
    component_table,
    correlation_pairs,
    effect_table,
    meaning_of,
    priors_in_units,
    ratios_of,
    task_noises,
    terms_by_task,
    title_of_part,
    variation_table,
)
from taskgrove._evaluation import with_residual_tests
from taskgrove._questions import Inquiry, r_squared, term_tests
from taskgrove._report import pictures
from taskgrove._report.answers import summary
from taskgrove._report.checking import Checks, check
from taskgrove._report.feature_pictures import shape_pictures
from taskgrove._report.feature_sentences import Opening, opening_of
from taskgrove._report.features import Features
from taskgrove._report.survival import survival_picture
from taskgrove._state import Diagnostics, Record, diagnostics_of
from taskgrove.datasets._tables import LocalTable, Table
from taskgrove.models._editing import spelled
from taskgrove.models._priors import CORRELATION_PRIOR, prior_of
from taskgrove.models._zoo import Pooled, active_specs, is_built_in, name_of, traits_of
from taskgrove.reporting._html import Findings, Image, render
from taskgrove.reporting._plots import Picture, to_uri

_MOST_WEIGHTS = 6  # that get a plot each
_MOST_CURVES = 12
_MOST_SENTENCES = 12  # on effects
_MOST_TERMS = 500  # in the table of effects
_MOST_NAMED = 30  # tasks, of a split's group
_MOST_SIMILAR = 1000
Images = dict[str, list[Image]]  # by section


def checks_for(
    record: Record, table: Table | None, quick: bool, progress: bool, helper: Helper | None = None
) -> Checks | str:
    """Make the report's checks, or say why there are none."""
    if quick:
        return "This is a quick report."
    if table is None:
        return "A saved fit has only sums of its rows, and none were given as data=."
    if not isinstance(table, LocalTable):
        return "They need the rows in memory, and this table's stay on Dask."
    if not is_built_in(record.model):
        return "They are made by EM, which cannot fit a model of your own."
    try:
        return check(record, table, progress, helper)
    except InputError as error:
        return str(error)


def _image(title: str, figure: Figure) -> Image:
    return Image(title, to_uri(figure), figure.get_figwidth())


def _drawn(sections: dict[str, list[Picture]]) -> Images:
    return {
        section: [_image(picture.title, picture.page_figure()) for picture in each]
        for section, each in sections.items()
    }


def _in_memory(table: Table | None) -> LocalTable | None:
    return table if isinstance(table, LocalTable) else None


class OwnParts(NamedTuple):
    """The parts of a report that need no further fits."""

    prob: float  # of its intervals
    opening: Opening
    shapes: dict[str, Image]  # of the opening's features
    images: Images


def own_parts(
    record: Record, table: Table | None, tree: Figure | None = None, prob: float = 0.9
) -> OwnParts:
    """Write the opening, and draw the pictures. `tree` is `tree_figure`, if that has been drawn."""
    features = Features(Inquiry(record, table), prob)
    opening = opening_of(features, _MOST_SENTENCES)
    shapes = shape_pictures(features, list(opening.by_feature))
    drawn = {name: _image(each.title, each.page_figure()) for name, each in shapes.items()}
    images = _drawn(_pictures_of_terms(record, table, prob))
    if record.schema.has_tasks:
        whole = _image(
            "The tree of tasks beside their weights", tree or pictures.tree_figure(record)
        )
        images |= _drawn(_pictures_of_tasks(record, table, prob)) | {"tree": [whole]}
    return OwnParts(prob, opening, drawn, images)


def _pictures_of_tasks(
    record: Record, table: Table | None, prob: float
) -> dict[str, list[Picture]]:
    names = pictures.leading_weights(record, _MOST_WEIGHTS)
    splits = record.splits[:_MOST_WEIGHTS]
    rows = _in_memory(table)
    found = {
        "data": [] if rows is None else [pictures.targets_picture(rows)],
        "weights": [pictures.weights_picture(record, name, prob=prob) for name in names],
        "splits": [pictures.split_picture(record, x, prob=prob) for x in splits],
        "narrow_tree": pictures.phone_pictures(record),
    }
    if record.finds_groups and 2 < len(record.schema.tasks) <= _MOST_SIMILAR:
        found["similarity"] = [pictures.alike_picture(record)]
    return found


def _pictures_of_terms(
    record: Record, table: Table | None, prob: float
) -> dict[str, list[Picture]]:
    rows = _in_memory(table)
    structure = record.schema.structure
    curved = curve_families(record)[:_MOST_CURVES]
    has_slopes = Contrasts.of(record).are_slopes.any()
    found = {
        "effects": [pictures.effects_picture(record, prob)] if has_slopes else [],
        "curves": [pictures.curve_picture(record, name, prob=prob) for name in curved],
        "levels": [
            pictures.levels_picture(record, each.name, prob=prob, term=term)
            for each in structure.groupings
            for term in each.column_names[:_MOST_WEIGHTS]
        ],
        "diagnostics": [pictures.convergence_picture(record)],
    }
    if rows is not None and not record.schema.target.is_binary and is_built_in(record.model):
        found["likelihood"] = [pictures.likelihood_picture(record, rows)]
        if record.schema.target.is_censored:
            found["likelihood"].append(survival_picture(record, rows, prob=prob))
        with suppress(InputError):
            found["quantiles"] = [pictures.quantiles_picture(record, rows)]
    return found


def _plots_of_checks(record: Record, table: LocalTable, checks: Checks) -> dict[str, list[Picture]]:
    names = pictures.leading_weights(record, _MOST_WEIGHTS)
    own = name_of(record.model)
    held = checks.held
    comparison = checks.comparison
    sharer = own if traits_of(record.model).shares else None
    tasks = np.array(held.tasks)[held.task]
    rows = held.y, held.scores[own], "held-out rows"
    found = {
        "calibration": [pictures.calibration_picture(record, *rows)],
        "sensitivity": [pictures.sensitivity_picture(checks.sensitivity)],
    }
    if not (record.schema.target.is_censored or record.schema.target.categories):
        found["calibration"].append(pictures.residuals_picture(record, *rows, tasks))
    if record.schema.has_tasks:
        gains = pictures.gains_picture(comparison, sharer)
        found["comparison"] = [pictures.losses_picture(comparison), gains]
        found["shrinkage"] = [pictures.shrinkage_picture(record, table, names)] if names else []
    return found


def _findings(
    record: Record,
    diagnostics: Diagnostics,
    checks: Checks | None,
    table: Table | None = None,
    prob: float = 0.9,
) -> Findings:
    model: Any = record.model
    specs = active_specs(model, record.likelihood, record.parts) if is_built_in(model) else {}
    values = {name: prior_of(record.fitted_priors, name) for name in specs}
    # For a correlation, None is a choice. For the others it is the lack of one.
    shown = [k for k, v in values.items() if v is not None or specs[k].kind is CORRELATION_PRIOR]
    groups = described_groups(record)
    means, sds = terms_by_task(record)
    meanings = Meanings(record.schema)
    effects = effect_table(record, prob)
    terms = list(effects.index[Contrasts.of(record).are_slopes]) if record.schema.formula else []
    return Findings(
        model=name_of(record.model),
        method=diagnostics.method,
        priors={name: spelled(values[name]) for name in shown},
        meanings={name: meaning_of(record, name) for name in shown},
        schema=record.schema,
        row_counts=record.row_counts,
        in_units=priors_in_units(record),
        weights=means.rename(columns=meanings.heading),
        weights_sd=sds,
        noise=task_noises(record),
        effects=effects,
        ratios=ratios_of(record, effects),
        partial_terms={x for x in terms[:_MOST_TERMS] if not meanings.of(x).is_overall},
        is_pooled=isinstance(record.model, Pooled),
        variation=variation_table(record, prob),
        components=component_table(record, prob),
        correlations=correlation_pairs(record),
        interval=f"{percentage(prob)} interval",
        on_target=on_target(record),
        unit=record.unit,
        has_tree=record.has_tree,
        groups=[(group.tasks, on_a_group(record, group)) for group in groups],
        on_groups=caveats_on_groups(record) if groups else [on_lack_of_groups(record)],
        parts=[
            (
                name,
                title_of_part(record, name),
                effect_table(part, prob),
                component_table(part, prob),
            )
            for name, part in record.by_part.items()
            if part is not record
        ],
        summary=summary(record, diagnostics, checks, table),
    )


def _if_answered(question: Callable[[Inquiry], Any], inquiry: Inquiry) -> pd.DataFrame | None:
    """Return the answer, or None for a fit that was saved without what that needs."""
    try:
        with collected_warnings():  # the table shows what could not be tested
            return question(inquiry)
    except InputError:
        return None


def report_html(
    record: Record,
    table: Table | None,
    checks: Checks | str,
    errors: dict[str, float] | None = None,
    parts: OwnParts | None = None,
) -> str:
    """Write the report. `errors` are models' on other rows, and `parts` are `own_parts`."""
    made = None if isinstance(checks, str) else checks
    prob, opening, shapes, images = parts or own_parts(record, table)
    inquiry = Inquiry(record, table)
    table = _in_memory(table)
    if made is not None and table is not None:
        images = images | _drawn(_plots_of_checks(record, table, made))
    record = with_residual_tests(record, table)
    diagnostics = diagnostics_of(record)
    more: dict[str, Any] = {
        "sentences": opening,
        "shapes": shapes,
        "splits": on_splits(record, _MOST_NAMED),
        "groups_are_split": record.split_of_groups is not None,
        "tests": _if_answered(term_tests, inquiry),
        "r2": _if_answered(r_squared, inquiry),
        "images": images,
        "errors": errors,
        "unchecked": checks if made is None else None,
        "comparison": made.comparison if made and record.schema.has_tasks else None,
        "sensitivity": None if made is None else made.sensitivity,
        "columns": None if table is None else table.frame,
        "residual_tests": record.residual_tests,
        "diagnostics": str(diagnostics).splitlines(),
    }
    return render("report", _findings(record, diagnostics, made, table, prob), **more)


def notebook_html(record: Record) -> str:
    return render("fit", _findings(record, diagnostics_of(record), None))
