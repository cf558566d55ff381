"""Which fits are made: the models, the cases, and their sizes in a full run and a quick one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import taskgrove as tg

BASELINES = {
    "Indp": "independent",
    "Pool": "pooled",
    "FEDA": "feda",
    "YaXue": "matrix-stick-breaking",
    "Bickel": "bickel",
    "Yu": "yu",
    "Xue": "xue",
}
VARIANTS: dict[str, dict[str, Any]] = {
    "Full": {},
    "Diag": {"correlation": None},
    "Full+X": {"inputs": "joint"},
    "Diag+X": {"inputs": "joint", "correlation": None},
    "Data": {"inputs": "tree"},
}
DEFAULT = "em"
# The default routine, with these inputs=.
PLACED = {"em, joint": "joint", "em, tree": "tree"}

TABLE = (*BASELINES, *VARIANTS, DEFAULT)
CURVES = ("Indp", "Pool", "FEDA", "YaXue", "Bickel", "Full", DEFAULT)
TARGET_CURVES = ("Indp", "Pool", "FEDA", "Full", DEFAULT)
WITH_AN_EXTRA_TASK = ("Pool", "FEDA", "Yu", "Full", DEFAULT)
# The fits of the first split of sentiment whose trees are drawn.
TREES = {"Data": "From the inputs alone", "Full": "From the paper's EM", DEFAULT: "From em"}

TARGETS = {
    "sentiment": ("books", "dvd", "electronics", "kitchen"),
    "landmine": ("field29",),
    "newsgroups": (
        "rec.sport.baseball v talk.politics.misc",
        "comp.sys.ibm.pc.hardware v misc.forsale",
    ),
}
MEASURES = {"sentiment": "accuracy", "landmine": "auc", "newsgroups": "accuracy"}
FLIPPED = "flipped"


class Case(NamedTuple):
    """One training set and its test set."""

    data: str
    split: int
    rows: int | None = None  # a task, or in the target alone. None is all that are not test rows
    target: str | None = None
    extra: str | None = None  # an added task: "flipped", or the percentage of columns scrambled
    withheld: str | None = None  # "labels" or "rows": what training lacks of the target


@dataclass(frozen=True)
class Plan:
    name: str
    splits: int
    curve_splits: int
    sizes: dict[str, tuple[int, ...]]  # of the learning curves, which go on to all the rows
    target_sizes: dict[str, tuple[int, ...]]
    few_rows: int = 100  # in the table's first column
    beside_extra: int = 400  # rows a domain, where a task is added
    scrambled: tuple[int, ...] = (0, 25, 50, 75, 100)
    dimensions: int = 50
    most_tasks: int | None = None
    most_rows: int | None = None  # a task
    trees: int = tg.inference.EM.trees
    iterations: int = tg.inference.LaplaceEM.iterations

    def model(self, label: str, data: str) -> tuple[Any, Any]:
        """As in the paper, newsgroups get its multitask model, and the others its first."""
        multitask = data == "newsgroups"
        em = tg.inference.EM(trees=self.trees, tree_search="greedy")
        kind = tg.models.ScaleDiffusion if multitask else tg.models.WeightDiffusion
        if label in BASELINES:
            return BASELINES[label], em
        if label in VARIANTS:
            routine = tg.inference.HardEM if multitask else tg.inference.LaplaceEM
            return kind(**VARIANTS[label]), routine(iterations=self.iterations)
        return kind(inputs=None if label == DEFAULT else PLACED[label]), em

    def columns(self) -> list[tuple[str, int | None]]:
        """Of the table."""
        return [("sentiment", self.few_rows), *((data, None) for data in MEASURES)]

    def fits(self, fields: list[str]) -> dict[Case, list[str]]:
        """Each case's models, the table's first. `fields` are the landmine tasks."""
        wanted: list[tuple[Case, tuple[str, ...]]] = []
        for split in range(self.splits):
            wanted += [(Case(data, split, rows), TABLE) for data, rows in self.columns()]
        for split in range(self.splits):
            for extra in (None, *map(str, self.scrambled), FLIPPED):
                case = Case("sentiment", split, self.beside_extra, extra=extra)
                wanted.append((case, WITH_AN_EXTRA_TASK))
        for field in fields:
            wanted.append((Case("landmine", 0, target=field, withheld="rows"), (DEFAULT,)))
            wanted.append((Case("landmine", 0, target=field, withheld="labels"), tuple(PLACED)))
        for data, sizes in self.sizes.items():
            for split in range(self.curve_splits):
                wanted += [(Case(data, split, rows), CURVES) for rows in sizes]
                for target in TARGETS[data]:
                    for rows in self.target_sizes[data]:
                        wanted.append((Case(data, split, rows, target), TARGET_CURVES))
        found: dict[Case, list[str]] = {}
        for case, models in wanted:
            found[case] = list(dict.fromkeys([*found.get(case, []), *models]))
        return found


FULL = Plan(
    "full",
    splits=5,
    curve_splits=3,
    sizes={"sentiment": (25, 100, 400), "landmine": (20, 50, 150), "newsgroups": (25, 100, 400)},
    target_sizes={
        "sentiment": (10, 50, 300),
        "landmine": (10, 30, 100),
        "newsgroups": (10, 50, 300),
    },
)
# Every model and every figure, on four tasks of ten weights, so that all share compiled code.
QUICK = Plan(
    "quick",
    splits=2,
    curve_splits=1,
    sizes=dict.fromkeys(MEASURES, (100,)),
    target_sizes=dict.fromkeys(MEASURES, (100,)),
    beside_extra=60,
    scrambled=(100,),
    dimensions=9,
    most_tasks=4,
    most_rows=150,
    trees=8,
    iterations=2,
)
