"""The joint learner, against SciPy's SLSQP on every constraint written out."""

from itertools import product

import numpy as np
import pytest
import structured_cases as cases
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit

import taskgrove as tg
from taskgrove.inference.structured import _convex
from taskgrove.structured import Aligner, Learner, Tagger

# Each loss and its slope, where the slack is not below 0 or the loss is the logistic.
LOSSES = {
    "squared-hinge": (np.square, lambda z: 2 * z),
    "hinge": (lambda z: z, np.ones_like),
    "logistic": (lambda z: np.logaddexp(0, z), expit),
}
CHAINS = Tagger, cases.SENTENCES, cases.TAGS, cases.POSITIVES, cases.NEGATIVES
ALIGNMENTS = Aligner, cases.PAIRS, cases.ALIGNMENTS, cases.TRUE_PAIRS, cases.FALSE_PAIRS


def point_of(fit):
    return np.append(fit.weights, fit.bias)


def constraints(fit, inputs, golds, positives=(), negatives=()):
    """For each example its cost, and rows (a, margin): its slack is the most margin - w·a."""
    names = list(fit.weights.index)

    def every(x):
        if isinstance(fit, Tagger):
            found = {(*h,): cases.tag_features(x, h) for h in cases.all_tags(x, fit.tags)}
        else:
            found = {(*h,): cases.link_features(x, h) for h in cases.all_alignments(x)}
        return {h: cases.vector(features, names) for h, features in found.items()}

    def companion(x):
        return np.array([[*(f / len(h)), 1] for h, f in every(x).items()])

    found = []
    for x, gold in zip(inputs, golds, strict=True):
        options = every(x)
        rows = [[*(options[*gold,] - f), 0] for f in options.values()]
        found.append((fit.c1, np.array(rows), np.array([cases.hamming(h, gold) for h in options])))
    for x in positives:
        rows = companion(x)
        found.append((fit.c2, rows[[(rows @ point_of(fit)).argmax()]], np.ones(1)))
    return found + [(fit.c2, -companion(x), np.ones(len(companion(x)))) for x in negatives]


def convex_problems(fit, inputs, golds, positives=(), negatives=()):
    """`constraints`, once for each way of breaking the ties among the positives' best structures.

    A local minimum is the optimum of them all.
    """
    others = constraints(fit, inputs, golds, [], negatives)
    choices = []
    for cost, negated, _ in constraints(fit, [], [], [], positives):
        rows = np.unique(-negated, axis=0)
        scores = rows @ point_of(fit)
        tied = rows[scores > scores.max() - 1e-6]
        choices.append([(cost, row[None], np.ones(1)) for row in tied])
    return [[*others, *chosen] for chosen in product(*choices)]


def objective(fit, examples):
    point, floor = point_of(fit), -np.inf if fit.loss == "logistic" else 0
    slacks = [max((margins - rows @ point).max(), floor) for _, rows, margins in examples]
    return point @ point / 2 + [cost for cost, *_ in examples] @ LOSSES[fit.loss][0](
        np.array(slacks)
    )


def optimum(loss, examples):
    costs, size = np.array([cost for cost, *_ in examples]), examples[0][1].shape[1]
    owners = np.repeat(np.eye(len(costs)), [len(rows) for _, rows, _ in examples], 0)
    rows, margins = (np.concatenate([each[k] for each in examples]) for k in (1, 2))
    value, slope = LOSSES[loss]
    found = minimize(
        lambda z: z[:size] @ z[:size] / 2 + costs @ value(z[size:]),
        np.append(np.zeros(size), np.full(len(costs), 5.0)),
        jac=lambda z: np.append(z[:size], costs * slope(z[size:])),
        bounds=[(None, None)] * size + [(None if loss == "logistic" else 0, None)] * len(costs),
        constraints=LinearConstraint(np.hstack([rows, owners]), margins),
        method="SLSQP",
        options={"ftol": 1e-11, "maxiter": 500},
    )
    return found.x[:size], found.fun


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("problem", [CHAINS, ALIGNMENTS], ids=["chain", "alignment"])
@pytest.mark.parametrize("use", ["structural", "joint", "latent"])
def test_the_optimum_is_a_generic_solvers(loss, problem, use):
    kind, *data = problem
    data = {"structural": data[:2], "joint": data, "latent": [[], [], *data[2:]]}[use]
    settings = {"dictionary": {"unused": ["D", "N", "V"]}, "features": "word"}
    settings = settings if kind is Tagger else {}
    fit = kind(c1=0.4, c2=3.0, loss=loss, tolerance=1e-8, rounds=50, **settings).fit(*data)
    check_optimum(fit, data)


def check_optimum(fit, data):
    for examples in convex_problems(fit, *data):
        point, value = optimum(fit.loss, examples)
        assert_allclose([objective(fit, examples), fit.objective[-1]], value, rtol=1e-6)
        assert_allclose(point_of(fit), point, atol=2e-3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(1, 6))
