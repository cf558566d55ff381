import gc
import os
import sys
import warnings
from pathlib import Path

import jax
import matplotlib
import pytest
from hypothesis import settings
from tables import shops

import taskgrove as tg
from taskgrove._cli.commands import main
from taskgrove.inference._runtime.compiling import make_room

JAX_SETTINGS = {
    # The tests spend more of their time compiling than running what was compiled.
    "jax_disable_most_optimizations": True,
    # One cache serves all of a run's processes and later runs, and leaves the user's alone.
    "jax_compilation_cache_dir": os.environ.get(
        "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "jax")
    ),
    "jax_persistent_cache_min_compile_time_secs": 0,
}
for name, value in JAX_SETTINGS.items():
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)  # for the processes that the tests start
# NumPyro keeps a distribution's fields in a set, so workers with other hashes would miss the cache.
os.environ.setdefault("PYTHONHASHSEED", "0")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
gc.set_threshold(100_000, 5, 5)  # as on the command line: tracing makes millions of objects
matplotlib.use("agg")

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


SLOWER_TIERS = {"slow", "mcmc", "dask", "browser"}
TIER_OF_FIXTURE = {"browser": "browser", "page": "browser", "cluster": "dask", "checked": "mcmc"}


def pytest_addoption(parser):
    parser.addoption("--everything", action="store_true", help="Run the slower tiers too.")


def implied_tiers(item):
    """By the fixtures that it uses, or a parameter "nuts"."""
    tiers = {TIER_OF_FIXTURE[name] for name in TIER_OF_FIXTURE.keys() & item.fixturenames}
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return tiers | {"mcmc" for value in values if isinstance(value, str) and value == "nuts"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Only the quick tier runs, unless more is asked for: by the flag, by -m, or by name."""
    for item in items:
        for tier in implied_tiers(item):
            item.add_marker(tier)
    named = any("::" in argument for argument in config.args)
    if config.getoption("everything") or config.getoption("markexpr") or named:
        return
    slower = {item for item in items if SLOWER_TIERS & {mark.name for mark in item.iter_markers()}}
    config.hook.pytest_deselected(items=list(slower))
    items[:] = [item for item in items if item not in slower]


@pytest.fixture(autouse=True, scope="module")
def room_to_compile():
    """Between files, so that the package need not do it inside a test that counts compilations."""
    make_room(0.5)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command line, in a folder that holds the shops as table.csv."""
    monkeypatch.chdir(tmp_path)
    shops().to_csv("table.csv", index=False)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["taskgrove", *arguments])
        with warnings.catch_warnings():
            warnings.simplefilter("default", tg.TaskgroveWarning)
            with pytest.raises(SystemExit) as stop:
                main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("TASKGROVE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "prepared").is_dir():
        pytest.skip("the prepared data sets are absent; set TASKGROVE_DATA")
    return folder


@pytest.fixture(scope="session")
def fitted():
    """A fit of the `shops` table, which tests share and leave as it is."""
    return tg.fit(tg.Tasks.from_frame(shops(), "sales", "shop"))
