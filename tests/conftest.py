import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings
from tables import shops

import taskgrove as tg

# The tests spend their time compiling, and hardly any running what was compiled.
jax.config.update("jax_disable_most_optimizations", True)

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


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
