"""What every learner shares: the settings of J-LIS, and the fitted weights."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from taskgrove._core import InputError, Progress, listing, warn, whole_number
from taskgrove.inference.structured import LOSSES, Problem, Solution, fit_jointly
from taskgrove.models._priors import checked_number
from taskgrove.structured._checks import as_flag, one_of

# Later rounds lower the objective a little, but gained no accuracy on held-out data.
_ROUNDS = 3


@dataclass(frozen=True)
class Fitted:
    structure: Any
    solution: Solution
    companion: bool  # whether the bias was learned, from examples of both kinds


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimator:
    """The settings are frozen, so that they always describe the fit."""

    c1: float | None = None
    c2: float | None = None
    loss: str = "squared-hinge"
    rounds: int | None = None
    tolerance: float = 0.01
    joint: bool = True
    seed: int = 0
    _state: Fitted | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("c1", "c2", "tolerance"):
            value = getattr(self, name)
            if value is not None or name == "tolerance":
                set_fields(self, **{name: checked_number(name, value)})
        if self.tolerance >= 1:
            raise InputError(f"tolerance must lie between 0 and 1, not {self.tolerance:g}.")
        set_fields(
            self,
            loss=one_of(self.loss, "loss", LOSSES),
            rounds=None if self.rounds is None else whole_number(self.rounds, "rounds", 1),
            joint=as_flag(self.joint, "joint"),
            seed=whole_number(self.seed, "seed", 0),
        )

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise InputError(f"This {type(self).__name__} has not been fitted. Call fit first.")
        return self._state

    @property
    def _weights(self) -> np.ndarray:
        return self._fitted.solution.weights[:-1]

    @property
    def bias(self) -> float:
        """The yes/no task's own weight, which `decision_function` adds to each score."""
        return float(self._fitted.solution.weights[-1])

    @property
    def objective(self) -> np.ndarray:
        """What the fit minimised, at the start and after each round."""
        return self._fitted.solution.objective.copy()

    def _jlis(self, problem: Problem, c2: float, progress: Progress) -> Solution:
        settings = {name: getattr(self, name) for name in ("loss", "tolerance", "joint")}
        settings["rounds"] = self.rounds or _ROUNDS
        rng = np.random.default_rng([self.seed, 1])
        return fit_jointly(
            problem, c1=self.c1 or 1.0, c2=self.c2 or c2, rng=rng, progress=progress, **settings
        )

    def _decisions(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        if not self._fitted.companion:
            warn(
                "This fit did not learn the yes/no task from positives and negatives, so its "
                "scores rank inputs, but 0 is no threshold."
            )
        empty = np.where(scores > -np.inf, 0.0, -np.inf)
        return np.where(lengths > 0, scores / np.where(lengths > 0, lengths, 1) + self.bias, empty)


def set_fields(estimator: Estimator, **values: Any) -> None:
    """The settings are frozen to users, and not to the package."""
    for name, value in values.items():
        object.__setattr__(estimator, name, value)


def posed(batch: Any, labelled: int, positives: int, origins: list[int] | None = None) -> Problem:
    """Sort a batch's rows into their parts. What is empty or has no structure teaches nothing."""
    possible = batch.decode(np.zeros(batch.size))[1] > -np.inf
    usable = possible & (batch.lengths > 0)
    ends = [labelled, labelled + positives]
    parts = np.split(np.arange(len(usable)), ends)
    if not possible[parts[0]].all():
        raise InputError(f"Labelled example {possible.argmin()} has no structure at all.")
    lost = np.flatnonzero(~possible[parts[1]])
    if len(lost):
        warn(
            f"{len(lost):,} of the {positives:,} positives have no structure that the constraints "
            f"allow, and are left out: those at {listing(lost)}."
        )
    behind = None
    if origins is not None:
        behind = labelled + np.array(origins, int)
        usable[parts[2]] &= usable[behind]
        behind = behind[usable[parts[2]]]
    kept, yes, no = (rows[usable[rows]] for rows in parts)
    if not len(kept) + len(yes):
        raise InputError("There is nothing to learn from: give labelled examples, or positives.")
    return Problem(batch, kept, yes, no, behind)


def has_both_kinds(problem: Problem) -> bool:
    """Whether there is a yes/no task to learn. Half of one gets a warning."""
    yes = len(problem.positives)
    no = len(problem.negatives)
    if bool(yes) != bool(no):
        given, absent = ("positives", "negatives") if yes else ("negatives", "positives")
        warn(f"There are {given} but no usable {absent}, and one kind alone teaches little.")
    return bool(yes and no)
