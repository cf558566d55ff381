"""The rows of a call such as `fit(frame, formula=...)`, which takes a table in place of `Tasks`."""

import os
from typing import Any

from taskgrove._core import InputError, listing
from taskgrove.datasets._dask import is_dask
from taskgrove.datasets._tasks.options import refuse_foreign_options
from taskgrove.datasets._tasks.tasks import Tasks

_SAID_BY_A_FORMULA = ("target", "features", "categorical", "varying", "groupings", "smooth")


def _is_formula(value: object) -> bool:
    """A path may hold a ~ too, as its home folder or in a file that exists."""
    return isinstance(value, str) and "~" in value[1:] and not os.path.exists(value)


def check_order(caller: str, formula: object, *first: object) -> None:
    """Refuse a formula among a call's first arguments, where R and bambi have it."""
    for text in filter(_is_formula, first if formula is None else ()):
        raise InputError(
            f"The table comes first, and the formula is named: {caller}(frame, formula={text!r})."
        )


def as_tasks(data: Any, formula: str | None, options: dict[str, Any]) -> Tasks:
    """Read a frame or a file as the formula and the options of `Tasks` say, or pass `Tasks` on."""
    refuse_foreign_options(formula, options)
    if isinstance(data, Tasks):
        given = [*([] if formula is None else ["formula"]), *options]
        if given:
            raise InputError(
                f"These Tasks have been read already, so they take no {listing(given)}. Give the "
                "frame or the file itself, or check the option's spelling."
            )
        return data
    if formula is not None:
        for name in (name for name in _SAID_BY_A_FORMULA if name in options):
            raise InputError(f"The formula says which columns do what, so leave out {name}=.")
        return Tasks.from_formula(formula, data, **options)
    if "target" not in options:
        raise InputError(
            f"Expected Tasks, not {type(data).__name__}. Beside a frame or a file, say what to "
            "fit, with formula='y ~ x + (x | group)', or target= and task=."
        )
    if isinstance(data, str | os.PathLike):
        return Tasks.from_file(data, **options)
    if is_dask(data):
        return Tasks.from_dask(data, options.pop("target"), options.pop("task", None), **options)
    return Tasks.from_frame(data, **options)
