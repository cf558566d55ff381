"""The twin and the two baselines, against their formulas on enumerated structures."""

from functools import partial

import arviz_stats
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import structured_cases as cases
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import log_expit, logsumexp, softmax

import taskgrove as tg
from taskgrove.structured import Aligner, Tagger

DATA = cases.SENTENCES, cases.TAGS, cases.POSITIVES, cases.NEGATIVES


class Enumerated:
    """Its methods take weights in the last axis, with the bias at the end."""

    def __init__(self, fit):
        self.fit, self.names = fit, [*fit.weights.index, "bias"]
        self.point = np.append(fit.weights, fit.bias)
        self.features = cases.tag_features if isinstance(fit, Tagger) else cases.link_features

    def rows(self, x):
        fit = self.fit
        chain = isinstance(fit, Tagger)
        paths = cases.all_tags(x, fit.tags, fit.dictionary) if chain else cases.all_alignments(x)
        return np.array([cases.vector(self.features(x, h), self.names) for h in paths])

    def log_z(self, x, point):
        return logsumexp(point @ self.rows(x).T, -1)

    def labelled(self, point, inputs, golds):
        gold = [
            cases.vector(self.features(*each), self.names)
            for each in zip(inputs, golds, strict=True)
        ]
        return sum(point @ f - self.log_z(x, point) for x, f in zip(inputs, gold, strict=True))

    def logit(self, x, point):
        return (
            self.log_z(x, point) / len(x if isinstance(self.fit, Tagger) else x[1]) + point[..., -1]
        )

    def companion(self, point, positives, negatives):
        signed = [(1, x) for x in positives] + [(-1, x) for x in negatives]
        return sum(log_expit(y * self.logit(x, point)) for y, x in signed)

    def check_minimum(self, objective):
        steps = 1e-5 * np.eye(len(self.point))
        slope = (objective(self.point + steps) - objective(self.point - steps)) / 2e-5
        assert_allclose(slope, 0, atol=1e-4)
        assert_allclose(self.fit.objective[-1], objective(self.point))


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (partial(Tagger, "word"), DATA),
        (Aligner, (cases.PAIRS, cases.ALIGNMENTS, cases.TRUE_PAIRS, cases.FALSE_PAIRS)),
    ],
    ids=["chain", "alignment"],
)
def test_map_finds_the_mode(kind, data):
    exact = Enumerated(fit := kind(method="map", c1=2.0, c2=3.0, tolerance=1e-10).fit(*data))
    exact.check_minimum(
        lambda w: (
            (w**2).sum(-1) / 2
            - 2 * exact.labelled(w, *data[:2])
            - 3 * exact.companion(w, *data[2:])
        )
    )
    assert_allclose(fit.decision_function(data[3]), [exact.logit(x, exact.point) for x in data[3]])


def test_the_twin_is_a_numpyro_model_in_single_precision_too():
    tagger = Tagger("word", c1=2.0, c2=3.0)
    exact, model = Enumerated(tagger.fit(*DATA)), tagger.twin(*DATA, scale=dist.Exponential(2.0))
    sites = {"scale": 0.7, "weights": exact.point[:-1], "bias": exact.point[-1]}
    found = jax.jit(lambda sites: log_density(model, (), {}, sites)[0])(sites)
    prior = stats.expon.logpdf(0.7, scale=0.5) + stats.norm.logpdf(exact.point, 0, 0.7).sum()
    likelihood = exact.labelled(exact.point, *DATA[:2]) + 1.5 * exact.companion(
        exact.point, *DATA[2:]
    )
    assert found.dtype == np.float32
    assert_allclose(found, prior + likelihood, rtol=1e-5)


