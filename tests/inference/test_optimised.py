"""The other tests turn XLA's optimisation off, to compile sooner. Users have it on."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tables import fit, shops

import taskgrove as tg

FITS = """
import sys, warnings
from tables import SAMPLER, fit, shops

warnings.simplefilter("ignore")
name, likelihood, method = sys.argv[1:]
fit(shops(likelihood), name, method if method != "nuts" else SAMPLER).save("fit.nc")
"""


@pytest.mark.parametrize(
    ("name", "likelihood", "method", "sds"),
    [
        pytest.param("scale-diffusion", "logistic", "em", 0.2, marks=pytest.mark.slow),
        pytest.param("xue", "gaussian", "em", 0.2, marks=pytest.mark.slow),
        pytest.param("weight-diffusion", "logistic", "nuts", 0.6, marks=pytest.mark.mcmc),
    ],
)
def test_optimised_code_gives_the_same_fit(name, likelihood, method, sds, tmp_path):
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    del settings["JAX_DISABLE_MOST_OPTIMIZATIONS"]
    command = [sys.executable, "-c", FITS, name, likelihood, method]
    subprocess.run(command, cwd=tmp_path, env=settings, check=True)
    found, expected = tg.load(tmp_path / "fit.nc"), fit(shops(likelihood), name)
    assert np.abs((found.weights - expected.weights) / expected.weights_sd).max().max() < sds
