"""The files and the text that the command line writes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from taskgrove._answers import certainty_of, curve_table, described_groups, split_table
from taskgrove._cli.asking import indexed_csv, means_csv, tests_csv
from taskgrove._cli.csv_text import as_text, to_csv
from taskgrove._cli.destinations import (
    COMPARISON_FILES,
    FILES,
    FOUND_FILE,
    REPORT_FILE,
    TERM_FILES,
    VALIDATION_FILES,
    write_results,
)
from taskgrove._core import FIT_FILE, Helper, listing, printable
from taskgrove._estimates import correlation_pairs, effect_table, levels_by_term, of_every_part
from taskgrove._evaluation import Comparison, notes_of
from taskgrove._fit import Fit, record_of, saved_record_of, training_of
from taskgrove._judging import Validation
from taskgrove._questions import Inquiry
from taskgrove._report import (
    checks_for,
    gains_picture,
    losses_picture,
    on_sharing_in,
    own_parts,
    report_html,
)
from taskgrove._state import Record
from taskgrove.datasets._tasks import Tasks, table_of
from taskgrove.models._zoo import name_of
from taskgrove.reporting._plots import to_png

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LISTED = 30
_ABOUT_TASKS = ("weights.csv", "groups.csv", "tree.nwk", "tree.png")  # which no bar leaves out


def paragraph(lines: list[str]) -> None:
    if lines:
        print("", *lines, sep="\n", flush=True)


def description(model: str, data: Tasks) -> str:
    table = table_of(data)
    rows = table.labelled_count
    more = f", and {len(data) - rows:,} unlabelled rows" if rows < len(data) else ""
    fitted = f"{model} to {rows:,} rows in {len(data.tasks):,} tasks"
    if not table.schema.has_tasks:
        fitted = f"a regression to {rows:,} rows"
    return (
        f"Fitted {fitted}{more}.\n"
        f"Features: {listing(data.features, 12) or 'none'}; {table.schema.target}."
    )


def finish(
    fit: Fit,
    folder: Path,
    quick: bool,
    errors: dict[str, float],
    helper: Helper,
    lines: list[str],
    prob: float = 0.9,
) -> None:
    """`lines` are printed once the fit is saved."""
    tree = fit.plot_tree()
    files = _files_of(fit, tree, prob)
    write_results(folder, files)
    paragraph(lines)

    def write_report(page: str) -> None:
        write_results(folder, {REPORT_FILE: page.encode()}, files[FIT_FILE])

    paragraph(_report(fit, write_report, tree, quick, errors, helper, prob))
    written = [name for name, content in files.items() if content or name == REPORT_FILE]
    record = record_of(fit)
    sums = "each task's sums" if record.schema.has_tasks else "the table's sums"
    held = sums if record.posterior.history is None else "the rows, for ar()"
    print(f"\n{FIT_FILE} holds {held}, so keep it as private as the table.")
    print(f"Wrote {', '.join(written)} to {folder}")


def _group_table(record: Record) -> pd.DataFrame:
    """A row for each task. Those in no group have empty cells."""
    certainty = certainty_of(record)
    rows = {}
    for number, group in enumerate(described_groups(record), 1):
        memberships = group.memberships if certainty else None
        for place, task in enumerate(group.tasks):
            membership = None if memberships is None else round(memberships[place], 3)
            rows[task] = number, membership, "; ".join(group.distinctions)
    cells = [rows.get(task, (None, None, None)) for task in record.schema.tasks]
    columns = ["group", certainty or "probability", "what sets it apart"]
    return pd.DataFrame(cells, list(record.schema.tasks), columns, dtype=object)


def _splits_csv(record: Record) -> bytes:
    table = split_table(record)
    return to_csv(table.assign(task=table["task"].map(as_text)), "term").encode()


def gain_lines(comparison: Comparison, task_column: str) -> list[str]:
    """Each task's gain under the best model that shares. Of many, the two ends."""
    label = notes_of(comparison).sharer
    if label is None:
        return []
    table = comparison.per_task.loc[label].sort_values("gain", ascending=False)
    table[""] = np.select([table.pop("helped"), table.pop("hurt")], ["helped", "hurt"], "")
    table = table.rename(index=printable).rename_axis(printable(task_column))
    text = table.to_string(float_format="{:.4f}".format, max_rows=_MOST_LISTED, na_rep="")
    title = f"Each task's held-out loss under {label}, and its gain from pooling its own weights:"
    return [title, *(line.rstrip() for line in text.splitlines())]


