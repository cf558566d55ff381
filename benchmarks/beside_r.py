"""Do random mixed models agree with R's fits, and do intervals cover with few clusters?

    python benchmarks/beside_r.py agree [COUNT] [FIRST_SEED]
    python benchmarks/beside_r.py show SEED
    python benchmarks/beside_r.py cover [REPEATS]

`agree` and `show` need `Rscript`, with lmerTest, glmmTMB and jsonlite. R's answers are kept in a
temporary folder. Each effect is set beside R's: its distance in R's standard errors, and the width
of its 90% interval over R's. The truth is known, so the cover of each is shown too.

Exits with 1 if a figure misses its target.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import taskgrove as tg

SCRIPT = Path(__file__).with_suffix(".R")
# Each model, with the most distance, and the least and the most width. "yu" with one noise is R's
# model. The default has a tree, so it is allowed more.
MODELS = {
    "yu": (tg.models.LinearMultitask(noise_spread=0), (1 / 3, 0.85, 1.45)),
    "default": ("weight-diffusion", (1.0, 0.8, 1.6)),
}
COVER = (0.87, 0.94)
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


class Case(NamedTuple):
    seed: int
    likelihood: str
    fixed: str
    slope: str | None
    crossed: bool
    weighted: bool
    frame: pd.DataFrame

    @property
    def formula(self) -> str:
        return f"y ~ {self.fixed} + ({self.slope or 1} | g)" + " + (1 | item)" * self.crossed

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


def random_case(seed: int) -> Case:
    rng = np.random.default_rng([seed, 23])
    likelihood = str(
        rng.choice(
            ["gaussian", "logistic", "poisson", "negative-binomial"], p=[0.5, 0.25, 0.15, 0.1]
        )
    )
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
    elif likelihood == "logistic":
        frame["y"] = 1 * (rng.random(len(g)) < expit(f))
    else:
        scatter = 1 if likelihood == "poisson" else rng.gamma(3, 1 / 3, len(g))
        frame["y"] = rng.poisson(np.exp(f) * scatter)
    return Case(seed, likelihood, " + ".join(terms), slope, crossed, weighted, frame)


def answers_of_r(cases: list[Case]) -> list[dict]:
    """One R process fits all that it has not fitted before."""
    folder = Path(tempfile.gettempdir()) / "taskgrove-beside-r"
    folder.mkdir(exist_ok=True)
    paths = []
    for case in cases:
        frame = case.frame
        rows = frame.assign(
            flag=np.where(frame["flag"], "TRUE", "FALSE"), w=frame["w"] / frame["w"].mean()
        ).to_csv(index=False)
        model = json.dumps({k: v for k, v in case._asdict().items() if k != "frame"})
        path = folder / hashlib.sha256((SCRIPT.read_text() + model + rows).encode()).hexdigest()
        path.with_suffix(".csv").write_text(rows)
        path.with_suffix(".json").write_text(model)
        paths.append(path.with_suffix(".answer"))
    if not all(path.exists() for path in paths):
        subprocess.run(["Rscript", SCRIPT, folder], check=True)
    return [json.loads(path.read_text()) for path in paths]


def key(term: str) -> str:
    """The same for R's `kindb:flagTRUE` as for our `flag=True:kind=b`."""
    parts = re.sub("[ =]|true", "", term.lower().replace("(intercept)", "intercept")).split(":")
    return ":".join(sorted(parts))


def beside(case: Case, answer: dict, model: str) -> pd.DataFrame:
    """A row for each effect."""
    generative, (most_distance, least_width, most_width) = MODELS[model]
    weights = "w" if case.weighted else None
    data = tg.Tasks.from_formula(
        case.formula, case.frame, likelihood=case.likelihood, sample_weight=weights
    )
    theirs = pd.DataFrame({k: v for k, v in answer.items() if k != "singular"}).set_index("term")
    theirs = theirs.rename(key)
    ours = tg.fit(data, generative, progress=False).effects.rename(key).loc[theirs.index]
    half = theirs["error"] * stats.t.ppf(0.95, theirs["df"])
    table = theirs.assign(
        mean=ours["mean"],
        distance=(ours["mean"] - theirs["estimate"]) / theirs["error"],
        width=(ours["upper"] - ours["lower"]) / 2 / half,
        covers=theirs["truth"].between(ours["lower"], ours["upper"]),
        r_covers=(theirs["truth"] - theirs["estimate"]).abs() < half,
    )
    is_near = table["distance"].abs() <= most_distance
    return table.assign(agrees=is_near & table["width"].between(least_width, most_width))


