"""Random mixed models with their tables, for beside_r.py. The truth of each is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

MOST_ROWS = 1500
# Terms of a formula, and the columns of `standard_columns` whose products give the truth.
TERMS = {
    "x": ["x"],
    "dose": ["dose"],
    "log(dose)": ["log_dose"],
    "x + I(x^2)": ["x", "x x"],
    "poly(x, 2)": ["x", "x x"],
    "x * z": ["x", "z", "x z"],
    "kind": ["b", "c"],
    "x * kind": ["x", "b", "c", "x b"],
    "flag": ["flag"],
    "flag * z": ["flag", "z", "flag z"],
    "arm": ["arm"],
    "arm * time": ["arm", "time", "arm time"],
    "size": ["size"],
    "time": ["time"],
}
# Any formula's fixed parts, each with the columns whose multiples are its truth.
FIXED_PARTS = {
    "v + arm": lambda d: [d.v, d.arm == "new"],
    "v * arm + kind": lambda d: [d.v, d.v * (d.arm == "new"), d.kind == "b"],
    "0 + kind + v": lambda d: [d.v, d.kind == "b", d.kind == "c"],
    "arm + u": lambda d: [d.u, d.arm == "new"],
    "v + ns(u, df = 3)": lambda d: [d.v, d.u],
    "v + bs(u, df = 4) + kind": lambda d: [d.v, d.u, d.u**2 / 2, d.kind == "c"],
    "v + sin(pi * u) + I(u > 0)": lambda d: [d.v, np.sin(np.pi * d.u), d.u > 0],
    "v + pmax(u, 0) + ave(u, g)": lambda d: [d.v, d.u.clip(0), d.groupby("g").u.transform("mean")],
}
# Its bars, each with the grouping and the columns of each term. "unit" is nested in "g".
BARS = {
    "(v | g) + (v | item)": ["g 1 v", "item 1 v"],
    "(1 | g) + (v | item)": ["g 1", "item 1 v"],
    "(1 | item) + (kind | g)": ["item 1", "g 1 b c"],
    "(v | g/unit)": ["g 1 v", "pair 1 v"],
    "(1 | g) + (v || g:unit) + (1 | item)": ["g 1", "pair 1", "pair v", "item 1"],
    "(v || g)": ["g 1", "g v"],
    "(v || g) + (0 + v | item)": ["g 1", "g v", "item v"],
    "(0 + v | g)": ["g v"],
    "(0 + kind | g)": ["g 1 b c"],
    "(1 | g:unit)": ["pair 1"],
    "": [],
}


class Case(NamedTuple):
    seed: int
    likelihood: str
    fixed: str
    bars: str
    slope: str | None  # the column that R is to standardise in the bars
    weighted: bool
    frame: pd.DataFrame

    @property
    def formula(self) -> str:
        return f"y ~ {self.fixed} + {self.bars}".removesuffix(" + ")

    def __str__(self) -> str:
        sizes = f"{self.frame['g'].nunique()} clusters, {len(self.frame)} rows"
        return f"{self.seed}: {self.formula}; {self.likelihood}, {sizes}" + (
            ", weighted" * self.weighted
        )


def features(rng: np.random.Generator, g: np.ndarray) -> pd.DataFrame:
    """`arm` and `size` are of the clusters. `x`, `z` and `time` may be far from zero."""
    count, clusters = len(g), g.max() + 1
    columns = {
        "g": g,
        "item": rng.integers(rng.choice([8, 25]), size=count),
        "x": 10 ** rng.uniform(-2, 2) * (rng.choice([0, 5, 30]) + rng.normal(size=count)),
        "z": rng.choice([0, 10]) + rng.normal(size=count) + rng.normal(size=clusters)[g],
        "dose": np.exp(rng.uniform(0.5, 1.5) * rng.normal(size=count)),
        "time": rng.choice([0, 2010]) + pd.Series(g).groupby(g).cumcount(),
        "kind": rng.choice(list("abc"), count, p=[0.45, 0.35, 0.2]),
        "flag": rng.random(count) < rng.uniform(0.25, 0.5),
        "arm": np.where(g % 2, "new", "control"),
        "size": rng.lognormal(5, 0.6, clusters)[g],
    }
    return pd.DataFrame(columns)


def standard_columns(frame: pd.DataFrame) -> pd.DataFrame:
    columns = frame[["x", "z", "dose", "time", "flag", "size"]].astype(float)
    columns = columns.assign(
        log_dose=np.log(frame["dose"]),
        b=frame["kind"] == "b",
        c=frame["kind"] == "c",
        arm=frame["arm"] == "new",
    ).astype(float)
    return (columns - columns.mean()) / columns.std()


def chosen_terms(rng: np.random.Generator, slope: str | None) -> list[str]:
    """`poly` would be collinear with x itself."""
    while True:
        terms = [
            *rng.choice(list(TERMS), rng.integers(1, 4), replace=False),
            *filter(None, [slope]),
        ]
        terms = list(dict.fromkeys(map(str, terms)))
        if "poly(x, 2)" not in terms or sum("x" in TERMS[term] for term in terms) == 1:
            return terms


def chosen_likelihood(rng: np.random.Generator) -> str:
    likelihoods = ["gaussian", "logistic", "poisson", "negative-binomial"]
    return str(rng.choice(likelihoods, p=[0.5, 0.25, 0.15, 0.1]))


def discrete_target(f: np.ndarray, likelihood: str, rng: np.random.Generator) -> np.ndarray:
    if likelihood == "logistic":
        return 1 * (rng.random(len(f)) < expit(f))
    scatter = 1 if likelihood == "poisson" else rng.gamma(3, 1 / 3, len(f))
    return rng.poisson(np.exp(f) * scatter)


def random_case(seed: int) -> Case:
    """Draw one bar with at most one slope, and perhaps crossed intercepts, on awkward columns."""
    rng = np.random.default_rng([seed, 23])
    likelihood = chosen_likelihood(rng)
    clusters = round(np.exp(rng.uniform(np.log(6), np.log(200))))
    # Two classes need some 150 rows before R's estimates are steady.
    least = np.clip((150 if likelihood == "logistic" else 40) // clusters, 2, 30)
    most = np.clip(MOST_ROWS // clusters, least, 30)
    rows = round(np.exp(rng.uniform(np.log(least), np.log(most))))
    sizes = np.clip(rng.poisson(rows, clusters), 2, 30) if rng.random() < 0.5 else [rows] * clusters
    g = np.repeat(np.arange(clusters), sizes)
    frame = features(rng, g)
    columns = standard_columns(frame)

    slope = str(rng.choice(["time", "x"])) if rows >= 5 and rng.random() < 0.35 else None
    crossed = bool(len(g) >= 100 and rng.random() < 0.2)
    weighted = bool(likelihood == "gaussian" and rng.random() < 0.25)
    terms = chosen_terms(rng, slope)
    is_count = likelihood in ("poisson", "negative-binomial")
    f = np.full(len(g), rng.uniform(0, 2) if is_count else rng.normal(0, 0.7))
    for product in dict.fromkeys(product for term in terms for product in TERMS[term]):
        column = columns[product.split()].to_numpy().prod(1)
        # A log rate must stay within reason at a skewed column's far end.
        f += rng.normal(0, min(0.3, 1.5 / np.abs(column).max()) if is_count else 0.5) * column
    frame["fixed_part"] = f
    own = rng.normal(size=(2, clusters))[:, g]
    f = f + rng.uniform(0.4, 0.9 if is_count else 1.5) * own[0]
    if slope:
        correlation = rng.uniform(-0.7, 0.7)
        slopes = correlation * own[0] + np.sqrt(1 - correlation**2) * own[1]
        f += rng.uniform(0.25, 0.5 if is_count else 0.8) * slopes * columns[slope].to_numpy()
    if crossed:
        f += rng.normal(0, 0.5, frame["item"].max() + 1)[frame["item"]]

    frame["w"] = rng.uniform(0.3, 3, len(g)) if weighted else 1.0
    if likelihood == "gaussian":
        frame["y"] = f + rng.normal(size=len(g)) / np.sqrt(frame["w"])
        frame[["y", "fixed_part"]] = 10 ** rng.uniform(0, 2) * frame[["y", "fixed_part"]] + 50
        frame["w"] *= rng.choice([1, 500]) if weighted else 1
    else:
        frame["y"] = discrete_target(f, likelihood, rng)
    bars = f"({slope or 1} | g)" + " + (1 | item)" * crossed
    return Case(seed, likelihood, " + ".join(terms), bars, slope, weighted, frame)


def any_formula(seed: int) -> Case:
    """Draw any bars, with slopes on crossed and nested groupings, beside any functions."""
    rng = np.random.default_rng([seed, 27])
    likelihood = chosen_likelihood(rng)
    clusters = round(np.exp(rng.uniform(np.log(8), np.log(60))))
    rows = int(np.clip(rng.integers(500, 1200) // clusters, 15, 50))
    g = np.repeat(np.arange(clusters), rng.poisson(rows, clusters) + 3)
    count = len(g)
    columns = {
        "g": g,
        "unit": rng.integers(3, size=count),
        "item": rng.integers(rng.choice([12, 30]), size=count),
        "v": rng.choice([0, 1]) + rng.normal(size=count),
        "u": rng.normal(0, 0.8, count) + rng.normal(0, 0.4, clusters)[g],
        "kind": rng.choice(list("abc"), count, p=[0.4, 0.3, 0.3]),
        "arm": np.where(g % 2, "new", "control"),
        "w": 1.0,
    }
    frame = pd.DataFrame(columns)
    fixed, bars = (str(rng.choice(list(each))) for each in (FIXED_PARTS, BARS))
    size = 0.5 if likelihood in ("poisson", "negative-binomial") else 1.0
    f = rng.uniform(0, 1) + sum(size * rng.normal(0, 0.4) * x for x in FIXED_PARTS[fixed](frame))
    frame["fixed_part"] = f

    codes = {"g": g, "item": frame["item"], "pair": 3 * g + frame["unit"]}
    values = {"1": np.ones(count), "v": frame["v"]} | {x: frame["kind"] == x for x in "bc"}
    for grouping, *names in map(str.split, BARS[bars]):
        shared, *own = rng.normal(size=(1 + len(names), codes[grouping].max() + 1))
        for name, drawn in zip(names, own, strict=True):
            loading = rng.uniform(-0.7, 0.7)
            levels = loading * shared + np.sqrt(1 - loading**2) * drawn
            f = f + size * rng.uniform(0.4, 0.9) * levels[codes[grouping]] * values[name]
    is_gaussian = likelihood == "gaussian"
    frame["y"] = f + rng.normal(size=count) if is_gaussian else discrete_target(f, likelihood, rng)
    return Case(seed, likelihood, fixed, bars, None, False, frame)