def _levels(record: Record, grouping: str, names_terms: bool) -> pd.DataFrame:
    """Give each term's levels in turn, under the columns level, mean and sd, and perhaps term."""
    tables = [
        table.rename(as_text).reset_index(names="level").assign(term=as_text(term))
        for term, table in levels_by_term(record, grouping).items()
    ]
    return pd.concat(tables)[["level", "mean", "sd", *(["term"] if names_terms else [])]]


def _term_files(fit: Fit, prob: float) -> dict[str, bytes | None]:
    """Return the files of its groupings, curves and surfaces, with None for one that it lacks."""
    record = record_of(fit)
    parts = {"" if x is record else f"{name}: ": x for name, x in record.by_part.items()}
    has_slopes = any(g.covariates for x in parts.values() for g in x.schema.structure.groupings)
    levels: dict[str, pd.DataFrame] = {}
    curves: dict[str, pd.DataFrame] = {}
    surfaces: dict[str, pd.DataFrame] = {}
    for prefix, part in parts.items():
        structure = part.schema.structure
        levels |= {prefix + x.name: _levels(part, x.name, has_slopes) for x in structure.groupings}
        named = [x.name for x in structure.smooths if x not in structure.surfaces]
        curves |= {prefix + name: curve_table(part, name, prob) for name in named}
        surfaces |= {prefix + x.name: curve_table(part, x.name, prob) for x in structure.surfaces}
    has_found = record.schema.structure.found
    found = {FOUND_FILE: to_csv(fit.found, "term").encode() if has_found else None}
    return found | {
        name: to_csv(pd.concat(tables).droplevel(1), heading).encode() if tables else None
        for name, heading, tables in zip(
            TERM_FILES, ("grouping", "feature", "features"), (levels, curves, surfaces), strict=True
        )
    }


def _files_of(fit: Fit, tree: "Figure", prob: float) -> dict[str, bytes | None]:
    """Return each file's content. The report's is None, which removes that of an earlier fit."""
    from taskgrove._storage import to_bytes

    record = record_of(fit)
    inquiry = Inquiry(record, training_of(fit))
    means = means_csv(inquiry, prob)
    components = fit.estimates(prob, "components")
    correlations = correlation_pairs(record).set_index(["grouping", "term", "with"])
    contents = (
        to_bytes(saved_record_of(fit)),
        to_csv(fit.weights, record.schema.task_column).encode(),
        to_csv(of_every_part(record, partial(effect_table, prob=prob)), "term").encode(),
        indexed_csv(components).encode() if len(components) else None,
        indexed_csv(correlations).encode() if len(correlations) else None,
        tests_csv(inquiry).encode(),
        None if means is None else means.encode(),
        to_csv(_group_table(record), record.schema.task_column).encode(),
        _splits_csv(record) if record.splits else None,
        f"{record.dendrogram.to_newick()}\n".encode(),
        to_png(tree),
        None,
    )
    files = dict(zip(FILES, contents, strict=True)) | _term_files(fit, prob)
    return files if record.schema.has_tasks else files | dict.fromkeys(_ABOUT_TASKS)


def _report(
    fit: Fit,
    write: Callable[[str], None],
    tree: "Figure",
    quick: bool,
    errors: dict[str, float],
    helper: Helper,
    prob: float,
) -> list[str]:
    """Write the report, and return what its checks found. `errors` are by model, on test rows."""
    record = record_of(fit)
    table = training_of(fit)
    parts = own_parts(record, table, tree, prob)  # first, so that the helper gets further
    try:
        checks = checks_for(record, table, quick, True, helper)
    except KeyboardInterrupt:
        write(report_html(record, table, "They were interrupted.", errors, parts))
        raise
    helper.dismiss()
    write(report_html(record, table, checks, errors, parts))
    if isinstance(checks, str):
        return [] if quick else [f"The report has no comparison with baselines. {checks}"]
    sharing = on_sharing_in(checks, name_of(fit.model))
    return [*sharing, checks.sensitivity.headline]


def write_comparison(comparison: Comparison, folder: Path) -> None:
    contents = (
        to_csv(comparison, "model").encode(),
        to_csv(comparison.per_task.reset_index("model"), "task").encode(),
        to_png(losses_picture(comparison).figure()),
        to_png(gains_picture(comparison, None).figure()),
    )
    write_results(folder, dict(zip(COMPARISON_FILES, contents, strict=True)))


def write_validation(validation: Validation, folder: Path) -> None:
    table = validation.table.reset_index("feature")
    table["feature"] = table["feature"].map(as_text)
    contents = to_csv(table, "task").encode(), to_png(validation.plot())
    write_results(folder, dict(zip(VALIDATION_FILES, contents, strict=True)))
