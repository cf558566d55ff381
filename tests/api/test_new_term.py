"""A new kind of term takes one class, and one line in a table. Here it is a cyclic curve."""

import re
from dataclasses import dataclass, field, replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.infer.util import log_density
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from tables import rated_shops

import taskgrove as tg
from taskgrove.datasets._terms import TERMS, Curve, Layout, Shape
from taskgrove.models import LinearMultitask

HARMONICS = np.arange(1, 6)
VARIANCES = 2 * HARMONICS**-4.0 / np.sum(HARMONICS**-4.0)  # as under the roughness ∫ f''²


@dataclass(frozen=True)
class Cyclic(Curve):
    """cc(x, period=P), a Fourier series in x / P."""

    period: float
    means: tuple[float, ...] = field(default=(0.0,), compare=False)  # of its columns

    kind = "cyclic"
    function = "cc"
    width = 2 * len(HARMONICS)

    @classmethod
    def from_call(cls, variables, options):
        if len(variables) != 1 or not options.get("period", 0) > 0 or len(options) > 1:
            raise tg.InputError("Write cc(hour, period=24).")
        return cls(variables[0], options["period"])

    @classmethod
    def learned(cls, terms, training):
        def centred(term):
            columns = replace(term, means=(0.0,)).columns(training.numbers[term.variables[0]])
            return replace(term, means=tuple(np.average(columns, 0, training.weights)))

        return list(map(centred, terms))

    def columns(self, x):
        angles = np.outer(2 * np.pi * x / self.period, HARMONICS)
        waves = np.hstack([np.cos(angles), np.sin(angles)])
        return waves * np.tile(np.sqrt(VARIANCES / 2), 2) - self.means

    @property
    def grid(self):
        return np.linspace(0, self.period, 97)

    @property
    def knots(self):
        return self.grid[:-1:8]

    def to_json(self):
        return super().to_json() | {"period": self.period, "means": self.means}

    @classmethod
    def from_json(cls, stored):
        return cls(stored["name"], stored["period"], tuple(stored["means"]))


@pytest.fixture(autouse=True, scope="module")
def in_the_table():
    TERMS.append(Cyclic)
    yield
    TERMS.remove(Cyclic)


def daily(hour):
    return np.cos(2 * np.pi * (hour - 15) / 24) + 0.4 * np.sin(4 * np.pi * hour / 24)


def hourly_shops(rows=40, seed=0):
    frame = rated_shops(rows=rows, seed=seed)
    hour = np.random.default_rng(seed + 9).uniform(0, 24, len(frame))
    return frame.assign(hour=hour, sales=frame["sales"] + daily(hour))


FORMULA = "sales ~ cc(hour, period=24) + price + size + s(age) + (price | shop) + (1 | rater)"
PLAIN = "sales ~ cc(hour, period=24) + (1 | shop)"
FIXED = LinearMultitask(
    scale=0.5, root_scale=0.4, noise=0.3, spread=0, correlation=None, curve_scale=0.6
)


@pytest.fixture(scope="module")
def found(in_the_table):
    return tg.fit(tg.Tasks.from_formula(FORMULA, hourly_shops()), "yu")


def test_it_is_found_beside_the_other_terms(found):
    curve = found.curve("hour")
    assert (curve["mean"] - daily(curve["x"])).std() < 0.1
    assert "hour" not in found.weights  # a line would not be periodic
    assert re.search("These clearly bend: .*'hour'", found.summary())
    drawn = found.to_arviz(prior=False)["posterior"]["curves"].mean(["chain", "draw"]).to_series()
    assert drawn["hour=14"] - drawn["hour=2"] == pytest.approx(daily(14) - daily(2), abs=0.3)


def test_its_predictions_are_periodic(found):
    rows = hourly_shops(rows=2, seed=1)
    later = rows.assign(hour=rows["hour"] + 24 * np.arange(-6, 6))
    assert_allclose(found.predict_interval(later), found.predict_interval(rows))
    opposite = rows.assign(hour=rows["hour"] + 12)
    assert np.abs(found.predict(opposite) - found.predict(rows)).max() > 1
    assert_allclose(*found.curve("hour").iloc[[0, -1], 1:].to_numpy())


