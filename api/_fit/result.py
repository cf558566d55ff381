"""`Fit`: a fitted model, in the user's labels and units."""

import os
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from taskgrove._answers import curve_table, found_table, summary_of
from taskgrove._core import whole_number, writable, write_atomically
from taskgrove._estimates import (
    autocorrelation_of,
    beside_every_part,
    checked_probability,
    component_table,
    contrast_of,
    correlation_table,
    effect_table,
    level_table,
    of_every_part,
    of_one_predictor,
    of_the_mean,
    parameter_table,
    part_named,
    task_noises,
    variation_table,
    weight_means,
    weight_sds,
)
from taskgrove._evaluation import (
    LeaveOneOut,
    ResidualCheck,
    leave_one_out,
    residual_check,
    with_residual_tests,
)
from taskgrove._fit.kinship import Kinship
from taskgrove._fit.part import Part
from taskgrove._fit.predictions import Predictions
from taskgrove._fit.questions import Questions
from taskgrove._fit.rereading import read_again
from taskgrove._questions import Inquiry, line_of, outline_of
from taskgrove._run import refitted, updated, with_other_priors
from taskgrove._state import (
    Diagnostics,
    Record,
    diagnostics_of,
    training_places,
)
from taskgrove.datasets._readers import FileOptions
from taskgrove.datasets._tables import Table
from taskgrove.datasets._tasks import Tasks, tasks_of
from taskgrove.inference._base import Method, checked_method, method_name
from taskgrove.models._zoo import name_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree


