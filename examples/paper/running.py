"""Making the fits. Each leaves a small file, so a run that was stopped goes on where it was."""

import json
import re
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

import taskgrove as tg
from paper.cases import corpus, rows_of
from paper.plan import MEASURES, TREES, Case, Plan
from paper.scoring import by_task


def _path(folder: Path, case: Case, model: str) -> Path:
    parts = [f"{name}={value}" for name, value in case._asdict().items() if value is not None]
    return folder / re.sub(r"[^\w=+.]+", "-", f"{'_'.join(parts)}_model={model}.json")


def _settings(plan: Plan) -> str:
    """All that a fit depends on, besides its case and its model's name."""
    sizes = plan.dimensions, plan.most_tasks, plan.most_rows, plan.trees, plan.iterations
    return f"{tg.__version__} {sizes}"


def _is_done(path: Path, plan: Plan) -> bool:
    try:
        return json.loads(path.read_text("utf-8"))["settings"] == _settings(plan)
    except (FileNotFoundError, ValueError):  # never made, or cut short
        return False


def _run(case: Case, models: list[str], plan: Plan, data_dir: Path | None, folder: Path) -> Case:
    train, test = rows_of(case, plan, data_dir)
    data = tg.Tasks.from_frame(train, "y", "task", missing="unlabelled", smooth=[])
    for model in models:
        started = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", tg.TaskgroveWarning)  # the result keeps what matters
            fit = tg.fit(data, *plan.model(model, case.data), seed=case.split, progress=False)
            scores = by_task(test["task"], test["y"], fit.predict(test))
        if case == Case("sentiment", 0) and model in TREES:
            fit.save(folder / f"{model}.nc")
        result = {
            "settings": _settings(plan),
            "scores": scores.to_dict("index"),
            "rows": train["task"].value_counts().to_dict(),
            "converged": bool(fit.diagnostics.converged),
            "unrelated": fit.unrelated or (),
            "tree": fit.tree and fit.tree.to_newick(),
            "seconds": time.perf_counter() - started,
        }
        _path(folder, case, model).write_text(json.dumps(result), "utf-8")
    return case


def run(plan: Plan, data_dir: Path | None, folder: Path, jobs: int) -> pd.DataFrame:
    """A row for each case, model and test task."""
    # Read first, so that a missing file stops the run before it starts.
    tables = {data: corpus(data, data_dir, plan.most_tasks) for data in MEASURES}
    fits = plan.fits(sorted(set(tables["landmine"]["task"])))
    folder.mkdir(parents=True, exist_ok=True)
    left = {
        case: missing
        for case, models in fits.items()
        if (missing := [m for m in models if not _is_done(_path(folder, case, m), plan)])
    }
    total = sum(map(len, fits.values()))
    done = total - sum(map(len, left.values()))
    print(f"{done:,} of {total:,} fits are already in {folder}", file=sys.stderr)
    work = (delayed(_run)(case, models, plan, data_dir, folder) for case, models in left.items())
    for case in Parallel(jobs, return_as="generator_unordered", batch_size=1)(work):
        done += len(left[case])
        print(f"{done:,} of {total:,} done", file=sys.stderr)
    return pd.DataFrame(
        [row for case, models in fits.items() for m in models for row in _rows(folder, case, m)]
    )


def _rows(folder: Path, case: Case, model: str) -> list[dict[str, Any]]:
    result = json.loads(_path(folder, case, model).read_text("utf-8"))
    # "all" and "none", since pandas would leave None out of its groups.
    shared = {k: "none" if v is None else v for k, v in case._asdict().items()}
    shared |= {"rows": case.rows or "all", "model": model, "converged": result["converged"]}
    shared |= {"unrelated": "; ".join(result["unrelated"]), "tree": result["tree"]}
    return [
        shared | {"task": task, "training_rows": result["rows"].get(task, 0)} | scores
        for task, scores in result["scores"].items()
    ]
