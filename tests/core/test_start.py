"""A quick start: what is imported, and what is compiled anew."""

import gc
import inspect
import os
import subprocess
import sys
import weakref

import jax
import numpy as np
import pytest
from tables import LIKELIHOODS, fit, shops, tasks

import taskgrove as tg
from taskgrove._cli import commands as _cli
from taskgrove._cli import options as _cli_options
from taskgrove._cli.tagged_text import WRITERS
from taskgrove._core import making_lasting_objects
from taskgrove._core import start as _start
from taskgrove._judging import USUAL_MODELS
from taskgrove.datasets._corpora.reading import FORMATS
from taskgrove.inference._base.methods import METHODS
from taskgrove.models._zoo.names import MODELS


def test_the_help_imports_no_numerical_library():
    code = (
        "import atexit, sys; from taskgrove._cli.commands import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "fit", "--help"], capture_output=True, text=True, check=True
    )
    assert "matrix-stick-breaking" in done.stdout
    assert "typer" in (imported := set(done.stderr.split()))
    assert not imported & {"numpy", "jax", "pandas", "numba", "dask", "matplotlib"}


def test_the_help_spells_out_the_real_names_and_defaults():
    options = _cli_options
    assert (tuple(MODELS), tuple(METHODS)) == (options.MODELS, options.METHODS)
    assert (options.USUAL_MODELS, options.CORPUS_FORMATS) == (USUAL_MODELS, FORMATS)
    assert (*WRITERS, "jsonl") == options.TAGGED_OUTPUTS
    for name in ("warmup", "draws", "target_accept"):
        default = inspect.signature(_cli.validate).parameters[name].default
        assert default == getattr(tg.inference.NUTS, name)


@pytest.mark.parametrize("package", [tg, tg.datasets])
def test_every_public_name_is_found(package):
    assert set(package.__all__) <= set(dir(package))
    assert all(getattr(package, name) is not None for name in package.__all__)
    with pytest.raises(AttributeError, match="attribute fits"):
        _ = package.fits


@pytest.mark.slow
def test_the_cache_is_held_to_its_size(tmp_path):
    code = (
        "from taskgrove._core import start; start._MOST_BYTES = 20_000; start.start_quickly();"
        "import jax; [jax.jit(lambda x: x**n + n)(1.0) for n in range(40)]"
    )
    settings = os.environ | {"TASKGROVE_CACHE": str(tmp_path)}
    del settings["JAX_COMPILATION_CACHE_DIR"]
    subprocess.run([sys.executable, "-c", code], env=settings, check=True)
    sizes = [path.stat().st_size for path in (tmp_path / "compiled").glob("*-cache")]
    assert 0 < len(sizes) < 40
    assert sum(sizes) <= 20_000


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_other_numbers_of_rows_and_tasks_compile_nothing(likelihood, caplog):
    tg.compare(tasks(shops(likelihood)), ["weight-diffusion"], folds=2)
    longer = shops(likelihood, rows=71)
    more = longer.assign(shop=np.arange(len(longer)) % 11)
    with jax.log_compiles():
        for frame in (longer, more):
            fit(frame).predict_interval(frame)
        tg.compare(tasks(more), ["weight-diffusion"], folds=3)
        assert caplog.text.count("Compiling") == 0
        jax.jit(lambda x: x + 2)(1)
        assert caplog.text.count("Compiling") == 1


@pytest.mark.slow
def test_a_second_command_reuses_compiled_code(tmp_path):
    shops().to_csv(tmp_path / "table.csv", index=False)
    command = [
        sys.executable,
        "-c",
        "from taskgrove._cli.commands import main; main()",
        "fit",
        "table.csv",
    ]
    command += ["--target", "sales", "--task", "shop", "--quick"]
    command += ["--method", "hard-em", "--out"]  # a default fit compiles nothing with JAX
    settings = os.environ | {"TASKGROVE_CACHE": str(tmp_path)}
    del settings["JAX_COMPILATION_CACHE_DIR"]
    kept = []
    for out in ("first", "second"):
        settings["PYTHONHASHSEED"] = str(len(out))
        subprocess.run([*command, out], cwd=tmp_path, env=settings, check=True)
        kept.append({p: p.stat().st_mtime_ns for p in (tmp_path / "compiled").glob("*-cache")})
    assert kept[0]
    assert kept[0] == kept[1]
    first, second = ((tmp_path / out / "weights.csv").read_text() for out in ("first", "second"))
    assert first == second


def test_a_cache_that_cannot_be_made_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(os, "environ", {"TASKGROVE_CACHE": str(tmp_path / "file")})
    _start._keep_compiled_code()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
    os.environ["TASKGROVE_CACHE"] = str(tmp_path)
    _start._keep_compiled_code()
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "compiled")


@pytest.mark.parametrize("enabled", [True, False])
def test_lasting_objects_leave_the_collector_as_it_was(enabled):
    class Loop:
        pass

    frozen = gc.get_freeze_count()
    (gc.enable if enabled else gc.disable)()
    try:
        with making_lasting_objects():
            assert not gc.isenabled()
            loops = [Loop() for _ in range(20_000)]
            loops[0].own = loops[0]
        assert (gc.isenabled(), gc.get_freeze_count()) == (enabled, frozen)
    finally:
        gc.enable()
    garbage = weakref.ref(loops[0])
    del loops
    gc.collect()
    assert garbage() is None


def test_importing_fit_leaves_out_what_most_fits_never_use():
    code = "import sys, taskgrove as tg; tg.fit; tg.Tasks; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "numba" in printed.split()
    slow = {"jax", "arviz_base", "joblib", "dask"}
    slow |= {"matplotlib", "sklearn", "xarray", "rich", "scipy.optimize", "scipy.spatial"}
    slow |= {"scipy.sparse", "xopen"}
    assert not slow & set(printed.split())


def test_the_command_line_leaves_another_programs_process_alone():
    code = (
        "import gc, os, taskgrove as tg; from taskgrove._core import start; tg.Tasks;"
        "before = gc.get_threshold(), dict(os.environ); start.start_quickly();"
        "assert before == (gc.get_threshold(), dict(os.environ));"
        "assert not start.has_a_spare_core()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
