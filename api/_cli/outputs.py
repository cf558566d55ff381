"""The files and the text that the command line writes."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from taskgrove._answers import (
    certainty_of,
    described_groups,
    printable,
)
from taskgrove._cli.csv_text import as_text, to_csv
from taskgrove._cli.destinations import COMPARISON_FILES, FILES, TERM_FILES, VALIDATION_FILES
from taskgrove._core import Helper, listing, write_atomically, write_together
from taskgrove._evaluation import Comparison, Validation, first_line, notes_of
from taskgrove._fit import Fit, record_of, training_of
from taskgrove._report import gains_picture, losses_picture, on_curves
from taskgrove._state import Record
from taskgrove.datasets._tasks import Tasks, table_of
from taskgrove.models._zoo import name_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LISTED = 30


def paragraph(lines: list[str]) -> None:
    if lines:
        print("", *lines, sep="\n", flush=True)


def description(model: str, data: Tasks) -> str:
    table = table_of(data)
    rows = table.labelled_count
    more = f", and {len(data) - rows:,} unlabelled rows" if rows < len(data) else ""
    return (
        f"Fitted {model} to {rows:,} rows in {len(data.tasks):,} tasks{more}.\n"
        f"Features: {listing(data.features, 12) or 'none'}; {table.schema.target}."
    )


def finish(
    fit: Fit, folder: Path, quick: bool, errors: dict[str, float], helper: Helper, lines: list[str]
) -> None:
    """`lines` are printed once the fit is saved."""
    tree = fit.plot_tree()
    written = write_fit(fit, folder, tree)
    paragraph(lines)
    paragraph(write_report(fit, folder, tree, quick, errors, helper))
    print(f"\nWrote {', '.join(written)} to {folder}")


def _group_table(record: Record) -> pd.DataFrame:
    """A row for each task. Those in no group have empty cells."""
    certainty = certainty_of(record)
    rows = {
        task: (number, round(membership, 3) if certainty else None, "; ".join(group.distinctions))
        for number, group in enumerate(described_groups(record), 1)
        for task, membership in zip(group.tasks, group.memberships, strict=True)
    }
    cells = [rows.get(task, (None, None, None)) for task in record.schema.tasks]
    columns = ["group", certainty or "probability", "what sets it apart"]
    return pd.DataFrame(cells, list(record.schema.tasks), columns, dtype=object)


def gain_lines(comparison: Comparison, task_column: str) -> list[str]:
    """Each task's gain under the best model that shares. Of many, the two ends."""
    label = notes_of(comparison).sharer
    if label is None:
        return []
    table = comparison.per_task.loc[label].sort_values("gain", ascending=False)
    table[""] = np.select([table.pop("helped"), table.pop("hurt")], ["helped", "hurt"], "")
    table = table.rename(index=printable).rename_axis(printable(task_column))
    text = table.to_string(float_format="{:.4f}".format, max_rows=_MOST_LISTED, na_rep="")
    title = f"Each task's held-out loss under {label}, and its gain over being fitted alone:"
    return [title, *(line.rstrip() for line in text.splitlines())]


def _term_files(fit: Fit, folder: Path) -> dict[str, bytes | None]:
    """Those that this fit has, and None for any that an earlier fit wrote."""
    structure = record_of(fit).schema.structure
    levels = {
        each.name: fit.levels(each.name).rename(as_text).reset_index(names="level")
        for each in structure.groupings
    }
    curves = {name: fit.curve(name) for name in structure.smooth}
    headers = "grouping,level,mean,sd", "feature,x,mean,lower,upper"
    files: dict[str, bytes | None] = {}
    for name, header, tables in zip(TERM_FILES, headers, (levels, curves), strict=True):
        path = folder / name
        if tables:
            files[name] = to_csv(pd.concat(tables).droplevel(1), header.split(",")[0]).encode()
        elif path.is_file() and path.read_bytes().splitlines()[:1] == [header.encode()]:
            files[name] = None
    return files


def write_fit(fit: Fit, folder: Path, tree: "Figure") -> list[str]:
    """All but the report. That of an earlier fit is removed. Returns the names, with its own."""
    from taskgrove._storage import to_bytes
    from taskgrove.reporting._plots import to_png

    contents = (
        to_bytes(record_of(fit)),
        to_csv(fit.weights, record_of(fit).schema.task_column).encode(),
        to_csv(fit.effects, "term").encode(),
        to_csv(_group_table(record_of(fit)), record_of(fit).schema.task_column).encode(),
        f"{record_of(fit).dendrogram.to_newick()}\n".encode(),
        to_png(tree),
        None,
    )
    terms = _term_files(fit, folder)
    _write_all(folder, [*FILES, *terms], [*contents, *terms.values()])
    return [*FILES, *(name for name, content in terms.items() if content)]


def write_report(
    fit: Fit, folder: Path, tree: "Figure", quick: bool, errors: dict[str, float], helper: Helper
) -> list[str]:
    """Returns what the checks found. `errors` are test errors by model, where there are any."""
    from taskgrove._report import checks_for, on_sharing_in, own_images, report_html

    path = folder / "report.html"
    images = own_images(fit, training_of(fit), tree)  # first, so that the helper gets further
    try:
        checks = checks_for(fit, training_of(fit), quick, True, helper)
    except KeyboardInterrupt:
        page = report_html(fit, training_of(fit), "They were interrupted.", errors, images)
        write_atomically(path, page.encode())
        raise
    helper.dismiss()
    write_atomically(path, report_html(fit, training_of(fit), checks, errors, images).encode())
    if isinstance(checks, str):
        return [] if quick else [f"The report has no comparison with baselines. {checks}"]
    sharing = on_sharing_in(checks, name_of(fit.model))
    advice = [] if record_of(fit).schema.structure.smooth else on_curves(fit, checks)
    return [*sharing, *advice, first_line(checks.sensitivity)]


def write_comparison(comparison: Comparison, folder: Path) -> None:
    from taskgrove.reporting._plots import to_png

    contents = (
        to_csv(comparison, "model").encode(),
        to_csv(comparison.per_task.reset_index("model"), "task").encode(),
        to_png(losses_picture(comparison).figure()),
        to_png(gains_picture(comparison, None).figure()),
    )
    _write_all(folder, COMPARISON_FILES, contents)


def _write_all(folder: Path, names: Iterable[str], contents: Iterable[bytes | None]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_together({folder / name: each for name, each in zip(names, contents, strict=True)})


def write_validation(validation: Validation, folder: Path) -> None:
    from taskgrove.reporting._plots import to_png

    table = validation.table.reset_index("feature")
    table["feature"] = table["feature"].map(as_text)
    contents = to_csv(table, "task").encode(), to_png(validation.plot())
    _write_all(folder, VALIDATION_FILES, contents)