class Fit(Predictions, Questions, Kinship):
    """A fitted model, in your labels and units. `taskgrove.fit` and `taskgrove.load` return one."""

    def __init__(self, _record: Record, _table: Table | None = None, /) -> None:
        self._record = _record
        self._training = _table
        self._own_inquiry = Inquiry(_record, _table)

    def _inquiry(self, data: Any = None) -> Inquiry:
        return self._own_inquiry if data is None else Inquiry(self._record, training_of(self, data))

    @property
    def model(self) -> Any:
        """The model, with its priors."""
        return self._record.model

    @property
    def method(self) -> Method:
        """The routine, with its settings."""
        return self._record.method

    @property
    def likelihood(self) -> str:
        """Its name, such as "gaussian" or "logistic"."""
        return self._record.schema.target.family.name

    @property
    def link(self) -> str:
        """The name of the link, such as "identity", "log", "logit" or "probit"."""
        return self._record.schema.target.family.link.name

    @property
    def positive(self) -> str | None:
        """The class whose probability is predicted, or None for a target that is not binary."""
        return self._record.schema.target.positive

    @property
    def weights(self) -> pd.DataFrame:
        """The posterior means: tasks by the intercept and the features, in the user's units.

        A shared weight is the same in every row.
        """
        return beside_every_part(self._record, weight_means)

    @property
    def weights_sd(self) -> pd.DataFrame:
        """The posterior sd of each of `weights`."""
        return beside_every_part(self._record, weight_sds)

    @property
    def effects(self) -> pd.DataFrame:
        """What each feature does overall, as lme4's fixed effects say.

        The frame is indexed by term. It has `mean`, `sd`, the 90% interval's `lower` and `upper`,
        `between`, the sd among tasks, and the `df` and two-sided `p` of its t.
        A fit in log odds adds `odds_ratio` with its interval,
        and one of counts `rate_ratio`. A level is set against its column's first, at which the
        intercept stands. Several targets' effects are in sds of each.

        Examples:
            >>> import taskgrove as tg
            >>> fit = tg.fit(tg.datasets.load("bikeshare"), "yu")
            >>> bool(fit.effects.loc["rain", "upper"] < 0)
            True
        """
        return of_the_mean(self._record, effect_table)

    @property
    def variation(self) -> pd.DataFrame:
        """How far the level differs by task, at the average row, by each grouping, and by noise.

        The frame has the `sd`, its approximate 90% interval's `lower` and `upper`, and its `share`
        of the variance. For a discrete target, the noise is that of its latent scale.
        """
        return of_the_mean(self._record, variation_table)

    @property
    def components(self) -> pd.DataFrame:
        """The sd of each term that varies by the task or by another grouping, as in `VarCorr`.

        The frame is indexed by (grouping, term), and has the `sd` with its 90% interval's `lower`
        and `upper`. They are in the table's units, and an intercept's is where its slopes' columns
        are zero. The residual sd is in `variation`.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare")
            >>> fit = tg.fit(frame, "yu", formula="log_bikers ~ temp + (temp | hr)")
            >>> list(fit.components.index)
            [('hr', 'intercept'), ('hr', 'temp')]
        """
        return of_every_part(self._record, component_table)

    def part(self, name: Any) -> Part:
        """One of a row's predictors, with its own effects, components, tests and means.

        Args:
            name: "zero" under a `zero_formula` or a `hurdle_formula`; "dispersion"; "mean"; or a
                class but the first.

        Returns:
            The part, which answers as a fit of that predictor alone would.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare", tasks=[8, 12, 17])
            >>> formula = "log_bikers ~ temp + (1 | hr)"
            >>> fit = tg.fit(frame, "yu", formula=formula, dispersion_formula="~ rain")
            >>> list(fit.part("dispersion").tests().index)
            ['rain']
        """
        return Part(self, part_named(self._record, name))

    def correlations(self, grouping: str | None = None) -> pd.DataFrame:
        """The correlations among the terms of `components` that vary by one grouping.

        Args:
            grouping: The task's column, which is the default, or another grouping.

        Returns:
            A frame of terms by terms. Two terms of different bars have a correlation of 0.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare")
            >>> fit = tg.fit(frame, "yu", formula="log_bikers ~ temp + (temp || hr)")
            >>> float(fit.correlations("hr").loc["intercept", "temp"])
            0.0
        """
        return correlation_table(of_one_predictor(self._record, "correlations"), grouping)

    def contrast(self, term: str, first: Any, second: Any, *, prob: float = 0.9) -> pd.Series:
        """A term in one task less that in another, from joint draws.

        The sides are taken as given. Where the same rows chose them, as they do `groups` and
        `splits`, the difference is a little overstated, and `above` is no test of the grouping.

        Args:
            term: A row of `effects` that varies by task.
            first: A task's label, or several, such as a group, which stand for their mean.
            second: Likewise.
            prob: The probability that the interval holds.

        Returns:
            The difference's `mean`, `sd`, `lower` and `upper`, and the probability that the
                first is `above` the second.

        Examples:
            >>> import taskgrove as tg
            >>> fit = tg.fit(tg.datasets.load("bikeshare", tasks=[8, 12, 17]), "yu")
            >>> float(fit.contrast("workingday", [8, 17], 12)["above"])
            1.0
        """
        return contrast_of(
            of_one_predictor(self._record, "contrast"),
            term,
            first,
            second,
            checked_probability(prob),
        )

    def summary(self, *, prob: float = 0.9) -> str:
        """What lme4's summary gives, and then the curves, the groups, the priors and any warnings.

        Args:
            prob: The probability that the intervals of the effects hold.

        Returns:
            The text.
        """
        return summary_of(self._record, self.diagnostics, checked_probability(prob))

    @property
    def noise(self) -> pd.Series | None:
        """Each task's residual sd, in the target's units, or None for a discrete target.

        Under "student-t" it is the scale times √(df / (df - 2)), or infinite for a df of 2 or less.
        """
        return task_noises(self._record)

    @property
    def parameters(self) -> pd.Series:
        """What the likelihood has learned of its own: `dispersion`, `df`, or the cut points.

        Those are named as in "2|3", and several targets' own as in "df[height]". The series is
        empty for a likelihood that has none.
        """
        return parameter_table(self._record)

    @property
    def autocorrelation(self) -> pd.Series:
        """Under a formula's `ar()`, the correlation of two residuals that are one step apart.

        The series has its `mean`, `sd`, and the 90% interval's `lower` and `upper`. Its name says
        how long a step is.

        Raises:
            InputError: If the formula has no `ar()`.
        """
        return autocorrelation_of(self._record)

    def levels(self, column: str) -> pd.DataFrame:
        """The effect of each level of a grouping, in the target's units, or in log odds.

        Args:
            column: One of the table's `groupings`.

        Returns:
            A frame indexed by level, with its `mean` and `sd`. The effects are centred on zero.
                A grouping that has slopes is indexed by (level, term).

        Examples:
            >>> import taskgrove as tg
            >>> data, _ = tg.simulate("yu", varying=[], groupings={"rater": 5})
            >>> tg.fit(data, "yu").levels("rater").shape
            (5, 2)
        """
        return level_table(of_one_predictor(self._record, "levels"), column)

    def curve(self, feature: str, *, prob: float = 0.9) -> pd.DataFrame:
        """How the average task's target follows a feature, averaged over the training rows.

        Args:
            feature: One that has a curve, or a term of `found`. It is "x:arm" for
                `s(x, by = arm)`, "x:arm=drug" for one of its levels, and "x:z" for `te(x, z)`.
            prob: The probability of the band at each point.

        Returns:
            A frame of `x`, `mean`, `lower` and `upper`, over the range of the training rows. For a
                binary target it is in log odds. The curves of a factor add its `level`, and a
                surface adds `z`. Where `by` is a number, it is the effect of one more of that.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare", tasks=[8, 12, 17])
            >>> fit = tg.fit(frame, "yu", formula="log_bikers ~ te(temp, hum) + (1 | hr)")
            >>> list(fit.curve("temp").columns)
            ['x', 'mean', 'lower', 'upper']
            >>> list(fit.curve("temp:hum").columns)
            ['x', 'z', 'mean', 'lower', 'upper']
        """
        of_one_predictor(self._record, "curve")
        line = line_of(self._inquiry(), feature, checked_probability(prob))
        return curve_table(self._record, feature, prob) if line is None else line

    @property
    def found(self) -> pd.DataFrame:
        """The curves and the interactions that were added unasked, the surest first.

        A row's name is what `curve` and `plots.curve` take. Its `kind` is "curve", "interaction"
        or "curve for each task", and it is in these `features`. Its `evidence` is a log Bayes
        factor, and its `size` a root mean square on the scale of the effects. `formula` asks a
        formula for its like. There are no rows under a formula, or where `smooth` named the curves.

        Examples:
            >>> import taskgrove as tg
            >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
            >>> tg.fit(data, "yu").found.loc["temp", "kind"]
            'curve'
        """
        return found_table(self._record)

    @property
    def loo(self) -> LeaveOneOut:
        """How well each row is predicted from the others: `log_density`, `se` and `pointwise`.

        It takes no further fit. A loaded fit needs its rows, as `fit.leave_one_out(data)`.

        Examples:
            >>> import taskgrove as tg
            >>> fit = tg.fit(tg.datasets.load("bikeshare", tasks=[8, 12, 17]), "yu")
            >>> len(fit.loo.pointwise)
            1092
        """
        return deepcopy(self._loo)

    @cached_property
    def _loo(self) -> LeaveOneOut:
        return self.leave_one_out()

    def leave_one_out(self, data: Tasks | None = None) -> LeaveOneOut:
        """Work out `loo`.

        Args:
            data: The training rows again, for a loaded fit.

        Returns:
            The `log_density`, its `se`, and each row's part, `pointwise`.
        """
        return leave_one_out(self._record, training_of(self, data))

    def check_residuals(self, data: Tasks | None = None) -> ResidualCheck:
        """Test the residuals for their scatter, zeros, tails and correlation in time.

        A row's residual is the normal score of its quantile, as predicted from the other rows.

        Args:
            data: The training rows again, for a loaded fit.

        Returns:
            The `table` of the tests, a `verdict` in plain words, and the `residuals`.

        Examples:
            >>> import taskgrove as tg
            >>> data, _ = tg.simulate("yu", likelihood="poisson")
            >>> bool(tg.fit(data, "yu").check_residuals().table["passes"].all())
            True
        """
        return residual_check(self._record, training_of(self, data))

    @cached_property
    def _tested(self) -> Record:
        return with_residual_tests(self._record, self._training)

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return diagnostics_of(self._tested)

    @property
    def diagnostics(self) -> Diagnostics:
        """Whether the method converged, its figures, and any warnings. Print it."""
        return deepcopy(self._diagnostics)  # so that an edit of its arrays leaves the fit alone

    def refit(
        self,
        *,
        data: Any = None,
        method: str | Method | None = None,
        progress: bool = True,
        **priors: Any,
    ) -> "Fit":
        """A new fit with more rows, or other priors. `em` starts from this fit's mode.

        Args:
            data: The whole table: the training rows, with any new rows, tasks and levels. It is a
                frame or a path, which is read as this fit's table was, or `Tasks`. Without it, a
                loaded fit works from its saved sums, which are exact for a continuous target.
            method: Another method. The default is this fit's.
            progress: Whether work that takes more than a few seconds shows progress on stderr.
            **priors: New values for the model's fields, such as `scale=0.1`. For a model of your
                own, they are distributions or fixed values for its sites, by name.

        Returns:
            The new fit, which is what `taskgrove.fit` gives for that table. This one is unchanged.

        Raises:
            InputError: If `data` lacks some of the training rows, as the new rows alone do.

        Examples:
            >>> import taskgrove as tg
            >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
            >>> fit = tg.fit(data, "yu")
            >>> tight = fit.refit(scale=0.01, spread=0)
            >>> tight.model.scale
            0.01

            The tasks now differ less:

            >>> bool(tight.weights["workingday"].std() < fit.weights["workingday"].std())
            True

            With a fourth hour of the day:

            >>> len(fit.refit(data=tg.datasets.load("bikeshare", tasks=[8, 12, 17, 22])).weights)
            4
        """
        record = self._record
        given = None if data is None else read_again(self._record.schema, data, FileOptions())
        routine = self.method if method is None else checked_method(method)
        if given is not None and given.labelled_count != sum(record.row_counts):
            tables = self._training, given
            return Fit(updated(record, priors, routine, tables, progress), given)
        table = training_of(self, given and tasks_of(given))
        model = with_other_priors(record, table, priors)
        return Fit(refitted(record, model, routine, table, progress), table)

    def to_arviz(
        self,
        *,
        draws: int | None = None,
        seed: int | None = None,
        log_likelihood: bool = False,
        predictive: bool | None = None,
        prior: bool = True,
        chains: int | None = None,
        hyperparameters: bool = True,
        data: Tasks | None = None,
    ) -> "DataTree":
        """The posterior, the prior, their predictives, the observed data and the sample stats.

        Args:
            draws: How many, over all chains. The default is all of MCMC's, or else 1,000
                independent ones.
            seed: For the draws. The default is the fit's.
            log_likelihood: Whether to add each row's, which `loo`, `compare` and `psense` need.
            predictive: Whether to add the two predictive groups. By default they are added unless
                one would pass 50 million values.
            prior: Whether to add the two prior groups, which take some seconds to compile.
            chains: How many chains to deal independent draws into. The default is four, if they
                go evenly.
            hyperparameters: Whether `em`'s are drawn too, which takes as long as some fits.
            data: The training rows again. Without them a loaded fit has no groups of rows.

        Returns:
            The groups, for ArviZ. `posterior["weights"]` has dims (chain, draw, task, feature), in
                the table's units.
        """
        from taskgrove._fit.exporting import Wanted, export

        seed = self._record.seed if seed is None else whole_number(seed, "seed", 0)
        count = None if draws is None else whole_number(draws, "draws", 1)
        table = training_of(self, data)
        if table is not None and (log_likelihood or predictive):
            table.in_memory("The log likelihood" if log_likelihood else "A predictive group")
        chains = None if chains is None else whole_number(chains, "chains", 1)
        wanted = Wanted(prior, predictive, log_likelihood, chains, hyperparameters)
        return export(self._record, table, count, seed, wanted)

    def plot_tree(self) -> "Figure":
        """Draw the tree, with support, beside a heat map of the weights.

        Returns:
            A matplotlib figure.
        """
        from taskgrove._report import tree_figure

        return tree_figure(self._record)

    def report(
        self,
        path: str | os.PathLike[str] = "report.html",
        *,
        data: Tasks | None = None,
        quick: bool = False,
        prob: float = 0.9,
        progress: bool = True,
    ) -> None:
        """Write one self-contained HTML file, which opens with a summary in plain words.

        Args:
            path: The file to write.
            data: The training rows again, for a loaded fit.
            quick: Whether to leave out the comparison with baselines and the check of the priors,
                which take five more fits, or some thirty.
            prob: The probability that the intervals of the effects hold.
            progress: Whether work that takes more than a few seconds shows progress on stderr.
        """
        from taskgrove._report import checks_for, own_parts, report_html

        table = training_of(self, data)
        destination = writable(Path(path))
        parts = own_parts(self._record, table, prob=checked_probability(prob))
        checks = checks_for(self._record, table, quick, progress)
        page = report_html(self._record, table, checks, parts=parts)
        write_atomically(destination, page.encode())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file, which `taskgrove.load` reads.

        It holds each task's sums, from which a small task's rows can be worked out. Under `ar()`
        it holds the rows themselves, for its forecasts. So keep it as private as the table.

        Args:
            path: The file to write. A failure leaves an old file whole.

        Examples:
            >>> import taskgrove as tg
            >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
            >>> tg.fit(data, "yu").save("fit.nc")
            >>> tg.load("fit.nc").weights.shape
            (3, 7)
        """
        from taskgrove._storage import to_bytes

        write_atomically(Path(path), to_bytes(saved_record_of(self)))

    def _repr_html_(self) -> str:
        from taskgrove._report import notebook_html

        return notebook_html(self._tested)

    def __repr__(self) -> str:
        schema = self._record.schema
        if not schema.has_tasks:
            rows = self._record.row_counts[0]
            return (
                f"<Fit: regression by {method_name(self.method)}; {rows:,} rows; {schema.target}>"
            )
        return (
            f"<Fit: {name_of(self.model)} by {method_name(self.method)}; "
            f"{sum(self._record.row_counts):,} rows, "
            f"{len(schema.tasks):,} tasks, {len(schema.weight_names):,} weights; {schema.target}>"
        )


def record_of(fit: Fit) -> Record:
    return fit._record  # noqa: SLF001


def tested_record_of(fit: Fit) -> Record:
    """Return the record with the tests of its residuals, as it is saved and reported."""
    return fit._tested  # noqa: SLF001


def saved_record_of(fit: Fit) -> Record:
    """Return the record with all that a file keeps in place of the rows."""
    return replace(tested_record_of(fit), outline=outline_of(fit._inquiry()))  # noqa: SLF001


def training_of(fit: Fit, data: Any = None, how: FileOptions | None = None) -> Table | None:
    """Return the fit's own rows, which a loaded one lacks, or these if they are the same.

    They may be `Tasks`, or the frame or the file that those were read from.
    """
    if data is None:
        return fit._training  # noqa: SLF001
    record = record_of(fit)
    table = read_again(record.schema, data, how or FileOptions())
    training_places(record, table)
    return table


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote, or the one in a folder of `taskgrove fit`'s results.

    The file is data, and reading it runs no code.

    Args:
        path: The file, or the folder.

    Returns:
        The fit, which predicts as the saved one did. It has only sums of the training rows, so what
            needs those takes them again as `data=`.

    Raises:
        InputError: If the file is damaged, is not a fit, or is of a newer format.

    Examples:
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
        >>> fit = tg.fit(data, "yu")
        >>> fit.save("fit.nc")
        >>> loaded = tg.load("fit.nc")
        >>> bool((loaded.predict(data) == fit.predict(data)).all())
        True
    """
    from taskgrove._storage import read_record

    return Fit(read_record(Path(path)))
