"""The options that the commands share, and the table and model that they describe."""

import csv
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import taskgrove as tg
from taskgrove._core import STDIN, InputError, read_text, user_path

# The help spells out the tables of names, whose modules are slow to import. A test ties them.
MODELS = (
    "weight-diffusion",
    "scale-diffusion",
    "yu",
    "xue",
    "matrix-stick-breaking",
    "independent",
    "pooled",
    "feda",
    "bickel",
)
USUAL_MODELS = ("weight-diffusion", "yu", "independent", "pooled")
METHODS = ("em", "nuts", "laplace-em", "hard-em")
LIKELIHOODS = (
    "gaussian",
    "logistic",
    "poisson",
    "negative-binomial",
    "binomial",
    "student-t",
    "ordinal",
    "gamma",
    "lognormal",
    "weibull",
    "beta",
    "tweedie",
    "beta-binomial",
    "negative-binomial-1",
    "categorical",
)
CORPUS_FORMATS = ("conllu", "columns", "inline", "text")
TAGGED_OUTPUTS = ("columns", "inline", "csv", "jsonl")
_SAID_BY_A_FORMULA = ("target", "features", "categorical", "varying", "groupings", "smooth")


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def at_home(path: Path | None) -> Path | None:
    """A shell leaves the ~ of `--out=~/x` as it is."""
    return None if path is None else user_path(path)


def path_option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, callback=at_home)


_TABLE = typer.Argument(
    metavar="TABLE",
    help="A CSV, TSV, Excel or Parquet file, or - for stdin; for fit and predict, also a Parquet "
    "folder.",
    callback=at_home,
)
_TARGET = option("COL", "The column to predict; or A,B with no --task, each a task.", "--target")
_TASK = option(
    "COL", "The column that names each row's task; or one of --formula's groupings.", "--task"
)

Table = Annotated[Path, _TABLE]
Out = Annotated[Path, path_option("DIR", "The folder for the results.")]
Features = Annotated[str | None, option("A,B", "The columns to use. Default: all.")]
Model = Annotated[str, option("NAME", f"One of {', '.join(MODELS)}.")]
Method = Annotated[str, option("NAME", f"One of {', '.join(METHODS)}.")]
Seed = Annotated[int, option("N", "The same seed gives the same answer.")]
Prob = Annotated[float, option("P", "The probability that an interval holds.")]
Saved = Annotated[
    Path, typer.Argument(metavar="FIT", help="A fit.nc, or the folder that `fit` wrote.")
]
Categorical = Annotated[str | None, option("A,B", "Features whose numbers are codes.")]
Formula = Annotated[
    str | None,
    option("TEXT", "As in lme4: 'y ~ x + (x | site)'. It names the target and the task."),
]
Varying = Annotated[
    str | None,
    option("A,B", "The features whose weights vary by task, or intercept for none. Default: all."),
]
Groupings = Annotated[str | None, option("A,B", "Further columns of labels, crossed or nested.")]
Smooth = Annotated[
    str | None,
    option(
        "A,B",
        "The features that get a curve, or '' for none. By default they are found.",
    ),
]
Likelihood = Annotated[
    str | None, option("NAME", f"One of {', '.join(LIKELIHOODS)}. Default: by the target.")
]
Link = Annotated[
    str | None, option("NAME", "logit, probit or cloglog, for classes, trials or ratings.")
]
Censored = Annotated[
    str | None, option("COL", "Which targets are only bounds: left, right or none; or -1, 1 or 0.")
]
Offset = Annotated[str | None, option("COL", "What is added to each row's linear predictor.")]
Exposure = Annotated[str | None, option("COL", "What each count is out of, such as days.")]
Trials = Annotated[str | None, option("COL", "How many trials the successes are out of.")]
SampleWeight = Annotated[
    str | None, option("COL", "Each row's weight: repeats if whole numbers, or else relative.")
]
RelativeWeights = Annotated[
    bool | None, typer.Option(help="Whether the weights are scaled to a mean of 1, or are repeats.")
]
NA = Annotated[
    str | None,
    option("A,B", "The codes for missing, or '' for none. Default: NA, a far 999, ...", "--na"),
]
ZeroFormula = Annotated[
    str | None, option("TEXT", "The log odds of an extra zero: '~ 1', '~ age'.")
]
HurdleFormula = Annotated[
    str | None, option("TEXT", "The log odds of any zero, in a hurdle model.")
]
DispersionFormula = Annotated[
    str | None, option("TEXT", "The log of the noise's sd, or of the likelihood's parameter.")
]
KnownSE = Annotated[str | None, option("COL", "Each row's known sd, as in a meta-analysis.")]
Order = Annotated[str | None, option("A,B", "An ordinal target's ratings, from the lowest.")]
Positive = Annotated[str | None, option("VALUE", "A binary target's positive class.")]
Missing = Annotated[
    str, option("HOW", "error; drop incomplete rows; or unlabelled, to keep those with no target.")
]
Sheet = Annotated[str | None, option("NAME", "A workbook's sheet. Default: the one that fits.")]
Separator = Annotated[str | None, option("CHAR", "What stands between cells. Default: found.")]
Decimal = Annotated[str | None, option("CHAR", "The decimal mark. Default: what the file proves.")]
Encoding = Annotated[
    str | None, option("NAME", "A text file's, such as cp1250. Default: Unicode, or else cp1252.")
]
NoiseSpread = Annotated[
    float | None,
    option(
        "SD", "How far each task's noise strays, in logs. 0 is one noise. By default, as needed."
    ),
]
Quick = Annotated[
    bool, typer.Option("--quick", help="Leave the baselines and other priors out of the report.")
]
Scheduler = Annotated[
    str | None, option("ADDRESS", "A Dask scheduler, to do the work on its cluster.")
]
KnownTree = Annotated[Path | None, path_option("FILE", "A known tree of the tasks, in Newick.")]
Inputs = Annotated[
    str | None, option("HOW", "joint if the features guide the tree too, or tree if they alone do.")
]