def agree(count: int = 300, first: int = 0) -> bool:
    cases = [random_case(seed) for seed in range(first, first + count)]
    results = []
    for case, answer in zip(cases, answers_of_r(cases), strict=True):
        if "failure" in answer:
            print(f"{case}\n    R gives no answer: {answer['failure'][0][:70]}")
            continue
        # R's intervals take no account of a variance that it puts at zero, and but for a Gaussian
        # target, none of the number of clusters.
        is_few = case.likelihood != "gaussian" and case.frame["g"].nunique() < 15
        kind = "singular" if answer["singular"][0] else "few clusters" if is_few else "sound"
        for model in MODELS:
            table = beside(case, answer, model)
            results.append((model, kind, case.likelihood, table["agrees"].all(), table))
            if len(off := table[~table["agrees"]]):
                said = (f"{x.Index} {x.distance:+.2f} se, ×{x.width:.2f}" for x in off.itertuples())
                print(f"{case}; R is {kind}\n    {model}: {'; '.join(said)}", flush=True)

    found = pd.DataFrame(results, columns=["model", "R's fit", "likelihood", "agree", "effects"])
    for name in ("covers", "r_covers"):
        found[name] = [table[name].mean() for table in found["effects"]]
    figures = {
        "tables": ("agree", "size"),
        "agree": ("agree", "sum"),
        "our cover": ("covers", "mean"),
        "R's cover": ("r_covers", "mean"),
    }
    for by in (["model", "R's fit", "likelihood"], ["model", "R's fit"]):
        print(found.groupby(by).agg(**figures).round(3).to_string(), end="\n\n")
    print(f"R gave no answer for {count - len(found) // len(MODELS)} of {count} tables.")
    return bool(found.loc[found["R's fit"] == "sound", "agree"].all())


def show(seed: int) -> bool:
    case = random_case(seed)
    (answer,) = answers_of_r([case])
    print(case, *answer.get("failure", ()), sep="\n")
    tables = {} if "failure" in answer else {x: beside(case, answer, x) for x in MODELS}
    for model, table in tables.items():
        print(model, table.to_string(float_format="{:.4g}".format), sep="\n")
    return all(table["agrees"].all() for table in tables.values())


def cover(repeats: int = 400) -> bool:
    """Half of the clusters are treated, to no effect. The t test of their means is exact, and on
    the same tables it shows how much of a miss is chance."""
    is_met = True
    for clusters in (6, 12, 50):
        g = np.repeat(np.arange(clusters), 10)
        hits: dict[str, list[bool]] = {name: [] for name in (*MODELS, "exact t")}
        for seed in range(repeats):
            rng = np.random.default_rng([seed, clusters, 23])
            y = rng.uniform(0.3, 1.5) * rng.normal(size=clusters)[g] + rng.normal(size=len(g))
            frame = pd.DataFrame({"g": g, "arm": g % 2, "y": y})
            data = tg.Tasks.from_formula("y ~ arm + (1 | g)", frame)
            for name, (model, _) in MODELS.items():
                arm = tg.fit(data, model, progress=False).effects.loc["arm"]
                hits[name].append(arm["lower"] < 0 < arm["upper"])
            means = y.reshape(clusters, -1).mean(1)
            hits["exact t"].append(stats.ttest_ind(means[::2], means[1::2]).pvalue > 0.1)
        shares = {name: np.mean(each) for name, each in hits.items()}
        said = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
        print(f"{clusters} clusters: {said}", flush=True)
        is_met &= all(COVER[0] <= shares[name] <= COVER[1] for name in MODELS)
    print(f"Each has a standard error of {np.sqrt(0.09 / repeats):.1%}.")
    return is_met


if __name__ == "__main__":
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    modes = {"agree": agree, "show": show, "cover": cover}
    if len(sys.argv) < 2 or sys.argv[1] not in modes:
        sys.exit(__doc__)
    sys.exit(int(not modes[sys.argv[1]](*map(int, sys.argv[2:]))))
