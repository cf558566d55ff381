"""The options that the commands share, and the table and model that they describe."""

import csv
from pathlib import Path
from typing import Annotated, Any

import typer

from taskgrove._refitting import with_priors
from taskgrove.datasets import Tasks
from taskgrove.datasets._errors import InputError
from taskgrove.datasets._frames import select
from taskgrove.datasets._tables import read_table, read_text
from taskgrove.inference._methods import METHODS
from taskgrove.models import Tree
from taskgrove.models._diffusing import Diffusing
from taskgrove.models._names import MODELS, Story, model_named


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


Table = Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV or TSV file with a header.")]
Out = Annotated[Path, option("DIR", "The folder for the results.")]
Target = Annotated[str, option("COL", "The column to predict.", "--target")]
Task = Annotated[str, option("COL", "The column that names each row's task.", "--task")]
Features = Annotated[str | None, option("A,B", "The columns to use. Default: all.")]
Model = Annotated[str, option("NAME", f"One of {', '.join(MODELS)}.")]
Method = Annotated[str, option("NAME", f"One of {', '.join(METHODS)}.")]
Seed = Annotated[int, option("N", "The same seed gives the same answer.")]
Categorical = Annotated[str | None, option("A,B", "Features whose numbers are codes.")]
Likelihood = Annotated[
    str | None, option("NAME", "gaussian or logistic. Default: logistic for two values.")
]
Positive = Annotated[str | None, option("VALUE", "A binary target's positive class.")]
Missing = Annotated[str, option("HOW", "error, or drop to drop incomplete rows.")]
KnownTree = Annotated[Path | None, option("FILE", "A known tree of the tasks, in Newick.")]
Inputs = Annotated[
    str | None, option("HOW", "joint if the features guide the tree too, or tree if they alone do.")
]


def _names(text: str | None) -> list[str] | None:
    """Names between commas, where one that holds a comma is in double quotes."""
    if text is None:
        return None
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name]


def chosen_model(name: str, tree: Path | None, inputs: str | None) -> Story:
    model = model_named(name)
    if tree is None and inputs is None:
        return model
    if not isinstance(model, Diffusing):
        flag = "--tree" if tree else "--inputs"
        raise InputError(
            f"{flag} goes with the model weight-diffusion or scale-diffusion, not {name}."
        )
    known = None if tree is None else Tree.from_newick(read_text(tree)).rescaled()
    return with_priors(model, {"tree": known, "inputs": inputs})


def read_tasks(
    table: Path, target: str, task: str, features: str | None, categorical: str | None, **how: Any
) -> Tasks:
    codes, chosen = _names(categorical) or [], _names(features)
    frame = read_table(table, [task, *codes], [target, *(chosen or [])], rest=chosen is None)
    frame = frame.astype(dict.fromkeys(select(frame, codes).columns, "category"))
    return Tasks.from_frame(frame, target, task, chosen, **how)