def test_the_rounds_do_not_stop_at_a_tie(loss, seed):
    """These negatives have their positives' words, whose weights cancel, so ties are common."""
    data = [], [], cases.POSITIVES, cases.NEGATIVES
    settings = {"dictionary": {"unused": ["D", "N", "V"]}, "tolerance": 1e-8, "rounds": 50}
    check_optimum(Tagger("word", c1=0.4, c2=3.0, loss=loss, seed=seed, **settings).fit(*data), data)


@given(
    st.lists(cases.sentences.map(lambda x: x[:3]), min_size=6, max_size=6),
    st.sampled_from(list(LOSSES)),
    st.sampled_from([0.3, 0.01]),
    st.integers(0, 999),
)
def test_the_objective_never_rises(sentences, loss, tolerance, seed):
    """Not even when the convex problems are solved crudely. It is found here from the weights."""
    rng = np.random.default_rng(seed)
    tags = [[str(tag) for tag in rng.choice(["A", "B"], len(x))] for x in sentences[:1]]
    data, values = (sentences[:1], tags, sentences[1:4], sentences[4:]), []
    for rounds in (1, 2, 3, 4):
        fit = Tagger(
            "word", c1=0.2, c2=8.0, loss=loss, tolerance=tolerance, rounds=rounds, seed=seed
        )
        values.append(objective(fit.fit(*data), constraints(fit, *data)))
        assert_allclose(fit.objective[-1], values[-1])
    assert (np.diff([fit.objective[0], *values]) <= 1e-9).all()


def test_several_rounds_each_lower_the_objective():
    fit = Tagger("word", rounds=10).fit(*cases.references(2, 0), cases.references(200, 1)[0])
    assert len(fit.objective) > 3
    assert (np.diff(fit.objective) < 0).all()


def test_labels_that_only_start_the_fit_are_not_in_its_objective():
    fit = Aligner(c1=5.0, c2=3.0, joint=False, tolerance=1e-8, rounds=50).fit(*ALIGNMENTS[1:])
    check_optimum(fit, ([], [], *ALIGNMENTS[3:]))


@pytest.mark.parametrize("loss", LOSSES)
def test_labels_that_contradict_each_other(loss):
    data = [["x", "x"]] * 3, [["A", "B"], ["B", "A"], ["A", "B"]]
    fit = Tagger("word", c1=50.0, loss=loss, tolerance=1e-6).fit(*data)
    assert_allclose(fit.objective[-1], optimum(loss, constraints(fit, *data))[1], rtol=1e-5)


def test_a_solver_that_runs_out_of_sweeps_says_so(monkeypatch):
    monkeypatch.setattr(_convex, "MOST_SWEEPS", 1)
    with pytest.warns(tg.TaskgroveWarning, match="solver stopped"):
        Tagger("word").fit(*cases.references(20, 0))


class ByEnumeration:
    """The aligner's structure, as a user might write it."""

    def __init__(self, names):
        self.names, self.size = list(names), len(names)

    def length(self, x):
        return len(x[1])

    def features(self, x, h):
        return {self.names.index(name): n for name, n in cases.link_features(x, h).items()}

    def _score(self, x, h, weights):
        return sum(weights[place] * n for place, n in self.features(x, h).items())

    def best(self, x, weights):
        return max(cases.all_alignments(x), key=lambda h: self._score(x, h, weights), default=None)

    def best_with_loss(self, x, weights, gold):
        options = cases.all_alignments(x)
        h = max(options, key=lambda h: self._score(x, h, weights) + cases.hamming(h, gold))
        return h, cases.hamming(h, gold)


def test_a_users_structure_learns_what_the_built_in_one_does():
    _, pairs, alignments, positives, negatives = ALIGNMENTS
    built_in = Aligner(tolerance=1e-8).fit(pairs, alignments, positives, negatives)
    own = Learner(ByEnumeration(built_in.weights.index), tolerance=1e-8)
    own.fit(pairs, alignments, positives=positives, negatives=negatives)
    assert_allclose(point_of(own), point_of(built_in), atol=1e-3)
    assert own.predict(pairs) == built_in.predict(pairs)
    unseen = [*negatives, (list("ab"), ["x"])]
    assert_allclose(own.decision_function(unseen), built_in.decision_function(unseen), atol=1e-3)


@pytest.mark.parametrize(
    ("member", "answer", "message"),
    [
        ("features", {99: 1.0}, "whole numbers below"),
        ("features", {-1: 1.0}, "whole numbers below"),
        ("features", {"name": 1.0}, "whole numbers below"),
        ("features", {0: np.nan}, "finite numbers"),
        ("features", [1.0], "finite numbers"),
        ("length", -1, "at least 0"),
        ("best_with_loss", ([0, 0, 1], -1), "loss of at least 0"),
    ],
)
def test_a_structures_wrong_answers_are_caught(member, answer, message):
    names = [f"{a!r} to {b!r}" for a in "ab" for b in "xy"]
    rows_by_task = {"best": lambda *_: [0, 0, 1], member: lambda *_: answer}
    with pytest.raises(tg.InputError, match=message):
        Learner(type("Wrong", (ByEnumeration,), rows_by_task)(names)).fit(
            cases.PAIRS[:1], [[0, 0, 1]]
        )
    with pytest.raises(tg.InputError, match="lacks 'size'"):
        Learner(ByEnumeration)