TreeShare = Annotated[
    str | None,
    option("SHARE", "How much follows the tree: 0 to 1, or learn. Default: learn; 1 for --tree."),
]
PaperPriors = Annotated[
    bool, typer.Option("--paper-priors", help="Use the priors of Daumé (2009), not the defaults.")
]
TreeSearch = Annotated[str, option("HOW", "How em finds its trees: sample, or greedy.")]
Sweeps = Annotated[int | None, option("N", "The tree sampler's length. Default: by the size.")]


def names(text: str | None) -> list[str] | None:
    """Names between commas, where one that holds a comma is in double quotes."""
    if text is None:
        return None
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name]


def chosen_model(
    name: str,
    noise_spread: float | None,
    tree: Path | None = None,
    inputs: str | None = None,
    tree_share: str | None = None,
    paper_priors: bool = False,
) -> Any:
    from taskgrove.models._editing import from_paper, with_priors
    from taskgrove.models._zoo import model_named, traits_of

    model: Any = from_paper(name) if paper_priors else model_named(name)
    if noise_spread not in (None, model.noise_spread):  # not every model has it as a field
        model = with_priors(model, {"noise_spread": noise_spread})
    if tree_share is not None:
        model = with_priors(model, {"tree_share": _share(tree_share)})
    if tree is None and inputs is None:
        return model
    if not traits_of(model).has_tree:
        flag = "--tree" if tree else "--inputs"
        raise InputError(
            f"{flag} goes with the model weight-diffusion or scale-diffusion, not {name}."
        )
    known = None if tree is None else tg.Tree.from_newick(read_text(tree)).rescaled()
    return with_priors(model, {"tree": known, "inputs": inputs})


def _share(text: str) -> Any:
    from taskgrove.models._priors import closed_form

    try:
        return closed_form("Beta", 1, 1) if text == "learn" else float(text)
    except ValueError:
        raise InputError(
            f"--tree-share takes a number from 0 to 1, or learn, not {text!r}."
        ) from None


@dataclass(frozen=True)
class Fitting:
    """A model, and the settings of the routine that fits it."""

    model: Model = "weight-diffusion"
    seed: Seed = 0
    noise_spread: NoiseSpread = None
    tree: KnownTree = None
    inputs: Inputs = None
    tree_share: TreeShare = None
    paper_priors: PaperPriors = False
    tree_search: TreeSearch = "sample"
    sweeps: Sweeps = None

    def chosen(self, method: str) -> tuple[Any, Any]:
        """Return the model, and the routine of this name."""
        from taskgrove.inference._base import EM, checked_method

        model = chosen_model(
            self.model,
            self.noise_spread,
            self.tree,
            self.inputs,
            self.tree_share,
            self.paper_priors,
        )
        settings = EM(tree_search=self.tree_search, sweeps=self.sweeps)
        if method != "em" and settings != EM():
            raise InputError(f"--tree-search and --sweeps go with the method em, not {method}.")
        return model, settings if method == "em" else checked_method(method)


