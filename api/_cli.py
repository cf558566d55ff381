"""The command line. Results go to stdout, and progress and warnings to stderr."""

import io
import sys
import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import taskgrove as tg
from taskgrove import _cli_options as options
from taskgrove._outputs import (
    FILES,
    VALIDATION_FILES,
    check_folder,
    group_lines,
    to_csv,
    write_files,
    write_validation,
)
from taskgrove.datasets._errors import InputError, listing
from taskgrove.datasets._tables import read_table
from taskgrove.inference import NUTS
from taskgrove.inference._routines import check_pairing

_DEMO_ROWS = 30
_DEMO_MODELS = ("weight-diffusion", "yu", "independent", "pooled")

app = typer.Typer(
    help="Fit a model for each of many related tasks, and learn which should share strength.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _note(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def _finish(result: tg.Fit, out: Path, errors: dict[str, float]) -> None:
    write_files(result, out, errors)
    print(*group_lines(result), f"\nWrote {', '.join(FILES)} to {out}", sep="\n")


@app.command()
def demo(out: options.Out = Path("taskgrove-demo")) -> None:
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


@app.command()
def fit(
    table: options.Table,
    target: options.Target,
    task: options.Task,
    out: options.Out,
    features: options.Features = None,
    model: options.Model = "weight-diffusion",
    method: options.Method = "em",
    seed: options.Seed = 0,
    categorical: options.Categorical = None,
    likelihood: options.Likelihood = None,
    positive: options.Positive = None,
    missing: options.Missing = "error",
    tree: options.KnownTree = None,
    inputs: options.Inputs = None,
) -> None:
    """Fit a table, and write the fit, its weights, its tree and a report."""
    check_folder(out, [path for path in (table, tree) if path])
    story = options.chosen_model(model, tree, inputs)
    how = {"likelihood": likelihood, "positive": positive, "missing": missing}
    data = options.read_tasks(table, target, task, features, categorical, **how)
    result = tg.fit(data, story, method, seed)
    _describe(model, data)
    print(result.diagnostics, end="\n\n" if result.tree else "\n")
    _finish(result, out, {})


def _describe(model: str, data: tg.Tasks) -> None:
    print(f"Fitted {model} to {len(data):,} rows in {len(data.tasks):,} tasks.")
    print(f"Features: {listing(data.features, 12) or 'none'}; {data._schema.target}.")


@app.command()
def validate(
    table: options.Table,
    target: options.Target,
    task: options.Task,
    out: options.Out = Path("taskgrove-validation"),
    features: options.Features = None,
    model: options.Model = "weight-diffusion",
    method: Annotated[
        str, options.option("NAME", "The routine to check: em, laplace-em or hard-em.")
    ] = "em",
    seed: options.Seed = 0,
    categorical: options.Categorical = None,
    likelihood: options.Likelihood = None,
    positive: options.Positive = None,
    missing: options.Missing = "error",
    tree: options.KnownTree = None,
    inputs: options.Inputs = None,
    warmup: Annotated[int, options.option("N", "MCMC's tuning steps, a chain.")] = NUTS.warmup,
    draws: Annotated[int, options.option("N", "MCMC's kept steps, a chain.")] = NUTS.draws,
    target_accept: Annotated[
        float, options.option("P", "Raise it if draws diverge.")
    ] = NUTS.target_accept,
    whole: Annotated[bool, typer.Option("--whole", help="Never take a subsample.")] = False,
) -> None:
    """Fit a table by EM and by MCMC, and say whether and where they differ."""
    check_folder(out, [path for path in (table, tree) if path], VALIDATION_FILES)
    sampler = NUTS(warmup=warmup, draws=draws, target_accept=target_accept)
    if method == "nuts":
        raise InputError("--method names the routine to check: em, laplace-em or hard-em.")
    story = options.chosen_model(model, tree, inputs)
    how = {"likelihood": likelihood, "positive": positive, "missing": missing}
    data = options.read_tasks(table, target, task, features, categorical, **how)
    check_pairing(story, sampler)
    result = tg.validate(tg.fit(data, story, method, seed), method=sampler, subsample=not whole)
    write_validation(result, out)
    _describe(model, data)
    print(f"\n{result.verdict}\n\nWrote {', '.join(VALIDATION_FILES)} to {out}")


@app.command()
def predict(
    saved: Annotated[Path, typer.Argument(metavar="FIT", help="A fit.nc that `fit` wrote.")],
    table: options.Table,
    prob: Annotated[float, options.option("P", "The probability that an interval holds.")] = 0.9,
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
