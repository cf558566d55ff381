"""A third structure, from outside the package: where in a string of DNA does a motif lie?

Strings that hold the motif are positives, and random ones are negatives. Only one string has
its place marked.
"""

import numpy as np

from taskgrove.structured import Learner

LETTERS, MOTIF = "ACGT", "TATAAGCC"


class Window:
    """A structure is the place at which a window starts. Each letter in it has a weight."""

    def __init__(self, width: int) -> None:
        self.width, self.size = width, width * len(LETTERS)

    def length(self, x: str) -> float:
        return 1  # a window's score does not grow with the string

    def features(self, x: str, h: int) -> dict[int, float]:
        return {len(LETTERS) * k + LETTERS.index(x[h + k]): 1.0 for k in range(self.width)}

    def _scores(self, x: str, weights: np.ndarray) -> np.ndarray:
        codes = [LETTERS.index(letter) for letter in x]
        windows = np.lib.stride_tricks.sliding_window_view(codes, self.width)
        return weights.reshape(self.width, -1)[np.arange(self.width), windows].sum(1)

    def best(self, x: str, weights: np.ndarray) -> int | None:
        return int(self._scores(x, weights).argmax()) if len(x) >= self.width else None

    def best_with_loss(self, x: str, weights: np.ndarray, gold: int) -> tuple[int, float]:
        scores = self._scores(x, weights)
        h = int((scores + (np.arange(len(scores)) != gold)).argmax())
        return h, float(h != gold)


rng = np.random.default_rng(0)


def random_string() -> str:
    return "".join(rng.choice(list(LETTERS), 30))


def with_motif(count: int) -> tuple[list[str], list[int]]:
    """One letter of the motif in five is drawn anew."""
    strings, places = [], rng.integers(30 - len(MOTIF) + 1, size=count).tolist()
    for place in places:
        copy = "".join(rng.choice(list(LETTERS)) if rng.random() < 0.2 else x for x in MOTIF)
        around = random_string()
        strings.append(around[:place] + copy + around[place + len(MOTIF) :])
    return strings, places


labelled, (test, truth) = with_motif(1), with_motif(500)
cheap = {"positives": with_motif(150)[0], "negatives": [random_string() for _ in range(150)]}
for name, examples in {"Structural SVM": {}, "J-LIS": cheap}.items():
    learner = Learner(Window(len(MOTIF)), c2=0.1).fit(*labelled, **examples)
    found = np.mean(np.equal(learner.predict(test), truth))
    letters = "".join(LETTERS[k] for k in learner.weights.reshape(len(MOTIF), -1).argmax(1))
    print(f"{name} learns {letters}, and finds the motif in {found:.0%} of new strings.")