@dataclass(frozen=True)
class Source:
    """A table, and how to read it."""

    table: Table
    target: Annotated[str | None, _TARGET] = None
    task: Annotated[str | None, _TASK] = None
    formula: Formula = None
    features: Features = None
    categorical: Categorical = None
    likelihood: Likelihood = None
    link: Link = None
    censored: Censored = None
    positive: Positive = None
    missing: Missing = "error"
    sheet: Sheet = None
    separator: Separator = None
    decimal: Decimal = None
    encoding: Encoding = None
    varying: Varying = None
    groupings: Groupings = None
    smooth: Smooth = None
    offset: Offset = None
    exposure: Exposure = None
    trials: Trials = None
    sample_weight: SampleWeight = None
    se: KnownSE = None
    order: Order = None
    na: NA = None
    relative_weights: RelativeWeights = None
    zero_formula: ZeroFormula = None
    hurdle_formula: HurdleFormula = None
    dispersion_formula: DispersionFormula = None

    @property
    def _outcomes(self) -> list[str] | None:
        """The several targets, where there is no task."""
        found = names(self.target) or []
        return found if self.task is None and len(found) > 1 else None

    def given(self) -> dict[str, Any]:
        """The keywords for `Tasks.from_file` or `from_formula` that do not hold their defaults."""
        values = vars(self) | {
            "target": self._outcomes or self.target,
            "order": names(self.order),
            "na": names(self.na),
            "features": names(self.features),
            "categorical": names(self.categorical),
            "varying": names(self.varying),
            "groupings": names(self.groupings),
            "smooth": self.smooth if self.smooth == "auto" else names(self.smooth),
        }
        return {k: v for k, v in values.items() if k != "table" and v != getattr(Source, k, None)}

    def read_file(self, command: str, time: str | None = None) -> "tg.Tasks":
        if self.table.is_dir():
            raise InputError(
                f"{command} needs the rows in memory, and {self.table} is a folder, which only fit "
                "and predict read. Name one file, such as a sample of the rows."
            )
        return self.read(time)

    def _check(self) -> None:
        if self.formula is None and None in (self.target, self.task) and not self._outcomes:
            raise InputError("A table needs both --target COL and --task COL, or else --formula.")
        for name in _SAID_BY_A_FORMULA if self.formula is not None else ():
            if name in self.given():
                raise InputError(f"--formula says which columns do what, so leave out --{name}.")

    def read(self, time: str | None = None) -> "tg.Tasks":
        """`time` is a further column to keep, which need not be a feature."""
        from taskgrove.datasets._encoding import Roles
        from taskgrove.datasets._readers import FileOptions
        from taskgrove.datasets._tasks import table_at, table_by_formula, tasks_of

        self._check()
        given = self.given()
        reading = FileOptions(*(given.pop(name, None) for name in FileOptions._fields))
        also = [] if time is None else [time]
        if self.formula is not None:
            options = {"missing": self.missing} | {k: v for k, v in given.items() if k != "formula"}
            return tasks_of(table_by_formula(self.formula, self.table, reading, options, also))
        codes = given.pop("categorical", [])
        roles = Roles.of(**{"features": None, "task": None} | given)
        return tasks_of(table_at(self.table, roles, codes, reading, also))

    def code(self) -> str:
        path = self.table if self.table == STDIN else self.table.resolve()
        given = self.given()
        first = [given.pop("formula"), str(path)] if self.formula is not None else [str(path)]
        lines = [*map(repr, first), *(f"{k}={v!r}" for k, v in given.items())]
        opening = f"data = tg.Tasks.{'from_file' if self.formula is None else 'from_formula'}(\n"
        return opening + "".join(f"    {line},\n" for line in lines) + ")"


@dataclass(frozen=True)
class OptionalSource(Source):
    table: Annotated[Path | None, _TABLE] = None  # type: ignore[assignment]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each argument that is a dataclass as the command's own options."""
    own = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(own[name].annotation).parameters
        for name, each in own.items()
        if is_dataclass(each.annotation)
    }

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        for name, fields in groups.items():
            values[name] = own[name].annotation(**{field: values.pop(field) for field in fields})
        command(**values)

    spread = [each for name in own for each in groups.get(name, {name: own[name]}).values()]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in spread]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return wrapper
