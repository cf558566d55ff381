"""A quick start: what is imported, and what is compiled anew."""

import inspect
import os
import subprocess
import sys

import pytest

import taskgrove as tg
from taskgrove import _cli, _cli_options, _start
from taskgrove._comparing import USUAL_MODELS
from taskgrove._tagged_text import WRITERS
from taskgrove.datasets._corpora import FORMATS
from taskgrove.inference._methods import METHODS
from taskgrove.models._names import MODELS


def test_the_help_imports_no_numerical_library():
    code = (
        "import atexit, sys; from taskgrove._cli import main; "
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
    assert tuple(WRITERS) == options.TAGGED_OUTPUTS
    for name in ("warmup", "draws", "target_accept"):
        default = inspect.signature(_cli.validate).parameters[name].default
        assert default == getattr(tg.inference.NUTS, name)


@pytest.mark.parametrize("package", [tg, tg.datasets])
def test_every_public_name_is_found(package):
    assert set(package.__all__) <= set(dir(package))
    assert all(getattr(package, name) is not None for name in package.__all__)
    with pytest.raises(AttributeError, match="no attribute 'fits'"):
        _ = package.fits


def test_the_cache_drops_its_oldest_programs(tmp_path, monkeypatch):
    monkeypatch.setattr(_start, "_MOST_BYTES", 250)
    for age, name in enumerate(["new-cache", "middle-cache", "old-cache", "notes.txt"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    _start._trim(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"new-cache", "middle-cache", "notes.txt"}
