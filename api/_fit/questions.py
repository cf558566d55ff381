"""The methods of `Fit` that ask the next question: means, differences, tests and draws."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from taskgrove import _questions
from taskgrove._core import InputError, whole_number
from taskgrove._estimates import (
    checked_probability,
    component_table,
    effect_table,
    of_every_part,
    of_one_predictor,
    of_the_mean,
    part_named,
    task_effect_table,
    variation_table,
)
from taskgrove._fit.drawing import joint_draws, simulated
from taskgrove._questions import Inquiry, Question

if TYPE_CHECKING:
    from xarray import DataArray


class Questions(ABC):
    """The part of `Fit` that works in the table's own columns."""

    @abstractmethod
    def _inquiry(self, data: Any = None) -> Inquiry:
        """Return the record with its training rows, or with these if they are the same."""

    def estimates(self, prob: float = 0.9, part: Any = "mean") -> pd.DataFrame:
        """The frame of `effects`, with intervals of any probability.

        Args:
            prob: The probability that each interval holds.
            part: "mean" for the fixed effects; "zero", "dispersion" or a class for those of another
                predictor; or "components" or "variation" for those frames.

        Returns:
            A frame with a row for each term.

        Examples:
            >>> import taskgrove as tg
            >>> fit = tg.fit(tg.datasets.load("bikeshare"), "yu")
            >>> bool(fit.estimates(prob=0.95).loc["rain", "p"] < 0.001)
            True
        """
        record, prob = self._inquiry().record, checked_probability(prob)
        tables = {
            "mean": lambda: of_the_mean(record, partial(effect_table, prob=prob)),
            "components": lambda: of_every_part(record, partial(component_table, prob=prob)),
            "variation": lambda: of_the_mean(record, partial(variation_table, prob=prob)),
        }
        if (
            isinstance(part, str)
            and part in tables
            and part not in (record.schema.target.categories or ())
        ):
            return tables[part]()
        return effect_table(part_named(record, part, tuple(tables)), prob)

    def means(
        self,
        column: Any = None,
        by: Any = None,
        *,
        at: Mapping[Any, Any] | None = None,
        over: str = "rows",
        scale: str = "response",
        prob: float = 0.9,
        data: Any = None,
    ) -> pd.DataFrame:
        """The mean of the target at each value of a column, over the population of tasks.

        Args:
            column: One of the table's own, before any transform. None gives the overall mean.
            by: Another column, or a list of them, at each of whose values the answer is given.
            at: One value or several for some columns. Those of `column` and `by` are the ones to
                show, and any other column is held at its value, or averaged over its several.
            over: "rows" sets the columns in every training row, and averages. "grid" is emmeans'
                balanced grid of the other factors, with numbers at their means.
            scale: "response" is the target's own: a probability, a count, or the original scale of
                a logged target. "link" is the predictor's. "probability" gives each rating's.
            prob: The probability that each interval holds.
            data: The training rows again, which a loaded fit needs for `over="rows"`.

        Returns:
            A frame of `mean`, `sd`, `lower`, `upper`, `df` and `p`, indexed by the values of any
                `by` and then by those of `column`. A line that is not estimable is NaN.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare")
            >>> formula = "log_bikers ~ C(rain) * temp + (1 | hr)"
            >>> fit = tg.fit(tg.Tasks.from_formula(formula, frame), "yu")
            >>> list(fit.means("rain", by="temp", at={"temp": [0.2, 0.8]}).index)
            [(0.2, '0'), (0.2, '1'), (0.8, '0'), (0.8, '1')]
        """
        question = Question(by, at, over, scale, prob)
        return _questions.means(self._inquiry(data), column, question).table

    def differences(
        self,
        column: Any,
        by: Any = None,
        *,
        at: Mapping[Any, Any] | None = None,
        over: str = "rows",
        scale: str = "response",
        prob: float = 0.9,
        adjust: bool = True,
        data: Any = None,
    ) -> pd.DataFrame:
        """The difference between each pair of a column's `means`.

        Args:
            column: One of the table's own, before any transform.
            by: Another column, or a list of them, at each of whose values the pairs are compared.
            at: As for `means`.
            over: As for `means`.
            scale: As for `means`.
            prob: The probability that all the intervals of one set of pairs hold together.
            adjust: Whether the intervals and `p` allow for the number of pairs, by Tukey's method.
            data: The training rows again, which a loaded fit needs for `over="rows"`.

        Returns:
            The columns of `means`, with each pair named as "later - earlier".

        Examples:
            >>> import taskgrove as tg
            >>> fit = tg.fit(tg.datasets.load("bikeshare"), "yu")
            >>> bool(fit.differences("rain").loc["1 - 0", "upper"] < 0)
            True
        """
        question = Question(by, at, over, scale, prob)
        return _questions.differences(self._inquiry(data), column, question, adjust).table

    def slopes(
        self,
        column: Any,
        by: Any = None,
        *,
        at: Mapping[Any, Any] | None = None,
        over: str = "rows",
        scale: str = "response",
        prob: float = 0.9,
        data: Any = None,
    ) -> pd.DataFrame:
        """How fast the mean changes with a column of numbers, on average, through every term.

        Args:
            column: One of the table's own, before any transform.
            by: A column, or a list of them, at each of whose values the slope is given. It may be
                `column` itself, for the slope along a curve.
            at: As for `means`.
            over: As for `means`.
            scale: As for `means`.
            prob: The probability that each interval holds.
            data: The training rows again, which a loaded fit needs for `over="rows"`.

        Returns:
            The columns of `means`, indexed by the values of `by`, or else by the column's name.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare")
            >>> fit = tg.fit(tg.Tasks.from_formula("log_bikers ~ s(temp) + (1 | hr)", frame), "yu")
            >>> (fit.slopes("temp", by="temp", at={"temp": [0.3, 0.9]})["mean"] > 0).to_dict()
            {0.3: True, 0.9: False}
        """
        question = Question(by, at, over, scale, prob)
        return _questions.slopes(self._inquiry(data), column, question).table

    def tests(self, *, data: Any = None) -> pd.DataFrame:
        """Wald's F test of each term, with Satterthwaite's degrees of freedom.

        These are Type II tests. A term inside an interaction is tested at the average of the
        others, so that no column's zero and no reference level matters.

        Args:
            data: The training rows again, which only a fit from an earlier release needs.

        Returns:
            A frame of `F`, `df`, `df_error` and `p`, indexed by the formula's terms, or else by
                the features.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare")
            >>> formula = "log_bikers ~ C(rain) * poly(temp, 2) + (1 | hr)"
            >>> tg.fit(tg.Tasks.from_formula(formula, frame), "yu").tests()["df"].to_dict()
            {'C(rain)': 1, 'poly(temp, 2)': 2, 'C(rain):poly(temp, 2)': 2}
        """
        return _questions.term_tests(self._inquiry(data))

    @property
    def r2(self) -> pd.Series:
        """Nakagawa's R²: `marginal` of the fixed effects, and `conditional` of all the effects.

        For a discrete target, both are on the scale of the link.
        """
        return _questions.r_squared(self._inquiry())

    def task_effects(
        self, term: str = "intercept", *, at: Any = None, prob: float = 0.9, data: Any = None
    ) -> pd.DataFrame:
        """One term in each task, beside the others.

        Args:
            term: A row of `effects` that varies by task.
            at: Where the intercept stands. By default that is where every number is zero.
                "average" gives each task's level at the average row, and a dict such as
                `{"age": 40}` gives it with those columns set and the others averaged.
            prob: The probability of the intervals of the effects and of the ranks.
            data: The training rows again. Without them, a loaded fit averages over its grid.

        Returns:
            A frame indexed by task, with the task's own effect as `mean`, `sd`, `lower` and
                `upper`; its `rank`, where 1 is the highest, with `rank_lower` and `rank_upper`; and
                the probability that it is `above` the tasks' mean.

        Examples:
            >>> import taskgrove as tg
            >>> fit = tg.fit(tg.datasets.load("bikeshare", tasks=[3, 8, 12]), "yu")
            >>> fit.task_effects(at={"workingday": 0})["rank"].to_dict()
            {'3': 3, '8': 2, '12': 1}
        """
        inquiry, prob = self._inquiry(data), checked_probability(prob)
        of_one_predictor(inquiry.record, "task_effects")
        if at is None:
            return task_effect_table(inquiry.record, term, prob)
        if term != "intercept":
            raise InputError(f"at= is for a task's level, so leave it out, or leave out {term!r}.")
        return _questions.task_levels(inquiry, at, prob)

    def draws(
        self,
        X: Any,
        kind: str = "mean",
        *,
        task: Any = None,
        draws: int | None = None,
        seed: int | None = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        se: Any = None,
    ) -> "DataArray":
        """Joint draws for new rows, from which any function of them gets its interval.

        Rows with the same new task, or the same new level, share its effect in each draw. Where a
        frame has no column for the task or for a grouping, a mean is over that population.

        Args:
            X: The rows, as for `predict`.
            kind: "mean" for each row's mean, or "y" for a new target.
            task: Each row's label, or one for all, where `X` has no task column.
            draws: How many. The default is 1,000, or all of MCMC's.
            seed: The default is the fit's.
            offset: As for `predict`.
            exposure: Likewise.
            trials: Likewise.
            se: Likewise.

        Returns:
            An xarray of `draw` by `row`, in the units of `predict`. A frame's columns are
                coordinates of its rows. Several targets add a dimension `target`.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare", tasks=[8, 12, 17])
            >>> fit = tg.fit(tg.Tasks.from_formula("log_bikers ~ temp + (1 | hr)", frame), "yu")
            >>> dict(fit.draws(frame).groupby("hr").mean().sizes)
            {'draw': 1000, 'hr': 3}
        """
        record = self._inquiry().record
        count = None if draws is None else whole_number(draws, "draws", 1)
        seed = record.seed if seed is None else whole_number(seed, "seed", 0)
        given = {"offset": offset, "exposure": exposure, "trials": trials, "se": se}
        return joint_draws(record, X, task, given, kind, count, seed)

    def simulate(
        self,
        X: Any,
        seed: int = 0,
        *,
        effects: Mapping[str, float] | None = None,
        task: Any = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        se: Any = None,
    ) -> Any:
        """A new target for these rows, at the fit's estimates, with new tasks and new levels.

        The rows' labels only say which of them share a task or a level.

        Args:
            X: The rows, as for `predict`.
            seed: The same seed gives the same target.
            effects: Values for some rows of `effects`, in place of their estimates.
            task: Each row's label, or one for all, where `X` has no task column.
            offset: As for `predict`.
            exposure: Likewise.
            trials: Likewise.
            se: Likewise.

        Returns:
            A series as the table held it: with its own classes or ratings, and with any log or
                root undone. Several targets give a frame.

        Examples:
            >>> import taskgrove as tg
            >>> frame = tg.datasets.load_frame("bikeshare")
            >>> formula = "log_bikers ~ temp + (1 | hr)"
            >>> fit = tg.fit(tg.Tasks.from_formula(formula, frame), "yu")
            >>> null = frame.assign(log_bikers=fit.simulate(frame, effects={"temp": 0}))
            >>> again = tg.fit(tg.Tasks.from_formula(formula, null), "yu")
            >>> bool(abs(again.effects.loc["temp", "mean"]) < 0.2)
            True
        """
        given = {"offset": offset, "exposure": exposure, "trials": trials, "se": se}
        return simulated(self._inquiry(), X, task, given, effects, whole_number(seed, "seed", 0))
