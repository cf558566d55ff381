"""`validate`: an EM fit beside MCMC on the same model."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from taskgrove._core import InputError, collected_warnings, listing, quoted, whole_number
from taskgrove._fit import Fit, fit_table, record_of, training_of
from taskgrove._judging.agreement import (
    FIXED,
    bounds_for,
    breaches,
    clade_table,
    effect_pairs,
    figures,
    mean_pairs,
    pair_table,
    term_table,
    weight_table,
)
from taskgrove._judging.subsampling import subsample as take_subsample
from taskgrove._state import Subject, as_fitted, needs_rows
from taskgrove.datasets._tasks import Tasks
from taskgrove.inference._base import EM, NUTS, check_pairing, method_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOTABLE = 0.3  # a difference in support or similarity
_MOST_NAMED = 3


class Validation:
    """What `taskgrove.validate` returns. Print it for the verdict.

    Attributes:
        agrees: Whether the weights are within the bounds. None if MCMC did not converge.
        table: For each task and weight: both means and sds, `z` (the difference in means over
            MCMC's sd), `r` (EM's sd over MCMC's), and whether that weight `agrees`.
        effects: The same for each overall effect. They do not decide `agrees`.
        means: The same for `Fit.means` by each feature, or None if there is none. Nor do they.
        terms: The same for each grouping's levels, and each curve's distance from its line at its
            knots, or None where there are neither.
        figures: The summaries of z and r that the bounds apply to.
        clades: Each clade's support under EM and its posterior probability under MCMC, or None
            where the tree is not sampled.
        alike: For each pair of tasks, the probability that they are alike under EM and under MCMC,
            or None for a model with no groups.
        seconds: The two run times, with any compilation.
        subsample: What was kept, in words, or None if the whole table was used.
        em: The fit that was checked, or its like on the subsample.
        mcmc: The fit by MCMC.
    """

    def __init__(self, em: Fit, mcmc: Fit, subsample: str | None = None, /) -> None:
        self.em = em
        self.mcmc = mcmc
        self.subsample = subsample
        self._bounds = bounds_for(mcmc)
        self.table = weight_table(em, mcmc, self._bounds)
        self.figures = figures(self.table)
        self.clades = clade_table(em, mcmc)
        self.alike = pair_table(em, mcmc) if self._has_structure else None
        self.seconds = {"em": record_of(em).seconds, "mcmc": record_of(mcmc).seconds}
        self.effects = effect_pairs(em, mcmc, self._bounds)
        self.means = mean_pairs(em, mcmc, self._bounds)
        self.terms = term_table(em, mcmc, self._bounds)
        self._breaches = breaches(self.figures, self._bounds)
        if self.terms is not None:
            found = breaches(figures(self.terms), self._bounds)
            self._breaches += [f"among the levels and curves, {text}" for text in found]
        self.agrees = not self._breaches if mcmc.diagnostics.converged else None

    @property
    def _name(self) -> str:
        return "EM" if isinstance(self.em.method, EM) else method_name(self.em.method)

    @property
    def _has_structure(self) -> bool:
        return self.clades is not None or record_of(self.mcmc).posterior.assignments is not None

    @cached_property
    def verdict(self) -> str:
        """Whether the two agree and where they differ, in plain words."""
        if self.agrees is None:
            lines = ["No verdict: MCMC did not converge."]
            caveats = record_of(self.mcmc).caveats
            lines += [each.text for each in caveats if each.subject is Subject.MIXING]
        else:
            lines = [
                *self._on_weights(),
                self._on_overall("The overall effects", self.effects),
                *(
                    []
                    if self.means is None
                    else [self._on_overall("The means by each feature", self.means)]
                ),
                *self._on_terms(),
                *self._on_structure(),
            ]
        if self.subsample:
            lines.append(
                f"The table is too large for NUTS, so both were fitted anew to a subsample: "
                f"{self.subsample}. The verdict is about that subsample."
            )
        em, mcmc = (
            "an unrecorded time" if s is None else f"{s:.1f} s" for s in self.seconds.values()
        )
        return "\n".join([*lines, f"{self._name} took {em} and MCMC {mcmc}, with any compilation."])

    def _on_weights(self) -> list[str]:
        found = self.figures
        table = self.table
        name = self._name
        if self.agrees:
            lines = [
                f"{name} agrees with MCMC, with {self._bounds.setting}. A typical mean is "
                f"{found['rms_z']:.2f} sds from MCMC's, and a typical interval is "
                f"{found['median_r']:.2f} times as wide."
            ]
        else:
            reasons = "; ".join(self._breaches)
            lines = [f"{name} does not agree with MCMC, with {self._bounds.setting}: {reasons}."]

        # How far each weight has gone towards its bounds.
        least, most = np.log(self._bounds.r)
        widths = np.log(table["r"])
        strain = np.maximum.reduce(
            [table["z"].abs() / self._bounds.z, widths / least, widths / most]
        )
        outside = int((~table["agrees"]).sum())
        lines.append(
            f"{outside:,} of {len(table):,} weights are out of bounds. The two differ most in:"
        )
        for (task, feature), row in table.iloc[np.argsort(-strain)[:_MOST_NAMED]].iterrows():
            lines.append(
                f"  task {quoted(task)}, {quoted(feature)}: {name} {row['em_mean']:.3g} ± "
                f"{row['em_sd']:.2g}, MCMC {row['mcmc_mean']:.3g} ± {row['mcmc_sd']:.2g}"
            )
        if not self.agrees:
            lines.append(self._advice())
        return lines

    def _on_overall(self, subject: str, table: pd.DataFrame) -> str:
        apart = [x if isinstance(x, str) else "=".join(x) for x in table.index[~table["agrees"]]]
        outcome = f"differ for {listing(apart, 4)}" if len(apart) else "agree"
        return (
            f"{subject} {outcome}: they are at most {table['z'].abs().max():.2f} "
            f"sds apart, and {self._name}'s intervals are {table['r'].min():.2f} to "
            f"{table['r'].max():.2f} times as wide."
        )

    def _on_terms(self) -> list[str]:
        if self.terms is None:
            return []
        found = figures(self.terms)
        return [
            f"Among the groupings' levels and the curves, a typical mean is {found['rms_z']:.2f} "
            f"sds from MCMC's, and a typical interval is {found['median_r']:.2f} times as wide."
        ]

    def _advice(self) -> str:
        if record_of(self.em).posterior.adjustments.edge_lengths is not None:
            return (
                f"EM set {listing(self.em.unrelated or ())} apart as unrelated, and MCMC does "
                "not, so the two differ in their model. To check EM, validate the other tasks."
            )
        if not isinstance(self.em.method, EM):
            cause = "The paper's routines use its priors, and one tree. 'em' is usually nearer"
        elif self._bounds is FIXED:
            cause = "Some tasks' posteriors are far from Gaussian, as with very few rows of a class"
        elif "task_noise" in record_of(self.em).posterior.hyperparameters:
            cause = "EM holds each task's own noise at its mode, and the weights depend on those"
        else:
            cause = "EM holds hyperparameters at their mode, which matters if the rows say little"
        return f"{cause}. For intervals that you must trust, use method='nuts'."

    def _on_structure(self) -> list[str]:
        if not self._has_structure:
            return []
        em = self.em.similarity
        mcmc = self.mcmc.similarity
        gaps = (em - mcmc).abs().to_numpy()
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        subject = "clusters" if self.clades is None else "trees"
        if gaps[i, j] < _NOTABLE:
            lines = [f"The {subject} agree: no similarity differs by more than {gaps[i, j]:.2f}."]
        else:
            lines = [
                f"The {subject} differ, most for tasks {quoted(em.index[i])} and "
                f"{quoted(em.index[j])}: their similarity is {em.iloc[i, j]:.2f} under "
                f"{self._name} and {mcmc.iloc[i, j]:.2f} under MCMC."
            ]
        lines.append(self._on_alike())
        if self.clades is not None:
            apart = (self.clades["em"] - self.clades["mcmc"]).abs().to_numpy()
            for place in np.argsort(-apart)[: min((apart >= _NOTABLE).sum(), _MOST_NAMED)]:
                support, probability = self.clades.iloc[place]
                lines.append(
                    f"  The clade of {listing(self.clades.index[place], 8)} has support "
                    f"{support:.2f} under {self._name}, and probability {probability:.2f} "
                    "under MCMC."
                )
        return lines

    def _on_alike(self) -> str:
        assert self.alike is not None
        gaps = (self.alike["em"] - self.alike["mcmc"]).abs()
        same = "the same" if set(self.em.groups) == set(self.mcmc.groups) else "not the same"
        if not self.em.groups and not self.mcmc.groups:
            same = "none in both"
        if gaps.empty or gaps.max() < _NOTABLE:
            return (
                f"The groups are {same}, and no probability that two tasks are alike differs by "
                f"more than {np.max(gaps.to_numpy(), initial=0):.2f}."
            )
        em, mcmc = self.alike.loc[gaps.idxmax()]
        first, second = map(quoted, gaps.idxmax())
        return (
            f"The groups are {same}. Tasks {first} and {second} are alike with probability "
            f"{em:.2f} under {self._name}, and {mcmc:.2f} under MCMC."
        )

    def plot(self) -> "Figure":
        """Draw the two fits' means, sds and any tree or clusters, side by side.

        Returns:
            A matplotlib figure.
        """
        from taskgrove.reporting._plots import Agreement, plot_validation

        similarities = None
        if self._has_structure:
            similarities = self.em.similarity.to_numpy(), self.mcmc.similarity.to_numpy()
        outcomes = {True: "agrees with MCMC", False: "does not agree with MCMC"}
        title = "No verdict: MCMC did not converge"
        if self.agrees is not None:
            title = f"{self._name} {outcomes[self.agrees]}"
        if self.subsample:
            title += " (on a subsample)"
        limits = self._bounds.z, self._bounds.r
        return plot_validation(
            Agreement(title, self._name, self.table, *limits, self.clades, similarities)
        )

    def __repr__(self) -> str:
        return self.verdict


def validate(
    fit: Fit,
    data: Tasks | None = None,
    *,
    method: NUTS | None = None,
    seed: int | None = None,
    subsample: bool = True,
    progress: bool = True,
) -> Validation:
    """Run MCMC on a fit's model, and compare the two, weight by weight and for the tree.

    Args:
        fit: A fit by any method but "nuts".
        data: The training rows, which a loaded fit needs.
        method: MCMC's settings. The default is `taskgrove.inference.NUTS()`.
        seed: For MCMC and the subsample. The default is the fit's.
        subsample: Whether a table too large for NUTS is cut down. Both are then fitted to the part.
        progress: Whether work that takes more than a few seconds shows progress on stderr.

    Returns:
        The two fits side by side, whether they agree, and a `verdict` in plain words.

    Examples:
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare", tasks=[8, 12, 17])
        >>> short = tg.inference.NUTS(chains=2, warmup=200, draws=200)
        >>> check = tg.validate(tg.fit(data, "yu"), method=short)
        >>> len(check.table)  # three tasks of seven weights
        21
        >>> bool(check.table["z"].abs().max() < 1)
        True
    """
    if not isinstance(fit, Fit):
        raise InputError(f"validate takes a Fit, from taskgrove.fit, not {type(fit).__name__}.")
    if isinstance(fit.method, NUTS):
        raise InputError("This fit is MCMC already. Read its diagnostics, or validate an EM fit.")
    sampler = NUTS() if method is None else method
    model = record_of(fit).fitted_model
    kept = None
    if not isinstance(sampler, NUTS):
        raise InputError(f"method takes taskgrove.inference.NUTS(...), not {method!r}.")
    check_pairing(model, sampler)
    seed = record_of(fit).seed if seed is None else whole_number(seed, "seed", 0)
    training = training_of(fit, data)
    if training is None:
        raise needs_rows("validate")
    table = as_fitted(record_of(fit), training.in_memory("validate"))

    if subsample and (part := take_subsample(fit, table, seed)):
        table, model, kept = part
        fit = fit_table(table, model, fit.method, record_of(fit).seed, progress)
    with collected_warnings():  # EM gave them, or the verdict will
        mcmc = fit_table(table, model, sampler, seed, progress)
    return Validation(fit, mcmc, kept)
