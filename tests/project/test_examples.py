"""The code in the manual and the examples."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The others need the public data sets, and test_experiments.py runs them.
SELF_CONTAINED = [
    path
    for path in sorted(ROOT.glob("examples/*.py"))
    if "--data-dir" not in path.read_text("utf-8")
]


@pytest.mark.parametrize("script", SELF_CONTAINED, ids=lambda p: p.name)
@pytest.mark.slow
def test_an_example_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_the_readmes_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    exec(code, {})
    assert (tmp_path / "fit.nc").exists()
