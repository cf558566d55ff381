"""Threads, forks, damaged caches, full disks and interruptions."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from tables import shops, tasks
from threadpoolctl import threadpool_info

import taskgrove as tg
from taskgrove._cli.destinations import FILES
from taskgrove._core import files as _files

COMMAND = [sys.executable, "-c", "from taskgrove._cli.commands import main; main()"]
FIT = ("fit", "table.csv", "--target", "sales", "--task", "shop", "--model", "pooled", "--quick")
posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork, or limits on a process")


def python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stderr
    return done


def test_fits_in_threads():
    frame = shops().assign(a=np.sin(range(240)), b=np.cos(range(240)), c=np.sqrt(range(240)))
    tables = [tasks(frame.iloc[:, :width]) for width in (5, 6, 7)]
    limits = [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda data: tg.fit(data, "independent"), tables))
    for data, found in zip(tables, fits, strict=True):
        np.testing.assert_array_equal(found.weights, tg.fit(data, "independent").weights)
    assert [pool["num_threads"] for pool in threadpool_info()][: len(limits)] == limits


@posix
@pytest.mark.slow
def test_a_forked_pool_fits_unless_jax_would_hang_in_it():
    code = """
import multiprocessing, taskgrove as tg
from taskgrove._fit import record_of
data = tg.Tasks.from_arrays([1, 2, 3, 4, 5, 6], [1, 3, 2, 5, 4, 7], [0, 1] * 3)
fit = tg.fit(data, "pooled")
def weights():
    return tg.fit(data, "yu").weights
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(len(pool.apply_async(tg.Fit(record_of(fit).portable()).predict, [data]).get(120)))
    print(len(pool.apply_async(weights).get(120)))
tg.fit(data, "xue")
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        pool.apply_async(tg.fit, [data, "xue"]).get(120)
    except tg.InputError as error:
        print(error)
"""
    rows, tasks, refusal = python(code).stdout.splitlines()
    assert (rows, tasks) == ("6", "2")
    assert "get_context('spawn')" in refusal


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_numba_cache_mends_itself(tmp_path, monkeypatch, suffix):
    import numba

    from taskgrove._core.jit import numba_kernel

    def double(x):
        return 2 * x

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert numba_kernel(double)(2) == 4
    (damaged,) = tmp_path.rglob(f"*.{suffix}")
    damaged.write_bytes(damaged.read_bytes()[:30])
    assert numba_kernel(double)(3) == 6
    again = numba_kernel(double)
    assert again(4) == 8
    assert sum(again.compiled.stats.cache_hits.values()) == 1


@pytest.mark.slow
def test_a_damaged_jax_cache_costs_only_a_warning(tmp_path, monkeypatch):
    code = """
import sys
from taskgrove._cli import commands

@commands.app.command()
def add():
    import jax
    print(jax.jit(lambda x: x + 1)(1))

sys.argv[1:] = ["add"]
commands.main()
"""
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    python(code, TASKGROVE_CACHE=str(tmp_path))
    (entry,) = (tmp_path / "compiled").glob("*-cache")
    entry.write_bytes(b"damaged")
    done = python(code, TASKGROVE_CACHE=str(tmp_path))
    assert done.stdout == "2\n"
    assert done.stderr.startswith("Warning: Error reading persistent compilation cache")


@posix
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.slow
def test_output_that_is_cut_short_is_an_error(run, fitted, unbuffered):
    import resource

    fitted.save("fit.nc")
    shops(rows=10).to_csv("few.csv", index=False)
    with open("predicted.csv", "w") as output:
        done = subprocess.run(
            [*COMMAND, "predict", ".", "few.csv"],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert (done.returncode, done.stderr) == (2, "Error: cannot use the output: File too large.\n")


def test_a_tilde_in_any_path(run, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    run(*FIT, "--out=~/results")
    assert not Path("~").exists()
    assert len(run("predict", "~/results", "~/table.csv").out.splitlines()) == 241


def test_out_is_tried_before_the_fit(run, monkeypatch):
    monkeypatch.setattr(tg, "fit", None)
    Path("results/weights.csv").mkdir(parents=True)
    assert "weights.csv: it is a folder" in run(*FIT, "--out", "results", status=2).err

    def refuse(dir):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(_files.tempfile, "TemporaryFile", refuse)
    assert "Read-only file system" in run(*FIT, "--out", "new/results", status=2).err


@pytest.mark.parametrize("failure", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("step", range(2 * len(FILES) - 2))
def test_files_of_two_fits_never_stand_side_by_side(tmp_path, monkeypatch, failure, step):
    paths = [tmp_path / name for name in FILES]
    for path in paths:
        path.write_text("old")
    replace, steps = os.replace, iter(range(100))

    def failing(source, destination):
        assert len({path.read_text() for path in paths if path.exists()}) == 1
        if next(steps) == step:
            raise failure(13, "Access is denied")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(failure, match="denied" if failure is KeyboardInterrupt else "has it open"):
        _files.write_together(dict.fromkeys(paths[:-1], b"new") | {paths[-1]: None})
    count = len(FILES)
    left = [path.read_text() for path in tmp_path.iterdir()]
    assert left == (["old"] * count if step < count else ["new"] * (step - count + 1))
