"""Which constraints on fields a tagger obeys: those asked for, and those that its labels keep."""

from collections import Counter
from collections.abc import Collection, Sequence, Set
from typing import Any

import numpy as np

from taskgrove._core import InputError, listing, quoted, warn
from taskgrove.datasets._corpora import OUTSIDE
from taskgrove.models.structured import (
    MOST_ONCE,
    FieldRules,
    Scheme,
    count_runs,
    unpunctuated_changes,
)
from taskgrove.structured._checks import as_words, example_error

FEWEST_EXAMPLES = 5
_FEWEST_CASES = 20  # fields, or changes of tag
_MOST_REPEATED = 0.05  # of the fields
_MOST_REPEATING = 0.1  # of the examples that have the tag
_MOST_UNPUNCTUATED = 0.1  # of the changes of tag
_CLEAR_GAIN = 0.05  # of the changes of tag


def as_once(value: Any) -> bool | tuple[str, ...] | None:
    """Check the setting `once`, which is a flag or some tags."""
    if value is None or isinstance(value, bool | np.bool_):
        return None if value is None else bool(value)
    if not isinstance(value, Collection):
        raise InputError(f"once must be True, False, None or a list of tags, not {value!r:.60}.")
    listed = [value] if isinstance(value, str) else list(value) if isinstance(value, Set) else value
    return tuple(sorted(set(as_words(listed, "once"))))


def choose_rules(
    once: bool | Collection[str] | None,
    at_punctuation: bool | None,
    tags: Sequence[str],
    sentences: list[list[str]],
    labels: list[list[str]],
) -> FieldRules:
    """Settle the rules from a tagger's two settings, where None leaves a rule to the labels."""
    settings = {"once": once, "at_punctuation": at_punctuation}
    if Scheme(tags).is_prefixed:
        for name in filter(settings.get, settings):
            raise InputError(
                f"{name} is for tags that name their fields, and not for tags with prefixes, such "
                f"as {quoted(min(set(tags) - {OUTSIDE}))}. Drop the prefixes, or leave {name} out."
            )
        return FieldRules()
    has_enough = sum(map(bool, labels)) >= FEWEST_EXAMPLES
    runs = [count_runs(each) for each in labels]
    single: tuple[str, ...] = ()
    if once:
        single = _asked_once(once, tags, sentences, runs)
    elif once is None and has_enough:
        single = _found_once(runs)
    place = None
    if at_punctuation or (at_punctuation is None and has_enough):
        changes = sum(each.total() - 1 for each in runs if each)
        place = _punctuation(bool(at_punctuation), changes, sentences, labels)
    chosen = zip(settings, (single, place), strict=True)
    unasked = tuple(name for name, rule in chosen if rule and settings[name] is None)
    return FieldRules(single, place, unasked)


def _found_once(runs: list[Counter]) -> tuple[str, ...]:
    """Find the tags that all but never recur, provided that fields as a whole seldom do."""
    counts = [(tag, count) for each in runs for tag, count in each.items() if tag != OUTSIDE]
    fields = sum(count for _, count in counts)
    if fields < _FEWEST_CASES or fields - len(counts) > _MOST_REPEATED * fields:
        return ()
    having = Counter(tag for tag, _ in counts)
    repeating = Counter(tag for tag, count in counts if count > 1)
    single = [tag for tag in having if repeating[tag] <= max(1, _MOST_REPEATING * having[tag])]
    return tuple(sorted(single)) if len(single) <= MOST_ONCE else ()


def _asked_once(
    once: Any, tags: Sequence[str], sentences: list[list[str]], runs: list[Counter]
) -> tuple[str, ...]:
    single = tuple(tag for tag in tags if (tag != OUTSIDE if once is True else tag in once))
    if len(single) > MOST_ONCE:
        raise InputError(
            f"once can hold for at most {MOST_ONCE} tags, not {len(single):,}. List those that "
            "matter most."
        )
    faults = {
        place: f"{quoted(tag)} occurs {each[tag]} times"
        for place, each in enumerate(runs)
        for tag in single
        if each[tag] > 1
    }
    _report("each field occurs at most once", faults, sentences)
    return single


def _punctuation(
    is_asked: bool, changes: int, sentences: list[list[str]], labels: list[list[str]]
) -> str | None:
    """Say where fields end, "after" punctuation or "beside" it, or None if not at it."""
    examples = list(zip(sentences, labels, strict=True))
    breaks = {
        place: [unpunctuated_changes(*example, place) for example in examples]
        for place in ("after", "beside")
    }
    shares = {place: sum(map(len, found)) / max(changes, 1) for place, found in breaks.items()}
    narrow_is_off = shares["after"] > _MOST_UNPUNCTUATED >= shares["beside"]
    place = (
        "beside" if narrow_is_off or shares["after"] - shares["beside"] > _CLEAR_GAIN else "after"
    )
    if not is_asked:
        return place if changes >= _FEWEST_CASES and shares[place] <= _MOST_UNPUNCTUATED else None
    faults = {
        n: f"{quoted(labels[n][found[0] - 1])} ends at {quoted(sentences[n][found[0] - 1])}"
        for n, found in enumerate(breaks[place])
        if found
    }
    _report("a field ends only at punctuation", faults, sentences)
    return place


def _report(rule: str, faults: dict[int, str], sentences: list[list[str]]) -> None:
    """Refuse a rule that most labelled examples break, and warn of one that some do."""
    if not faults:
        return
    first = min(faults)
    count = f"{len(faults):,} of the {len(sentences):,} labelled examples"
    if 2 * len(faults) > len(sentences):
        cause = f"{faults[first]}, and {count} break the constraint that {rule}"
        raise example_error("tags", first, cause)
    warn(
        f"The constraint that {rule} is broken by {count}: those at {listing(faults)}, counting "
        f"from 0. In the one that starts {' '.join(sentences[first][:8])!r}, {faults[first]}. They "
        "are learned as they are, but no prediction will be like them."
    )
