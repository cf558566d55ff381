"""Small structured problems, and their structures by brute force. Nothing here uses the package."""

from collections import Counter
from itertools import combinations_with_replacement, groupby, pairwise, product

import numpy as np
from hypothesis import strategies as st

SENTENCES = [["the", "dog", "runs"], ["a", "cat"], ["runs", "dog"], ["the", "runs"]]
TAGS = [["D", "N", "V"], ["D", "N"], ["V", "N"], ["D", "N"]]
POSITIVES = [["a", "dog", "sits"], ["the", "cat", "runs"], ["cat", "sits"]]
NEGATIVES = [["sits", "a", "dog"], ["runs", "cat", "the"], ["dog", "a"]]

PAIRS = [(list("ab"), list("xxy")), (list("ba"), list("yx")), (list("cab"), list("zxyy"))]
ALIGNMENTS = [[0, 0, 1], [0, 1], [0, 1, 2, 2]]
TRUE_PAIRS = [(list("ac"), list("xzz")), (list("bc"), list("yyz"))]
FALSE_PAIRS = [(list("ac"), list("yyz")), (list("bc"), list("xzx"))]


def valued(tokens, i):
    """A feature function with values, one of which all the tokens share."""
    return {"word": tokens[i], "place": 0.5 * i - 0.25}


def all_tags(tokens, tags, dictionary=None, forbidden=(), longest_run=None):
    limits = longest_run if isinstance(longest_run, dict) else dict.fromkeys(tags, longest_run)
    return [
        list(path)
        for path in product(*((dictionary or {}).get(token, tags) for token in tokens))
        if not set(pairwise([None, *path, None])) & set(forbidden)
        and all(len(list(run)) <= (limits.get(tag) or 99) for tag, run in groupby(path))
    ]


def tag_features(tokens, path, with_values=False):
    """By the names of `Tagger.weights`."""
    found = Counter(f"{a} > {b}" for a, b in pairwise(["(start)", *path, "(end)"]))
    for i, (token, tag) in enumerate(zip(tokens, path, strict=True)):
        found[f"word={token} & {tag}"] += 1
        if with_values:
            found[f"place & {tag}"] += 0.5 * i - 0.25
    return found


def all_alignments(pair, dictionary=None, forbidden=(), longest_run=None, skips=False):
    source, target = pair
    return [
        list(path)
        for path in combinations_with_replacement(range(len(source)), len(target))
        if all((not skips) <= path.count(i) <= (longest_run or 99) for i in range(len(source)))
        and all(
            (source[i], token) not in forbidden
            and token in (dictionary or {}).get(source[i], [token])
            for i, token in zip(path, target, strict=True)
        )
    ]


def link_features(pair, path):
    source, target = pair
    found = Counter(f"{source[i]!r} to {token!r}" for i, token in zip(path, target, strict=True))
    for i in set(range(len(source))) - set(path):
        found.update(["skip", f"skip {source[i]!r}"])
    return found


def vector(features, names):
    assert set(features) <= set(names)
    return np.array([features.get(name, 0.0) for name in names])


def hamming(a, b):
    return sum(x != y for x, y in zip(a, b, strict=True))


def _rules(inputs, outputs, forbidden, **more):
    allowed = st.lists(st.sampled_from(outputs), min_size=1, unique=True)
    dictionary = st.dictionaries(st.sampled_from(inputs), allowed, max_size=2)
    optional = {"dictionary": dictionary, "forbidden": st.lists(forbidden, max_size=3), **more}
    return st.fixed_dictionaries({}, optional=optional)


_runs, _state = st.integers(1, 3), st.sampled_from(["A", "B", "C", None])
tag_rules = _rules(
    "xyz",
    "ABC",
    st.tuples(_state, _state),
    longest_run=_runs | st.dictionaries(st.sampled_from("ABC"), _runs),
)
link_rules = _rules(
    "abc",
    "xyz",
    st.tuples(st.sampled_from("abc"), st.sampled_from("xyz")),
    longest_run=_runs,
    skips=st.booleans(),
)
sentences = st.lists(st.sampled_from("xyz"), min_size=1, max_size=5)
pairs = st.tuples(st.lists(st.sampled_from("abc"), min_size=1, max_size=3), sentences)


def references(count, seed):
    """Made-up citations. Few words recur among a handful, so raw ones have something to teach."""
    rng, found = np.random.default_rng(seed), ([], [])
    for _ in range(count):
        sizes = {
            "author": rng.integers(1, 5),
            "title": rng.integers(2, 7),
            "venue": rng.integers(1, 4),
        }
        tags = [tag for tag, size in sizes.items() for _ in range(size)]
        found[0].append([f"{tag[0]}{rng.integers(25)}" for tag in tags])
        found[1].append(tags)
    return found


def transliterations(count, seed):
    """Each of eight letters has a spelling of one to three tokens, some of which they share."""
    spellings = dict(zip("abcdefgh", ["A", "BU", "KU", "DO", "E", "HUU", "GA", "HE"], strict=True))
    rng, found = np.random.default_rng(seed), ([], [])
    for _ in range(count):
        source = [str(letter) for letter in rng.choice(list(spellings), rng.integers(2, 6))]
        found[0].append((source, [token for letter in source for token in spellings[letter]]))
        found[1].append([i for i, letter in enumerate(source) for _ in spellings[letter]])
    return found


def citations(count, seed):
    """Made-up citations whose fields end at punctuation. Fields share words, and hold
    commas, so that a tagger makes some mistakes."""
    rng, found = np.random.default_rng(seed), ([], [])
    words = {"author": range(14), "title": range(6, 26), "venue": range(18, 32)}
    for _ in range(count):
        tokens, tags = [], []
        for tag in ("author", "title", "venue"):
            for _ in range(rng.integers(1, 3)):
                part = [f"w{k}" for k in rng.choice(words[tag], rng.integers(1, 3))]
                tokens += [*part, ",."[rng.integers(2)]]
                tags += [tag] * (len(part) + 1)
        found[0].append([*tokens, str(rng.integers(1980, 2000)), "."])
        found[1].append([*tags, "date", "date"])
    return found


def written(tokens):
    """The text of one of those citations."""
    return " ".join(tokens).replace(" ,", ",").replace(" .", ".")
