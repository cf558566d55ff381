"""What a fit can do without JAX, and that JAX is in float64 however late it comes."""

import subprocess
import sys

import numpyro.distributions as dist
import pytest

from taskgrove.models import WeightDiffusion


def printed_by(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_default_fit_imports_neither_jax_nor_numpyro(tmp_path):
    code = f"""
import sys, warnings, numpy as np, pandas as pd, taskgrove as tg
warnings.simplefilter("ignore", tg.TaskgroveWarning)
rng = np.random.default_rng(0)
frame = pd.DataFrame(rng.normal(size=(240, 3)), columns=["x", "z", "y"])
frame = frame.assign(task=np.arange(240) % 6, item=rng.integers(5, size=240))
frame = frame.assign(event=frame.y > 0, count=rng.poisson(3, 240), rank=rng.integers(4, size=240))
tables = [tg.Tasks.from_frame(frame[["x", "z", "y", "task"]], "y", "task")]
for target, likelihood in [
    ("y", "student-t"), ("event", None), ("count", "negative-binomial"), ("rank", "ordinal")
]:
    formula = target + " ~ x + s(z) + (x | task) + (1 | item)"
    tables.append(tg.Tasks.from_formula(formula, frame, likelihood=likelihood))
for data in tables:
    fit = tg.fit(data, progress=False)
    fit.summary(), fit.predict_interval(data), fit.groups, str(fit.diagnostics)
fit.save({str(tmp_path / "fit.nc")!r})
tg.load({str(tmp_path / "fit.nc")!r}).summary()
tg.fit(tables[0], "yu").refit(scale=0.5).summary()
print("done", *sorted({{"jax", "jaxlib", "numpyro"}} & sys.modules.keys()))
"""
    assert printed_by(code) == ["done"]


@pytest.mark.slow
def test_jax_is_in_float64_inside_a_fit_and_only_there():
    code = """
from taskgrove._core import double_precision, jnp
with double_precision():
    with double_precision():
        print(jnp.ones(1).dtype)
    print(jnp.ones(1).dtype)
print(jnp.ones(1).dtype)
with double_precision():
    import jax
    print(jax.numpy.ones(1).dtype)
"""
    assert printed_by(code) == ["float64", "float64", "float32", "float64"]


def test_users_see_a_default_as_a_numpyro_distribution():
    model = WeightDiffusion()
    assert isinstance(model.scale, dist.HalfNormal)
    assert model.scale is model.scale
    assert hash(model) == hash(model)
