"""Do random mixed models agree with R's fits, and do intervals cover with few clusters?

    python benchmarks/beside_r.py agree [COUNT] [FIRST_SEED]
    python benchmarks/beside_r.py show SEED
    python benchmarks/beside_r.py cover [REPEATS]

Of each three seeds, two draw one bar on awkward columns, and the third draws any formula.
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

import numpy as np
import pandas as pd
from random_models import Case, any_formula, random_case
from scipy import stats

import taskgrove as tg

SCRIPT = Path(__file__).with_suffix(".R")
# Each model, with the most distance, and the least and the most width. "yu" with one noise is R's
# model. The default has a tree, so it is allowed more.
MODELS = {
    "yu": (tg.models.LinearMultitask(noise_spread=0), (1 / 3, 0.85, 1.45)),
    "default": ("weight-diffusion", (1.0, 0.8, 1.6)),
}
COVER = (0.87, 0.94)


def case_for(seed: int) -> Case:
    return any_formula(seed) if seed % 3 == 2 else random_case(seed)


def answers_of_r(cases: list[Case]) -> list[dict]:
    """One R process fits all that it has not fitted before."""
    folder = Path(tempfile.gettempdir()) / "taskgrove-beside-r"
    folder.mkdir(exist_ok=True)
    paths = []
    for case in cases:
        frame = case.frame.assign(w=case.frame["w"] / case.frame["w"].mean())
        rows = frame.to_csv(index=False).replace("True", "TRUE").replace("False", "FALSE")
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
    cases = [case_for(seed) for seed in range(first, first + count)]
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
            results.append(
                (
                    model,
                    kind,
                    "any" if "unit" in case.frame else "one bar",
                    case.likelihood,
                    table["agrees"].all(),
                    table,
                )
            )
            if len(off := table[~table["agrees"]]):
                said = (f"{x.Index} {x.distance:+.2f} se, ×{x.width:.2f}" for x in off.itertuples())
                print(f"{case}; R is {kind}\n    {model}: {'; '.join(said)}", flush=True)

    found = pd.DataFrame(
        results, columns=["model", "R's fit", "formula", "likelihood", "agree", "effects"]
    )
    for name in ("covers", "r_covers"):
        found[name] = [table[name].mean() for table in found["effects"]]
    figures = {
        "tables": ("agree", "size"),
        "agree": ("agree", "sum"),
        "our cover": ("covers", "mean"),
        "R's cover": ("r_covers", "mean"),
    }
    for by in (["model", "R's fit", "likelihood"], ["model", "R's fit", "formula"]):
        print(found.groupby(by).agg(**figures).round(3).to_string(), end="\n\n")
    print(f"R gave no answer for {count - len(found) // len(MODELS)} of {count} tables.")
    return bool(found.loc[found["R's fit"] == "sound", "agree"].all())


def show(seed: int) -> bool:
    case = case_for(seed)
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
