"""What `likelihoods.py` and `parts.py` share: their arguments, their checks, and glmmTMB's time."""

import argparse
import resource
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

import taskgrove as tg

IN_R = """suppressMessages(library(glmmTMB)); d <- read.csv("{file}")
took <- system.time(m <- glmmTMB(data = d, {arguments}))
cat(took[["user.self"]] + took[["sys.self"]], fixef(m)${part}[["x"]])"""


def is_faster(
    frame: pd.DataFrame, slope_of: Callable[[pd.DataFrame], float], arguments: str, part: str
) -> bool:
    """Set the processor time of a fit against glmmTMB's, after one that warms the caches.

    `slope_of` fits some rows and returns a slope of x, which is in this `part` of glmmTMB's fit.
    """
    for rows in (frame[:2000], frame):
        started = time.process_time()
        our_slope = slope_of(rows)
        ours = time.process_time() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        program = IN_R.format(file=file.name, arguments=arguments, part=part)
        theirs, slope = map(float, subprocess.check_output(["Rscript", "-e", program]).split())
    print(f"{ours / theirs:.3f} of glmmTMB's {theirs:.1f} s, in {gigabytes:.2f} GB")
    print(f"The slope is {our_slope:.4f}, and glmmTMB's {slope:.4f}")
    return ours < theirs and gigabytes < 1.5


def agreements(fits: Iterable[tg.Fit], is_brief: bool) -> int:
    """Count the fits that agree with MCMC, and print the verdict on each other one."""
    method = tg.inference.NUTS(chains=2, warmup=250, draws=600) if is_brief else None
    count = 0
    for seed, fit in enumerate(fits):
        found = tg.validate(fit, method=method, progress=False)
        count += bool(found.agrees)
        if not found.agrees:
            print(f"  seed {seed}: {found.verdict.splitlines()[0]}", flush=True)
    return count


def main(
    description: str,
    names: Iterable[str],
    coverage: Callable[[str, int], list[float]],
    small_fit: Callable[[str, int], tg.Fit],
    is_fast: Callable[[], bool],
) -> int:
    """Run the checks that the command line asks for. Each check takes a name and a seed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(names))
    parser.add_argument("--tables", type=int, default=60, help="For the coverage.")
    parser.add_argument("--checked", type=int, default=10, help="Tables, against MCMC.")
    parser.add_argument("--brief", action="store_true", help="Two chains of 600 draws.")
    parser.add_argument("--speed", action="store_true", help="Time a fit beside glmmTMB.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tg.TaskgroveWarning)
    if options.speed:
        return int(not is_fast())
    short = False
    for name in options.names:
        covered = np.mean([coverage(name, seed) for seed in range(options.tables)], 0)
        fits = (small_fit(name, seed) for seed in range(options.checked))
        agreed = agreements(fits, options.brief)
        shares = ", ".join(f"{share:.1%}" for share in covered)
        print(f"{name:20}covers {shares}; agrees in {agreed} of {options.checked}", flush=True)
        short |= covered.min() < 0.85 or covered.max() > 0.94 or agreed < 0.8 * options.checked
    return int(short)