def test_its_predictions_are_those_of_a_dense_periodic_kernel():
    frame, new = hourly_shops(rows=8), hourly_shops(rows=2, seed=1)
    fit = tg.fit(tg.Tasks.from_formula(PLAIN, frame), FIXED)

    rows, count, y = pd.concat([frame, new]), len(frame), frame["sales"].to_numpy()
    hour, shop = rows["hour"].to_numpy(), rows["shop"].to_numpy()
    lags = np.subtract.outer(hour, hour)[..., None]
    periodic = np.cos(2 * np.pi * HARMONICS * lags / 24) @ VARIANCES / 2
    centring = np.eye(len(rows)) - (np.arange(len(rows)) < count) / count
    kernel = 1.6 + 0.25 * (shop[:, None] == shop) + 0.36 * centring @ periodic @ centring.T
    kernel += 0.09 * np.eye(len(rows))
    gain = np.linalg.solve(kernel[:count, :count], kernel[:count, count:]).T
    mean = y.mean() + gain @ (y - y.mean())
    sd = y.std() * np.sqrt(np.diagonal(kernel[count:, count:] - gain @ kernel[:count, count:]))
    assert_allclose(fit.predict(new), mean, atol=1e-8)
    assert_allclose(fit.predict_interval(new).T, norm.interval(0.9, mean, sd), atol=1e-5)


def test_the_numpyro_model_has_it():
    frame = hourly_shops(rows=8)
    arguments = tg.prepare(tg.Tasks.from_formula(PLAIN, frame))
    with jax.enable_x64(True):
        sites = handlers.trace(handlers.seed(FIXED, 0)).get_trace(**arguments)
        drawn = {name: np.array(site["value"]) for name, site in sites.items()}
        latent = {x: drawn[x] for x in sites if sites[x]["type"] == "sample" and x != "y"}
        total, _ = log_density(FIXED, (), arguments, latent)
        of_tasks = sum(float(sites[x]["fn"].log_prob(drawn[x])) for x in latent if x != "block")

    amplitudes = 0.6 * np.sqrt(VARIANCES / 2) * ([1, -1j] @ latent["block"].reshape(2, -1))
    curve = (np.exp(2j * np.pi * np.outer(frame["hour"], HARMONICS) / 24) @ amplitudes).real
    f = drawn["weights"][arguments["task"], 0] + curve - curve.mean()
    of_prior = of_tasks + norm.logpdf(latent["block"]).sum()
    assert float(total) == pytest.approx(of_prior + norm.logpdf(arguments["y"], f, 0.3).sum())


def test_its_curve_is_the_mean_prediction_where_other_columns_move_with_it():
    frame = hourly_shops()
    formula = "sales ~ cc(hour, period=24) + size * hour + (1 | shop)"
    fit = tg.fit(tg.Tasks.from_formula(formula, frame), "yu")
    curve = fit.curve("hour").iloc[::24]
    assert_allclose([fit.predict(frame.assign(hour=x)).mean() for x in curve["x"]], curve["mean"])


def test_it_is_saved_and_loaded(found, tmp_path):
    found.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    rows = hourly_shops(rows=2, seed=1)
    assert_allclose(loaded.predict_interval(rows), found.predict_interval(rows))
    assert_frame_equal(loaded.curve("hour"), found.curve("hour"))
    assert loaded.summary() == found.summary()
    TERMS.remove(Cyclic)
    try:
        with pytest.raises(tg.InputError, match="a term of the kind 'cyclic'"):
            tg.load(tmp_path / "fit.nc")
    finally:
        TERMS.append(Cyclic)


def test_it_follows_a_split_and_lowers_the_held_out_error():
    errors = []
    for formula in (FORMULA, FORMULA.replace("cc(hour, period=24) + ", "")):
        train, test = tg.Tasks.from_formula(formula, hourly_shops()).split(0.75)
        errors.append(np.mean((tg.fit(train, "yu").predict(test) - test.y) ** 2))
    assert errors[0] < 0.6 * errors[1]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("cc(hour)", r"Write cc\(hour, period=24\)"),
        ("cc(hour, period=price)", r"Write cc\(hour, period=24\)"),
        ("cc(hour, period=24):price", "stands alone"),
        ("cc(hour, period=24) + s(hour)", "another curve in hour"),
        ("cc(rater, period=24)", "should hold numbers"),
        ("cc(huor, period=24)", "no column 'huor'"),
        ("cc(sales, period=24)", "both sides"),
    ],
)
def test_a_call_that_it_cannot_serve_is_refused(term, message):
    with pytest.raises(tg.InputError, match=message):
        tg.Tasks.from_formula(f"sales ~ {term} + (1 | shop)", hourly_shops())


def test_each_term_gets_its_own_sd_wherever_its_field_recurs():
    layout = Layout((Shape("a", 2), Shape("b", 1), Shape("b", 1), Shape("a", 3)))
    assert layout.counts == {"a": 2, "b": 2}
    assert layout.owners().tolist() == [0, 0, 2, 3, 1, 1, 1]
