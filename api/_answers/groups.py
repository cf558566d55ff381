"""A fit's groups of tasks, and what sets each apart, in plain words."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from taskgrove._answers.splits import on_a_side, subject_of
from taskgrove._core import Float, listing, quoted, written_out
from taskgrove._estimates import Contrasts, Meaning, Meanings
from taskgrove._state import Record
from taskgrove.datasets._terms import with_intercept
from taskgrove.inference._base import NUTS
from taskgrove.inference._tree_search import samples_trees
from taskgrove.models._trees import likeness_to
from taskgrove.models._zoo import given_tree, name_of

_MOST_TERMS = 2  # that are named for one group
_MOST_DISTINCTIONS = 4  # over all of a fit's parts
_CLEAR = 2.0  # sds
_NOTABLE_RATIO = 1.5
_NEGLIGIBLE = 0.15  # of the other side's effect
_SLIGHT = 0.25  # of the other side's effect, for the root mean square of one side's tasks
_MOST = 0.9  # of a side's tasks, whose sign its mean must have to speak for them


class Group(NamedTuple):
    tasks: tuple[str, ...]
    # Each task's mean probability of being like another of them. A split's groups have none.
    memberships: np.ndarray | None
    distinctions: list[str]

    @property
    def probability(self) -> float:
        """That two of its tasks are alike, on average."""
        assert self.memberships is not None
        return float(self.memberships.mean())


class _TaskEffects(NamedTuple):
    """The level at the average row, and then the contrasts, in the user's units."""

    names: tuple[str, ...]
    means: Float[np.ndarray, "C K T"]
    variances: Float[np.ndarray, "K T"]
    units: Float[np.ndarray, " T"]  # a typical step in each, which puts them on one scale
    meanings: Meanings

    def average(self, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean over these tasks, and its variance.

        Tasks of a group are far from independent, so the variance allows for half as many.
        """
        each = self.means[:, tasks].mean(1)
        return each.mean(0), each.var(0) + self.variances[tasks].mean(0) / max(len(tasks) / 2, 1)


def _task_effects(record: Record) -> _TaskEffects:
    terms = Contrasts.by_task(record)
    average_row = record.scaling.mixed(np.eye(1, terms.loadings.shape[1]))
    loadings = np.vstack(
        [record.scaling.target_unit * average_row, terms.loadings[terms.are_slopes]]
    )
    means, covariance = record.posterior.weights
    variances = np.einsum("ti,kij,tj->kt", loadings, covariance, loadings, optimize=True)
    steps = with_intercept(terms.steps[terms.are_slopes])
    names = ("", *compress(terms.names, terms.are_slopes))
    return _TaskEffects(names, means @ loadings.T, variances, steps, Meanings(record.schema))


def _on_level(record: Record, gap: float) -> str:
    unit = f" in {record.unit}" if record.unit else ""
    direction = "higher" if gap > 0 else "lower"
    return (
        f"{quoted(record.schema.target.name)} is {written_out(abs(gap), 2)} {direction} here{unit}"
    )


def _verdict(sides: list[np.ndarray], sds: np.ndarray) -> str | None:
    """Sum up how an effect differs, or return None if a side's mean does not speak for its tasks.

    `sides` are the effects in the group's tasks and in the others, and `sds` are of their means.
    """
    here, elsewhere = means = np.array([side.mean() for side in sides])
    sizes = np.abs(means)
    matters = (sizes > _CLEAR * sds) & (sizes > _NEGLIGIBLE * sizes[::-1])
    # Large effects of both signs also have a small mean.
    is_slight = np.sqrt([np.square(side).mean() for side in sides]) < _SLIGHT * sizes[::-1]
    if not matters.any():
        return "differs here"
    if not matters[0]:
        return "hardly matters here" if is_slight[0] else None
    if not matters[1]:
        return "matters here, and hardly elsewhere" if is_slight[1] else None
    if any(np.mean(side * side.mean() > 0) < _MOST for side in sides):
        return None
    if here * elsewhere < 0:
        return "has the opposite effect here"
    if here / elsewhere >= _NOTABLE_RATIO:
        return f"matters {written_out(here / elsewhere, 2)} times as much here"
    if elsewhere / here >= _NOTABLE_RATIO:
        return f"matters only {here / elsewhere:.0%} as much here"
    return f"matters {'more' if sizes[0] > sizes[1] else 'less'} here"


def _on_slope(name: str, meaning: Meaning, sides: list[np.ndarray], sds: np.ndarray) -> str:
    """Set a group's effects of a term against the other tasks'."""
    here, elsewhere = (side.mean() for side in sides)
    figures = f"{written_out(here, 2)} against {written_out(elsewhere, 2)}"
    verdict = _verdict(sides, sds)
    if verdict is None:
        verdict = f"has a {'higher' if here > elsewhere else 'lower'} effect here on average"
        low, high = (written_out(end, 2) for end in (sides[1].min(), sides[1].max()))
        figures += f", with the others from {low} to {high}" if low != high else ""
    where = f" where {' and '.join(meaning.where)}" if meaning.partners else ""
    held = f" with {listing(meaning.held)} held fixed" if meaning.held else ""
    return f"{quoted(name)}{where}{held} {verdict} ({figures})"


def _comparison(record: Record, terms: _TaskEffects, tasks: np.ndarray) -> tuple[np.ndarray, ...]:
    """The means of these tasks and of the others, their variances, and the clear gaps."""
    others = np.delete(np.arange(len(record.schema.tasks)), tasks)
    means, variances = np.stack([terms.average(tasks), terms.average(others)], 1)
    return means, variances, np.abs(means[0] - means[1]) > _CLEAR * np.sqrt(variances.sum(0))


def _distinctions(record: Record, terms: _TaskEffects, tasks: np.ndarray) -> list[str]:
    """The largest of the clear differences between these tasks and the others."""
    means, variances, is_clear = _comparison(record, terms, tasks)
    gaps = means[0] - means[1]
    clear = np.flatnonzero(is_clear)
    chosen = sorted(clear, key=lambda term: -abs(gaps[term]) * terms.units[term])[:_MOST_TERMS]
    each = terms.means.mean(0)
    found = []
    for term in chosen:
        if not term:
            found.append(_on_level(record, gaps[term]))
            continue
        name = terms.names[term]
        sides = [each[tasks, term], np.delete(each[:, term], tasks)]
        found.append(_on_slope(name, terms.meanings.of(name), sides, np.sqrt(variances[:, term])))
    return found


def described_groups(record: Record) -> list[Group]:
    if not record.groups:
        return []
    labels = [tuple(record.schema.tasks[k] for k in tasks) for tasks in record.groups]
    if (split := record.split_of_groups) is not None:
        return [Group(x, None, [on_a_side(record, split, n)]) for n, x in enumerate(labels)]
    parts = {name: part for name, part in record.by_part.items() if part.schema.has_tasks}
    terms = {name: _task_effects(part) for name, part in parts.items()}

    def distinctions(tasks: np.ndarray) -> list[str]:
        return [
            text if part is record else f"in the part {quoted(name)}, {text}"
            for name, part in parts.items()
            for text in _distinctions(part, terms[name], tasks)
        ][:_MOST_DISTINCTIONS]

    return [
        Group(
            names,
            likeness_to(record.partitions[tasks], np.arange(len(tasks))),
            distinctions(tasks),
        )
        for names, tasks in zip(labels, record.groups, strict=True)
    ]


def certainty_of(record: Record) -> str | None:
    """What the share of a fit's draws that hold a group may be called.

    It is None for one tree, and for a split, which no draw holds.
    """
    posterior = record.posterior
    if record.split_of_groups is not None:
        return None
    if posterior.assignments is not None or posterior.tree_shares is not None:
        return "probability"
    if not posterior.learned:
        return None
    is_sampled = isinstance(record.method, NUTS) or samples_trees(record.model, record.method)
    return "probability" if is_sampled else "stability"


def on_a_group(record: Record, group: Group) -> str:
    """How firm it is, and what sets it apart."""
    if record.split_of_groups is not None:
        return f"{group.distinctions[0]}."
    certainty = certainty_of(record)
    firmness = f"{certainty.capitalize()} {group.probability:.0%}. " if certainty else ""
    apart = "; ".join(group.distinctions) or "no one weight clearly sets it apart"
    return f"{firmness}Beside the other tasks, {apart}."


def on_lack_of_groups(record: Record) -> str:
    if not record.finds_groups:
        besides = ", apart from splits on one term" if record.splits else ""
        return f"The model {quoted(name_of(record.model))} does not look for groups{besides}."
    return "No group of tasks stands out."


def caveats_on_groups(record: Record) -> list[str]:
    if (split := record.split_of_groups) is not None:
        source, part = ("tree", "branches") if record.has_tree else ("mixture", "clusters")
        return [
            f"The {source} names no group, so these are the clearest split, on "
            f"{subject_of(split)}. They need not be its {part}, have no probability, and may be "
            "alike in all else."
        ]
    if given_tree(record.model) is not None:
        return ["These groups are branches of the tree that was given, and were not learned."]
    return {
        None: ["These come from a single tree, which says nothing of how firm they are."],
        "stability": ["These come from greedy trees, which can find groups in noise."],
        "probability": [],
    }[certainty_of(record)]


def marked_groups(record: Record) -> dict[frozenset[str], str]:
    """Each group, with its label in a picture."""
    certain = certainty_of(record) is not None
    return {
        frozenset(group.tasks): f"Group {number}"
        + (f": {group.probability:.0%}" if certain else "")
        for number, group in enumerate(described_groups(record), 1)
    }
