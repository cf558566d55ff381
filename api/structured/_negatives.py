"""Negative examples, made from positive ones."""

from collections import defaultdict

import numpy as np

_TRIES = 20
_MOST_NEIGHBOURS = 30


def shuffled(tokens: list[str], rng: np.random.Generator) -> list[str] | None:
    """The tokens in another order, if there is one."""
    if len(set(tokens)) < 2:
        return None
    while (other := [tokens[i] for i in rng.permutation(len(tokens))]) == tokens:
        pass
    return other


def mismatched(pairs: list[tuple], rng: np.random.Generator) -> list[tuple]:
    """Each source with another pair's target of the same length, or else its own, shuffled."""
    true = {(*map(tuple, pair),) for pair in pairs}
    targets = defaultdict(list)
    found = []
    for _, target in pairs:
        targets[len(target)].append(target)
    for source, target in pairs:
        alike = targets[len(target)]
        others = (alike[k] for k in rng.integers(len(alike), size=_TRIES))
        wrong = (other for other in others if (tuple(source), tuple(other)) not in true)
        other = next(wrong, None) or shuffled(target, rng)
        if other:
            found.append((source, other))
    return found


def swaps(tokens: list[str], rng: np.random.Generator) -> list[list[str]]:
    """The neighbours of contrastive estimation: each has two adjacent tokens exchanged."""
    places = [i for i in range(len(tokens) - 1) if tokens[i] != tokens[i + 1]]
    if len(places) > _MOST_NEIGHBOURS:
        places = rng.choice(places, _MOST_NEIGHBOURS, replace=False).tolist()
    return [[*tokens[:i], tokens[i + 1], tokens[i], *tokens[i + 2 :]] for i in places]
