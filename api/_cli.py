"""The command line. Results go to stdout, and progress and warnings to stderr."""

import csv
import io
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import taskgrove as tg
from taskgrove._outputs import FILES, check_folder, group_lines, to_csv, write_files
from taskgrove.datasets._errors import InputError, listing
from taskgrove.datasets._frames import select
from taskgrove.datasets._tables import read_table, read_text
from taskgrove.models._names import MODELS, model_named

_DEMO_ROWS = 30
_DEMO_MODELS = ("weight-diffusion", "yu", "independent", "pooled")

app = typer.Typer(
    help="Fit a model for each of many related tasks, and learn which should share strength.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Table = Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV or TSV file with a header.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def _note(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def _finish(result: tg.Fit, out: Path, errors: dict[str, float]) -> None:
    write_files(result, out, errors)
    print(*group_lines(result), f"\nWrote {', '.join(FILES)} to {out}", sep="\n")


@app.command()
def demo(out: Out = Path("taskgrove-demo")) -> None:
    """Fit hourly bicycle rentals, and compare with the simpler models."""
    check_folder(out)
    train, test = tg.datasets.load("bikeshare").split(_DEMO_ROWS)
    fits = {}
    for name in _DEMO_MODELS:
        _note(f"Fitting {name}")
        fits[name] = tg.fit(train, name)
    errors = {k: float(np.sqrt(np.mean((f.predict(test) - test.y) ** 2))) for k, f in fits.items()}

    print("\nBicycle rentals in Washington, DC (Fanaee-T and Gama 2013): one task for each hour.")
    print(f"Trained on {_DEMO_ROWS} rows an hour, and tested on the other {len(test):,}.\n")
    print(f"{'Model':18}Held-out error (RMSE of log rentals)")
    print(
        *(f"{name:18}{errors[name]:.4f}" for name in sorted(errors, key=errors.__getitem__)),
        "",
        sep="\n",
    )
    _finish(fits["weight-diffusion"], out, errors)


def _names(text: str | None) -> list[str] | None:
    """Names between commas, where one that holds a comma is in double quotes."""
    if text is None:
        return None
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name]


def _model(name: str, tree: Path | None) -> Any:
    model = model_named(name)
    if tree is None:
        return model
    if not isinstance(model, tg.models.WeightDiffusion):
        raise InputError(f"--tree goes with the model weight-diffusion, not {name}.")
    return tg.models.WeightDiffusion(tree=tg.Tree.from_newick(read_text(tree)).rescaled())


@app.command()
def fit(
    table: Table,
    target: Annotated[str, _option("COL", "The column to predict.", "--target")],
    task: Annotated[str, _option("COL", "The column that names each row's task.", "--task")],
    out: Out,
    features: Annotated[str | None, _option("A,B", "The columns to use. Default: all.")] = None,
    model: Annotated[str, _option("NAME", f"One of {', '.join(MODELS)}.")] = "weight-diffusion",
    method: Annotated[str, _option("NAME", "The fitting routine.")] = "em",
    seed: Annotated[int, _option("N", "The same seed gives the same answer.")] = 0,
    categorical: Annotated[str | None, _option("A,B", "Features whose numbers are codes.")] = None,
    likelihood: Annotated[
        str | None, _option("NAME", "gaussian or logistic. Default: logistic for two values.")
    ] = None,
    positive: Annotated[str | None, _option("VALUE", "A binary target's positive class.")] = None,
    missing: Annotated[str, _option("HOW", "error, or drop to drop incomplete rows.")] = "error",
    tree: Annotated[Path | None, _option("FILE", "A known tree of the tasks, in Newick.")] = None,
) -> None:
    """Fit a table, and write the fit, its weights, its tree and a report."""
    check_folder(out, [path for path in (table, tree) if path])
    story, codes = _model(model, tree), _names(categorical) or []
    chosen = _names(features)
    frame = read_table(table, [task, *codes], [target, *(chosen or [])], rest=chosen is None)
    frame = frame.astype(dict.fromkeys(select(frame, codes).columns, "category"))
    data = tg.Tasks.from_frame(
        frame,
        target,
        task,
        chosen,
        likelihood=likelihood,
        positive=positive,
        missing=missing,
    )
    result = tg.fit(data, story, method, seed)
    print(f"Fitted {model} to {len(data):,} rows in {len(data.tasks):,} tasks.")
    print(f"Features: {listing(data.features, 12) or 'none'}; {data._schema.target}.")
    print(result.diagnostics, end="\n\n" if result.tree else "\n")
    _finish(result, out, {})


@app.command()
def predict(
    saved: Annotated[Path, typer.Argument(metavar="FIT", help="A fit.nc that `fit` wrote.")],
    table: Table,
    prob: Annotated[float, _option("P", "The probability that an interval holds.")] = 0.9,
) -> None:
    """Print each row's task, prediction and interval as CSV, in the table's order."""
    result = tg.load(saved)
    schema = result._schema
    levelled = [column.name for column in schema.columns if column.levels is not None]
    names = [column.name for column in schema.columns]
    frame = read_table(table, [schema.task_column, *levelled], names, rest=False)
    lower, upper = result.predict_interval(frame, prob=prob).T
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tg.TaskgroveWarning)  # they have just been given
        columns = {"prediction": result.predict(frame), "lower": lower, "upper": upper}
    if result.positive is not None:
        _note(f"Predicting the probability that {schema.target.name!r} is {result.positive!r}.")
    tasks = frame[schema.task_column].to_numpy()
    sys.stdout.write(to_csv(pd.DataFrame(columns, index=tasks), schema.task_column))


def main() -> None:
    """Bad input ends with one message and status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _note(f"Warning: {message}")
        try:
            app(prog_name="taskgrove")
        except InputError as error:
            _note(f"Error: {error}")
            sys.exit(2)
        except OSError as error:
            _note(f"Error: cannot use {error.filename or 'the output'}: {error.strerror}.")
            sys.exit(2)
