"""Fit a table four times as large as the memory of the two Dask workers that read it.

    python benchmarks/beyond_memory.py SCRATCH_DIR [--limit MB] [--likelihoods gaussian,logistic]

It writes the table to SCRATCH_DIR as Parquet, and removes it afterwards. Each likelihood is fitted
twice, the second time with a worker killed in mid-fit. The table's size is that of the columns
that a fit reads, as float64. Exits with 1 if the two fits differ, or a worker passes its limit.
"""

import argparse
import logging
import resource
import sys
import tempfile
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask.utils import key_split
from distributed import Client, LocalCluster, SchedulerPlugin

import taskgrove as tg

TASKS, FEATURES, FILE_ROWS, WORKERS = 20, 40, 25_000, 2
NAMES = [f"x{j}" for j in range(FEATURES)]


def true_weights() -> np.ndarray:
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 0.2, (4, FEATURES + 1))
    return centres[np.arange(TASKS) % 4] + rng.normal(0, 0.03, (TASKS, FEATURES + 1))


def write_table(folder: Path, files: int) -> None:
    """Every task has rows in every file, and there is a target for each likelihood."""
    weights = true_weights()
    for number in range(files):
        rng = np.random.default_rng([1, number])
        task, X = rng.integers(TASKS, size=FILE_ROWS), rng.normal(size=(FILE_ROWS, FEATURES))
        f = weights[task, 0] + (X * weights[task, 1:]).sum(1)
        frame = pd.DataFrame(X, columns=NAMES).assign(
            task=task,
            gaussian=f + rng.normal(size=FILE_ROWS),
            logistic=(rng.logistic(size=FILE_ROWS) < f).astype(int),
        )
        path = folder / f"part.{number}.parquet"
        frame.to_parquet(path, index=False, compression=None, use_dictionary=False)


class Watch(SchedulerPlugin):
    """Counts the partitions that are summed up, and kills a worker at one of them."""

    def __init__(self, pid: int, kill_at: int | None) -> None:
        self.pid, self.kill_at, self.done = pid, kill_at, 0

    def transition(self, key, start, finish, *args, **kwargs) -> None:
        sums = key_split(key).startswith(("gaussian_sums", "residual_sums", "ep_sweep"))
        if sums and (start, finish) == ("processing", "memory"):
            self.done += 1
            if self.done == self.kill_at:
                psutil.Process(self.pid).kill()


def watch_peaks(cluster: LocalCluster, peaks: dict[int, int], stop: threading.Event) -> None:
    """Each worker process's greatest resident size, as Linux keeps it."""
    while not stop.wait(0.2):
        for pid in [nanny.pid for nanny in cluster.workers.values()]:
            try:
                status = Path(f"/proc/{pid}/status").read_text()
                peaks[pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])
            except (OSError, IndexError):
                continue


def fit_on_cluster(
    folder: Path, likelihood: str, limit: int, kill_at: int | None
) -> tuple[tg.Fit, int, dict[int, int]]:
    """The fit, how many partitions were summed up, and each worker process's peak."""
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=limit,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=str(folder.parent / "workers"),
        silence_logs=logging.CRITICAL,
    )
    peaks, stop = {}, threading.Event()
    with cluster, Client(cluster):
        watch = Watch(cluster.workers[0].pid, kill_at)
        cluster.scheduler.add_plugin(watch)
        watcher = threading.Thread(target=watch_peaks, args=(cluster, peaks, stop))
        watcher.start()
        try:
            start = time.perf_counter()
            data = tg.Tasks.from_dask(dd.read_parquet(folder), likelihood, "task", NAMES)
            surveyed = time.perf_counter()
            fit = tg.fit(data, progress=False)
        finally:
            stop.set()
            watcher.join()
        print(
            f"{likelihood}, {'a worker killed' if kill_at else 'undisturbed'}: "
            f"from_dask {surveyed - start:.0f} s, fit {time.perf_counter() - surveyed:.0f} s; "
            f"{watch.done:,} partitions summed up; {len(peaks)} worker processes, "
            f"the largest {max(peaks.values()) / 1e6:,.0f} MB",
            flush=True,
        )
    return fit, watch.done, peaks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--limit", type=int, default=800, help="each worker's memory, in MB")
    parser.add_argument("--likelihoods", default="gaussian,logistic")
    parser.add_argument("--times", type=float, default=4, help="the table over both limits")
    parser.add_argument("--once", action="store_true", help="kill no worker")
    options = parser.parse_args()
    limit, file_bytes = options.limit * 10**6, 8 * FILE_ROWS * (FEATURES + 2)
    files, passed = int(np.ceil(options.times * WORKERS * limit / file_bytes)), True

    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        (folder := Path(scratch, "table")).mkdir()
        write_table(folder, files)
        print(
            f"{files * FILE_ROWS:,} rows of {FEATURES} features in {TASKS} tasks and {files} "
            f"files: {files * file_bytes / 1e9:.2f} GB. Each worker has {options.limit} MB",
            flush=True,
        )
        for likelihood in options.likelihoods.split(","):
            calm, sums, peaks = fit_on_cluster(folder, likelihood, limit, None)
            z = ((calm.weights - true_weights()) / calm.weights_sd).to_numpy()
            print(
                f"  Converged: {calm.diagnostics.converged}. Rms distance from the true weights: "
                f"{np.sqrt(np.mean(z**2)):.2f} sds",
                flush=True,
            )
            passed &= len(peaks) == WORKERS and max(peaks.values()) < limit
            if not options.once:
                upset, _, peaks = fit_on_cluster(folder, likelihood, limit, 2 * sums // 5)
                change = np.abs(upset.weights - calm.weights).to_numpy().max()
                print(f"  Largest change in a weight: {change:g}", flush=True)
                passed &= change == 0 and len(peaks) == WORKERS + 1 and max(peaks.values()) < limit
    client = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"The client and the scheduler, in one process: at most {client / 1e6:,.0f} MB")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
