"""The files and the text that the command line writes."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from taskgrove._cli.destinations import COMPARISON_FILES, FILES, VALIDATION_FILES
from taskgrove._core.errors import listing, quoted
from taskgrove._core.files import write_atomically, write_together
from taskgrove._core.helper import Helper
from taskgrove._evaluation.comparison import Comparison
from taskgrove._evaluation.validation import Validation
from taskgrove._fit.result import Fit
from taskgrove.datasets import Tasks
from taskgrove.datasets._encoding.labels import in_order
from taskgrove.models._zoo.names import name_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LISTED = 30
_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def as_text(cell: str) -> str:
    """A name that a spreadsheet will not run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def to_csv(table: pd.DataFrame, task_column: str) -> str:
    """A table that is indexed by task."""
    while task_column in table.columns:
        task_column += " (task)"
    safe = table.rename(index=as_text, columns=as_text)
    return safe.to_csv(index_label=as_text(task_column), lineterminator="\n")


def printable(text: str) -> str:
    """A name whose control characters cannot steer a terminal."""
    return text if text.isprintable() else quoted(text)


def _in_a_list(name: str) -> str:
    return quoted(name) if "," in name else printable(name)


def paragraph(lines: list[str]) -> None:
    if lines:
        print("", *lines, sep="\n", flush=True)


def description(model: str, data: Tasks) -> str:
    rows = data._labelled_count
    more = f", and {len(data) - rows:,} unlabelled rows" if rows < len(data) else ""
    return (
        f"Fitted {model} to {rows:,} rows in {len(data.tasks):,} tasks{more}.\n"
        f"Features: {listing(data.features, 12) or 'none'}; {data._schema.target}."
    )


def finish(fit: Fit, folder: Path, quick: bool, errors: dict[str, float], helper: Helper) -> None:
    tree = fit.plot_tree()
    write_fit(fit, folder, tree)
    paragraph(group_lines(fit))
    paragraph(write_report(fit, folder, tree, quick, errors, helper))
    print(f"\nWrote {', '.join(FILES)} to {folder}")


def group_lines(fit: Fit) -> list[str]:
    if fit.tree is None:
        return []
    groups, firm = fit.tree._shown_groups()
    if not groups:
        return ["No group of tasks stands out."]
    support, task = fit.tree.clades(), printable(fit._schema.task_column)
    lines = [
        f"Groups of {task} that share strength:"
        if firm
        else f"Tentative groups of {task} (the tree's main branches; no clade stands out firmly):"
    ]
    for number, group in enumerate(groups[:_MOST_LISTED], 1):
        members = [_in_a_list(name) for name in in_order(group)]
        if len(members) > _MOST_LISTED:
            members[_MOST_LISTED:] = [f"and {len(members) - _MOST_LISTED:,} more"]
        note = f"  (support {support[group]:.2f})" if fit.tree._has_support else ""
        lines.append(f"  {number}. {', '.join(members)}{note}")
    if len(groups) > _MOST_LISTED:
        lines.append(f"  and {len(groups) - _MOST_LISTED:,} more, in report.html")
    if not fit.tree._has_support:
        lines.append("These come from a single tree, which says nothing of how firm they are.")
    return lines


def gain_lines(comparison: Comparison, task_column: str) -> list[str]:
    """Each task's gain under the best model that shares. Of many, the two ends."""
    if (label := comparison._sharer) is None:
        return []
    table = comparison.per_task.loc[label].sort_values("gain", ascending=False)
    table[""] = np.select([table.pop("helped"), table.pop("hurt")], ["helped", "hurt"], "")
    table = table.rename(index=printable).rename_axis(printable(task_column))
    text = table.to_string(float_format="{:.4f}".format, max_rows=_MOST_LISTED, na_rep="")
    title = f"Each task's held-out loss under {label}, and its gain over being fitted alone:"
    return [title, *(line.rstrip() for line in text.splitlines())]


def write_fit(fit: Fit, folder: Path, tree: "Figure") -> None:
    """All but the report. That of an earlier fit is removed."""
    from taskgrove._storage.file import to_bytes
    from taskgrove.reporting._plots.style import to_png

    contents = (
        to_bytes(fit._record),
        to_csv(fit.weights, fit._schema.task_column).encode(),
        f"{fit._drawn_tree.to_newick()}\n".encode(),
        to_png(tree),
        None,
    )
    _write_all(folder, FILES, contents)


def write_report(
    fit: Fit, folder: Path, tree: "Figure", quick: bool, errors: dict[str, float], helper: Helper
) -> list[str]:
    """Returns what the checks found. `errors` are test errors by model, where there are any."""
    from taskgrove._report.answers import on_sharing_in
    from taskgrove._report.pages import checks_for, own_images, report_html

    path = folder / "report.html"
    images = own_images(fit, fit._data, tree)  # first, so that the helper gets further
    try:
        checks = checks_for(fit, fit._data, quick, True, helper)
    except KeyboardInterrupt:
        page = report_html(fit, fit._data, "They were interrupted.", errors, images)
        write_atomically(path, page.encode())
        raise
    helper.dismiss()
    write_atomically(path, report_html(fit, fit._data, checks, errors, images).encode())
    if isinstance(checks, str):
        return [] if quick else [f"The report has no comparison with baselines. {checks}"]
    return [*on_sharing_in(checks, name_of(fit.model)), checks.sensitivity._headline]


def write_comparison(comparison: Comparison, folder: Path) -> None:
    from taskgrove._report import pictures as _pictures
    from taskgrove.reporting._plots.style import to_png

    contents = (
        to_csv(comparison, "model").encode(),
        to_csv(comparison.per_task.reset_index("model"), "task").encode(),
        to_png(_pictures.losses(comparison).figure()),
        to_png(_pictures.gains(comparison, None).figure()),
    )
    _write_all(folder, COMPARISON_FILES, contents)


def _write_all(folder: Path, names: Iterable[str], contents: Iterable[bytes | None]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_together({folder / name: each for name, each in zip(names, contents, strict=True)})


def write_validation(validation: Validation, folder: Path) -> None:
    from taskgrove.reporting._plots.style import to_png

    table = validation.table.reset_index("feature")
    table["feature"] = table["feature"].map(as_text)
    contents = to_csv(table, "task").encode(), to_png(validation.plot())
    _write_all(folder, VALIDATION_FILES, contents)