@pytest.mark.mcmc
def test_nuts_agrees_with_importance_sampling_and_gives_arviz_its_draws(tmp_path):
    data = [["x", "y"], ["y"], ["x"]], [["A", "B"], ["B"], ["A"]], [["x", "y"]], [["y", "x"]]
    method = tg.inference.NUTS(chains=2, warmup=200, draws=700)
    exact = Enumerated(fit := Tagger("word", method=method, c1=1.0, c2=2.0).fit(*data))
    prior = np.random.default_rng(0).standard_normal((100_000, len(exact.point)))
    shares = softmax(exact.labelled(prior, *data[:2]) + 2 * exact.companion(prior, *data[2:]))
    mean = shares @ prior
    assert np.abs(mean).max() > 0.5
    assert_allclose(exact.point, mean, atol=0.12)

    fit.save(tmp_path / "fit.npz")
    tree = Tagger.load(tmp_path / "fit.npz").to_arviz()
    draws = tree["posterior"]["weights"]
    assert dict(draws.sizes) == {"chain": 2, "draw": 700, "weight": len(fit.weights)}
    assert_allclose(
        draws.std(("chain", "draw")), np.sqrt(shares @ (prior - mean) ** 2)[:-1], rtol=0.15
    )
    assert arviz_stats.summary(tree).loc["weights[word=x & A]", "ess_bulk"] > 200
    assert not tree["sample_stats"]["diverging"].any()
    first = np.append(draws[0, 0], tree["posterior"]["bias"][0, 0])
    assert_allclose(
        tree["log_likelihood"]["structures"][0, 0].sum(), exact.labelled(first, *data[:2])
    )
    assert_allclose(tree["log_likelihood"]["y"][0, 0].sum(), exact.companion(first, *data[2:]))


@pytest.mark.mcmc
def test_short_chains_get_a_warning():
    with pytest.warns(tg.TaskgroveWarning) as caught:
        Aligner(method=tg.inference.NUTS(warmup=20, draws=10)).fit(cases.PAIRS, cases.ALIGNMENTS)
    assert "not converged" in str(caught[0].message)


DICTIONARY = {"the": ["D"], "a": ["D"], "dog": ["N", "V"], "cat": ["N"], "runs": ["N", "V"]}


def test_contrastive_estimation_sets_each_sentence_against_its_swaps():
    fit = Tagger("word", method="contrastive", c2=4.0, dictionary=DICTIONARY, tolerance=1e-10)
    exact = Enumerated(fit.fit(positives=cases.POSITIVES))

    def contrast(x, w):
        swaps = [[*x[:i], x[i + 1], x[i], *x[i + 2 :]] for i in range(len(x) - 1)]
        return exact.log_z(x, w) - logsumexp([exact.log_z(other, w) for other in [x, *swaps]], 0)

    exact.check_minimum(
        lambda w: (w**2).sum(-1) / 2 - 4 * sum(contrast(x, w) for x in cases.POSITIVES)
    )


def test_a_round_of_em_is_baum_welchs():
    data = cases.SENTENCES[:2], cases.TAGS[:2], cases.POSITIVES
    before, after = (
        Tagger(method="hmm", rounds=n, dictionary=DICTIONARY).fit(*data) for n in (1, 2)
    )
    exact, words = Enumerated(before), {word for x in data[0] + data[2] for word in x}
    counts = sum(softmax(exact.rows(x) @ exact.point) @ exact.rows(x) for x in cases.POSITIVES)
    counts += sum(
        cases.vector(cases.tag_features(*each), exact.names) for each in zip(*data[:2], strict=True)
    )
    counts = dict(zip(exact.names, counts + 0.1, strict=True))
    for tag in "DNV":
        emissions = [f"word={word} & {tag}" for word in words if tag in DICTIONARY.get(word, tag)]
        for names in (emissions, [f"{tag} > {other}" for other in (*"DNV", "(end)")]):
            expected = np.array([counts[name] for name in names])
            assert_allclose(np.exp(after.weights[names]), expected / expected.sum())
    assert (np.diff(after.objective) < 0).all()


def test_an_hmm_learns_from_a_dictionary_alone():
    sentences, tags = cases.references(150, 0)
    fields = {"a": "author", "t": "title", "v": "venue"}
    known = {f"{letter}{n}": [tag] for letter, tag in fields.items() for n in range(8)}
    fit = Tagger(method="hmm", dictionary=known, rounds=30).fit(positives=sentences)
    assert fit.score(sentences, tags) > 0.95
