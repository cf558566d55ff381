"""What becomes of the priors that were set, when another model is chosen."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from taskgrove._core import InputError
from taskgrove.models._editing import changed_fields, spelled
from taskgrove.models._priors import specs_of
from taskgrove.models._zoo import Model, name_of


def carried_over(old: Model, new: Any) -> Model:
    """Give a new model each of the old one's settings that it has, with the same meaning."""
    theirs, ours = specs_of(old), specs_of(new)
    for name, value in changed_fields(old).items():
        if name in theirs and name in ours and theirs[name].meaning == ours[name].meaning:
            with suppress(InputError):
                new = replace(new, **{name: value})
    return new


def on_switching(old: Model, new: Model) -> str:
    """Name the old model's settings that no longer hold, if there are any."""
    now = {name: spelled(value, code=True) for name, value in changed_fields(new).items()}
    dropped = [
        f"{name}={spelled(value)}"
        for name, value in changed_fields(old).items()
        if now.get(name) != spelled(value, code=True)
    ]
    if not dropped:
        return ""
    return f"Not carried over: {', '.join(dropped)}. Choose {name_of(old)} again to get them back."
