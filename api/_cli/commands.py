"""The command line. Results go to stdout, and progress and warnings to stderr.

Each command imports what it needs, so that `--help` waits for no numerical library.
"""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import taskgrove as tg
from taskgrove._cli import options as options
from taskgrove._cli import tagger as _cli_tagger
from taskgrove._cli.destinations import (
    COMPARISON_FILES,
    FILES,
    FOUND_FILE,
    TERM_FILES,
    VALIDATION_FILES,
    check_folder,
    term_files_of,
)
from taskgrove._cli.stdout import checked_stdout
from taskgrove._core import (
    Helper,
    InputError,
    has_a_spare_core,
    quoted,
    start_quickly,
)

app = typer.Typer(
    help="Fit a model for each of many related tasks, and learn which should share strength.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(_cli_tagger.app, name="tagger")


def _note(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


@app.command()
def demo(out: options.Out = Path("taskgrove-demo"), quick: options.Quick = False) -> None:
    """Fit hourly bicycle rentals, and compare with the simpler models."""
    with Helper(not quick and has_a_spare_core()) as helper:
        from taskgrove._cli.demo import run_demo

        run_demo(out, quick, helper)


@app.command()
@options.with_groups
def fit(
    source: options.Source,
    out: options.Out,
    fitting: options.Fitting,
    method: options.Method = "em",
    quick: options.Quick = False,
    prob: options.Prob = 0.9,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a table, and write the fit, its weights, its tree and a report."""
    with Helper(not quick and not source.table.is_dir() and has_a_spare_core()) as helper:
        from taskgrove._cli.schedulers import check_needs_scheduler, connected

        sources = [path for path in (source.table, fitting.tree) if path]
        check_folder(out, sources)
        check_needs_scheduler(source.table, scheduler)
        # A bad file is refused before the slow imports, and a bad model before a folder is read.
        data = None if source.table.is_dir() else source.read()
        from taskgrove._cli.outputs import description, finish
        from taskgrove._estimates import checked_probability
        from taskgrove._fit import record_of
        from taskgrove._report import start_checking
        from taskgrove.datasets._encoding import Search
        from taskgrove.datasets._tasks import table_of

        checked_probability(prob)
        chosen, routine = fitting.chosen(method)
        with connected(scheduler):
            data = source.read() if data is None else data
            schema = table_of(data).schema
            is_wanted = schema.structure.search is Search.WANTED
            if_found = (TERM_FILES[1], FOUND_FILE) if is_wanted else ()
            check_folder(out, sources, [*term_files_of(schema), *if_found])
            start_checking(helper, table_of(data), chosen, routine, fitting.seed)
            result = tg.fit(data, chosen, routine, fitting.seed)
            record = record_of(result)
            start_checking(helper, table_of(data), record.model, routine, fitting.seed, record)
            # The means read a sample of a folder's rows, which the cluster should gather.
            print(description(fitting.model, data))
            finish(result, out, quick, {}, helper, [result.summary(prob=prob)], prob)


@app.command()
def refit(
    saved: options.Saved,
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="The fit's own rows, and then the new ones.")
    ],
    out: options.Out,
    quick: options.Quick = False,
    prob: options.Prob = 0.9,
    sheet: options.Sheet = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a saved fit's model to a larger table, starting from it, and write what `fit` writes."""
    from taskgrove._cli.outputs import description, finish
    from taskgrove._cli.schedulers import check_needs_scheduler, connected
    from taskgrove._estimates import checked_probability
    from taskgrove._fit import read_again, record_of
    from taskgrove.datasets._readers import FileOptions
    from taskgrove.datasets._tasks import tasks_of
    from taskgrove.models._zoo import name_of

    checked_probability(prob)
    check_needs_scheduler(table, scheduler)
    earlier = tg.load(saved)
    schema = record_of(earlier).schema
    check_folder(out, [table], [*FILES, *term_files_of(schema)])
    with connected(scheduler):
        data = tasks_of(read_again(schema, table, FileOptions(sheet, separator, decimal, encoding)))
        result = earlier.refit(data=data)
        print(description(name_of(result.model), data))
        with Helper(False) as helper:
            finish(result, out, quick, {}, helper, [result.summary(prob=prob)], prob)


@app.command()
@options.with_groups
def compare(
    source: options.Source,
    models: Annotated[str, options.option("A,B", "The models' names.")] = ",".join(
        options.USUAL_MODELS
    ),
    folds: Annotated[
        str, options.option("N", "How many folds, or loo to leave out each row.")
    ] = "5",
    by: Annotated[
        str, options.option("HOW", "What to hold out: rows, whole tasks, or their labels.")
    ] = "rows",
    time: Annotated[
        str | None, options.option("COL", "Go forward in this column: train on the past only.")
    ] = None,
    loss: Annotated[
        str | None, options.option("NAME", "squared or log. Default: squared if Gaussian.")
    ] = None,
    likelihoods: Annotated[
        str | None, options.option("A,B", "Try every model under these likelihoods, or auto.")
    ] = None,
    seed: options.Seed = 0,
    noise_spread: options.NoiseSpread = None,
    inputs: options.Inputs = None,
    out: Annotated[
        Path | None, options.path_option("DIR", "A folder for CSV files and plots.")
    ] = None,
    jobs: Annotated[
        int | None, options.option("N", "How many folds to fit at once; -1 for one a core.")
    ] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Cross-validate models, and show each task's gain or loss from sharing."""
    from taskgrove._cli.outputs import gain_lines, paragraph, write_comparison
    from taskgrove._cli.schedulers import joblib_on
    from taskgrove.datasets._tasks import table_of

    if out is not None:
        check_folder(out, [source.table], COMPARISON_FILES)
    candidates = {k: options.chosen_model(k, noise_spread) for k in options.names(models) or ()}
    if inputs is not None:
        # Beside the plain ones, to show what the inputs add. With no tree, the first is refused.
        for name in [k for k in candidates if hasattr(candidates[k], "inputs")] or [*candidates][
            :1
        ]:
            candidates[f"{name}, inputs {inputs}"] = options.chosen_model(
                name, noise_spread, None, inputs
            )
    data = source.read_file("compare", time)
    with joblib_on(scheduler):
        result = tg.compare(
            data,
            candidates,
            folds=int(folds) if folds.lstrip("-").isdecimal() else folds,
            by=by,
            loss=loss,
            seed=seed,
            n_jobs=jobs,
            time=time,
            likelihoods=options.names(likelihoods),
        )
    print(result)
    paragraph(gain_lines(result, table_of(data).schema.task_column))
    if out is not None:
        write_comparison(result, out)
        print(f"\nWrote {', '.join(COMPARISON_FILES)} to {out}")


@app.command()
@options.with_groups
def explore(
    source: options.OptionalSource,
    model: options.Model = "weight-diffusion",
    seed: options.Seed = 0,
    noise_spread: options.NoiseSpread = None,
    tree: options.KnownTree = None,
    tree_share: options.TreeShare = None,
    port: Annotated[int, options.option("N", "The port. Default: any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the page.")] = True,
) -> None:
    """Change priors in a local web page, and watch the fit follow. Without a table, bikeshare."""
    from taskgrove._explore import explorer_for

    chosen = options.chosen_model(model, noise_spread, tree, None, tree_share)
    if source.table is None and (given := source.given()):
        raise InputError(f"--{next(iter(given))} goes with a table. Name its file first.")
    data, code = (
        (None, "") if source.table is None else (source.read_file("explore"), source.code())
    )
    explorer_for(data, code, chosen, None, seed).serve(port, browser=browser)


@app.command()
@options.with_groups
def validate(
    source: options.Source,
    fitting: options.Fitting,
    out: options.Out = Path("taskgrove-validation"),
    method: Annotated[
        str, options.option("NAME", "The routine to check: em, laplace-em or hard-em.")
    ] = "em",
    warmup: Annotated[int, options.option("N", "MCMC's tuning steps, a chain.")] = 500,
    draws: Annotated[int, options.option("N", "MCMC's kept steps, a chain.")] = 1000,
    target_accept: Annotated[float, options.option("P", "Raise it if draws diverge.")] = 0.9,
    whole: Annotated[bool, typer.Option("--whole", help="Never take a subsample.")] = False,
) -> None:
    """Fit a table by EM and by MCMC, and say whether and where they differ."""
    from taskgrove._cli.outputs import description, write_validation
    from taskgrove.inference._base import NUTS, check_pairing

    check_folder(out, [path for path in (source.table, fitting.tree) if path], VALIDATION_FILES)
    sampler = NUTS(warmup=warmup, draws=draws, target_accept=target_accept)
    if method == "nuts":
        raise InputError("--method names the routine to check: em, laplace-em or hard-em.")
    chosen, routine = fitting.chosen(method)
    data = source.read_file("validate")
    check_pairing(chosen, sampler)
    result = tg.validate(
        tg.fit(data, chosen, routine, fitting.seed), method=sampler, subsample=not whole
    )
    write_validation(result, out)
    print(description(fitting.model, data))
    print(f"\n{result.verdict}\n\nWrote {', '.join(VALIDATION_FILES)} to {out}")


@app.command()
def predict(
    saved: options.Saved,
    table: options.Table,
    prob: options.Prob = 0.9,
    kind: Annotated[
        str, options.option("KIND", "What the interval is for: a new y, or its mean.")
    ] = "y",
    sheet: options.Sheet = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Print each row's task, prediction and interval as CSV, in the table's order.

    Ratings also get each one's probability. Several targets each get their own three columns.
    Without the column of the task or of a grouping, the rows stand for that whole population.
    """
    from taskgrove._cli.predicted_csv import of_file, of_folder
    from taskgrove._cli.schedulers import check_needs_scheduler, connected
    from taskgrove._fit import record_of
    from taskgrove.datasets._readers import FileOptions

    check_needs_scheduler(table, scheduler)
    result = tg.load(saved)
    how = FileOptions(sheet, separator, decimal, encoding)
    interval = {"prob": prob, "kind": kind}
    with connected(scheduler) as client:
        if table.is_dir():
            sys.stdout.writelines(of_folder(result, table, interval, client, how))
        else:
            sys.stdout.write(of_file(result, table, interval, how))
    if result.positive is not None:
        target = record_of(result).schema.target.name
        _note(f"Predicting the probability that {quoted(target)} is {quoted(result.positive)}.")


@app.command()
def means(
    saved: options.Saved,
    column: Annotated[
        str | None, typer.Argument(metavar="COLUMN", help="One of the table's. Default: overall.")
    ] = None,
    by: Annotated[str | None, options.option("A,B", "Give it at each value of these.")] = None,
    at: Annotated[
        list[str] | None,
        options.option("COL=A,B", "Set a column to these values. May be repeated."),
    ] = None,
    differences: Annotated[
        bool, typer.Option("--differences", help="Give each pair's difference.")
    ] = False,
    slopes: Annotated[bool, typer.Option("--slopes", help="Give the column's slope.")] = False,
    data: Annotated[Path | None, options.path_option("TABLE", "The training rows again.")] = None,
    over: Annotated[
        str | None, options.option("HOW", "rows, or grid. Default: rows with --data, or else grid.")
    ] = None,
    scale: Annotated[str, options.option("NAME", "response, link or probability.")] = "response",
    prob: options.Prob = 0.9,
    adjust: Annotated[
        bool, typer.Option(help="Whether differences allow for the pairs' number.")
    ] = True,
    sheet: options.Sheet = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Print a saved fit's marginal means, their differences or their slopes, as CSV."""
    if differences and slopes:
        raise InputError("Choose --differences or --slopes, not both.")
    if (differences or slopes) and column is None:
        raise InputError("Name the column whose differences or slopes you want, after FIT.")
    if not (adjust or differences):
        raise InputError("--no-adjust goes with --differences.")
    if data is None and (sheet or separator or decimal or encoding or over == "rows"):
        raise InputError("--over rows, and the options of a file, go with --data TABLE.")
    from taskgrove import _questions
    from taskgrove._cli.asking import indexed_csv, settings
    from taskgrove._fit import record_of, training_of
    from taskgrove.datasets._readers import FileOptions

    result = tg.load(saved)
    table = training_of(result, data, FileOptions(sheet, separator, decimal, encoding))
    inquiry = _questions.Inquiry(record_of(result), table)
    over = over or ("grid" if data is None else "rows")
    question = _questions.Question(
        options.names(by), settings(at or [], list(inquiry.inputs)), over, scale, prob
    )
    if differences:
        answer = _questions.differences(inquiry, column, question, adjust)
    else:
        answer = (_questions.slopes if slopes else _questions.means)(inquiry, column, question)
    sys.stdout.write(indexed_csv(answer.table))
    where = "over the training rows"
    if over == "grid":
        where = "over a balanced grid, with numbers at their means"
    _note(f"These are for {answer.scale.title}, averaged {where}.")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    _note(f"Warning: {message}")


def main() -> None:
    """Bad input ends with one message and status 2."""
    start_quickly()
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        # Under --jobs, joblib takes compiled code for a leak, and replaces a worker at no loss.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        try:
            with checked_stdout():
                app(prog_name="taskgrove")
        except BrokenPipeError:  # whoever was reading has had enough
            sys.exit(1)
        except InputError as error:
            _note(f"Error: {error}")
            sys.exit(2)
        except OSError as error:
            _note(f"Error: cannot use {error.filename or 'the output'}: {error.strerror}.")
            sys.exit(2)
