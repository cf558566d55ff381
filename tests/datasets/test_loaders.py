"""The public data sets: finding, downloading and reading their files, and features from texts."""

import gzip
import hashlib
import io
import socket
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import taskgrove as tg
from taskgrove._evaluation import cross_validation as _cross_validation
from taskgrove.datasets import TextFeatures, load, load_frame
from taskgrove.datasets._builtin import public as _public
from taskgrove.datasets._builtin import sources as _sources

MINES = "landmine/LandmineData.mat"


def cells(*arrays):
    result = np.empty((1, len(arrays)), object)
    for place, array in enumerate(arrays):
        result[0, place] = array
    return result


def matlab(**values):
    buffer = io.BytesIO()
    savemat(buffer, values)
    return buffer.getvalue()


def mines():
    features = cells(np.array([[1.5, 2], [3, 4]]), np.array([[5.0, 6]]))
    return matlab(feature=features, label=cells(np.uint8([[0], [1]]), np.uint8([[1]])))


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Declares the files that a loader will expect. Every address is a closed local port."""
    known = {}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/{{}}"
        monkeypatch.setattr(_sources, "ADDRESSES", dict.fromkeys(_sources.ADDRESSES, address))
        monkeypatch.setattr(_sources, "hashes", lambda: known)
        monkeypatch.delenv("TASKGROVE_DATA", raising=False)
        monkeypatch.setenv("TASKGROVE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")

        def declare(name, content, place=None):
            known[name] = hashlib.sha256(content).hexdigest()
            if place is not None:
                (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
                packed = (
                    gzip.compress(content) if place.endswith((".train.gz", ".test.gz")) else content
                )
                (tmp_path / place).write_bytes(packed)

        yield declare


@pytest.fixture
def server(files, tmp_path):
    """Serves tmp_path/served as landmine's address, and lists the requests."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    (tmp_path / "served").mkdir()
    handler = partial(Handler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        _sources.ADDRESSES["landmine"] = f"http://127.0.0.1:{running.server_port}/{{}}"
        yield requests
        running.shutdown()


def test_a_file_is_downloaded_once_and_then_read_from_the_cache(files, server, tmp_path):
    files(MINES, mines(), "served/LandmineData.mat")
    for _ in range(2):
        assert load("landmine").to_frame().to_dict("list") == {
            "field": ["field1", "field1", "field2"],
            "mine": [0, 1, 1],
            "x1": [1.5, 3, 5],
            "x2": [2, 4, 6],
        }
    assert server == ["/LandmineData.mat"]
    assert (tmp_path / "cache" / MINES).is_file()


@pytest.mark.parametrize(("served", "reason"), [(b"<html>", "by its hash"), (None, "answered 404")])
def test_a_bad_download_is_refused_and_not_kept(files, server, tmp_path, served, reason):
    files(MINES, mines())
    if served:
        (tmp_path / "served/LandmineData.mat").write_bytes(served)
    with pytest.raises(tg.InputError, match=reason):
        load("landmine")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_offline_it_says_what_to_get_and_where_and_then_that_works(files, tmp_path):
    files(MINES, content := mines())
    with pytest.raises(tg.InputError, match="cannot be reached") as refusal:
        load("landmine")
    address = _sources.ADDRESSES["landmine"].format("LandmineData.mat")
    assert f"Get {address} and save it as {tmp_path / 'cache' / MINES}" in str(refusal.value)
    (tmp_path / "cache" / MINES).write_bytes(content)
    assert len(load("landmine")) == 3


@pytest.mark.parametrize("place", [f"own/{MINES}", "own/LandmineData.mat"])
def test_a_folder_is_read_without_the_network(files, server, tmp_path, monkeypatch, place):
    files(MINES, mines(), place)
    assert len(load("landmine", data_dir=str(tmp_path / "own"))) == 3
    with pytest.raises(tg.InputError, match=r"is not a folder\. Get http"):
        load("landmine", data_dir=tmp_path / "mistyped")
    monkeypatch.setenv("TASKGROVE_DATA", str(tmp_path / "own"))
    assert len(load("landmine")) == 3
    assert not server


def test_a_local_file_that_was_cut_short_is_refused_and_left_alone(files, tmp_path):
    files(MINES, content := mines(), MINES)
    (tmp_path / MINES).write_bytes(content[:-9])
    with pytest.raises(tg.InputError, match=r"LandmineData\.mat is damaged"):
        load("landmine", tmp_path)
    assert (tmp_path / MINES).read_bytes() == content[:-9]


def test_bytes_become_numbers_and_the_column_of_ones_goes(files, tmp_path):
    school = matlab(X=cells(np.uint8([[200, 1], [255, 1]])), Y=cells(np.uint8([[70], [200]])))
    files("school/school.mat", school, "school.mat")
    frame = load_frame("school", tmp_path)
    assert list(frame) == ["school", "score", "x1"]
    assert (frame["score"] * frame["score"] + frame["x1"]).tolist() == [5100, 40255]


def declare_reviews(files, reviews):
    for domain in _public.DOMAINS:
        for part in ("train", "test"):
            name = f"sentiment/{domain}.task.{part}"
            files(name, reviews.get((domain, part), b"\n"), f"{name}.gz")


def test_reviews_split_on_newlines_only_and_repeats_are_dropped(files, tmp_path):
    reviews = {
        ("books", "train"): "1\tnaïve\u2028yet\x0cgood\tvery\n0\tdull\n1\t \n".encode(),
        ("books", "test"): b"0\tdull\n1\tcaf\xe9 \x85 fine",
        ("dvd", "train"): b"0\tdull \n0\tlong\n",
    }
    declare_reviews(files, reviews)
    assert load_frame("sentiment", tmp_path).to_numpy().tolist() == [
        ["books", 1, "naïve\u2028yet\x0cgood\tvery"],
        ["books", 0, "dull"],
        ["books", 1, "café \x85 fine"],
        ["dvd", 0, "long"],
    ]


def test_posts_lose_their_headers_and_repeats(files, tmp_path):
    posts = {
        "20news-bydate-train/misc.forsale/1": b"Newsgroups: misc.forsale\n\nA bike.\n\nCheap \xa3",
        "20news-bydate-test/comp.sys.ibm.pc.hardware/2": b"Subject: IRQ\n\nWhich jumper?",
        "20news-bydate-train/comp.sys.ibm.pc.hardware/3": b"Subject: again\n\nWhich  jumper?\n",
        "20news-bydate-train/misc.forsale/4": b"Subject: only a header\n",
    }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in posts.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    files(name := "20newsgroups/20news-bydate.tar.gz", buffer.getvalue(), name)
    pair = "comp.sys.ibm.pc.hardware v misc.forsale"
    assert load_frame("newsgroups", tmp_path).to_numpy().tolist() == [
        [pair, 1, "Which jumper?"],
        [pair, 0, "A bike.\n\nCheap £"],
    ]


@pytest.fixture
def reviews(files, tmp_path):
    """Six domains of 40 reviews, with two features, like the shops."""
    rng, words = np.random.default_rng(0), [f"word{n}" for n in range(30)]

    def lines():
        labels = rng.integers(2, size=40)
        texts = [" ".join(rng.choice(words[10 * y : 20 + 10 * y], 12)) for y in labels]
        return "".join(f"{y}\t{text}\n" for y, text in zip(labels, texts, strict=True)).encode()

    declare_reviews(files, {(domain, "train"): lines() for domain in _public.DOMAINS[:6]})
    return load("sentiment", tmp_path, dimensions=2), load_frame("sentiment", tmp_path)["text"]


def test_a_split_learns_its_features_from_the_training_rows_alone(reviews):
    data, texts = reviews
    train, test = (part.to_frame() for part in data.split(20))
    # By the formulas, and an exact SVD.
    present = texts.str.get_dummies(" ")
    counts = present.loc[train.index].sum()
    weighted = (present * (1 + np.log((1 + len(train)) / (1 + counts)))).loc[:, counts >= 5]
    weighted = weighted.div(np.linalg.norm(weighted, axis=1), axis=0)
    axes = np.linalg.svd(weighted.loc[train.index])[2][:2]
    for part in (train, test):
        expected = weighted.loc[part.index] @ axes.T
        np.testing.assert_allclose(part.iloc[:, 2:].abs(), expected.abs(), atol=1e-4)


def test_a_fit_takes_new_texts_and_refuses_another_splits_features(reviews):
    data, texts = reviews
    train, test = data.split(20)
    fit, first = tg.fit(train, "pooled"), test.to_frame().head(3)
    new = train.text_features(list(texts[first.index]))
    np.testing.assert_allclose(fit.predict(new, task=list(first["domain"])), fit.predict(first))
    assert np.mean((fit.predict(test) > 0.5) == test.y) > 0.9
    with pytest.raises(tg.InputError, match="text features"):
        fit.predict(data.split(20, seed=1)[1])


def test_each_fold_of_compare_learns_its_own_features(reviews, monkeypatch):
    data, texts = reviews
    seen, fit = [], _cross_validation.fit_record
    spy = lambda rows, *rest: seen.append(rows.frame) or fit(rows, *rest)  # noqa: E731
    monkeypatch.setattr(_cross_validation, "fit_record", spy)
    tg.compare(data, ["independent"], folds=2)
    assert len(seen) == 2
    for frame in seen:
        own = texts[frame.index]
        pd.testing.assert_frame_equal(frame.iloc[:, 2:], TextFeatures(own, 2)(own))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: load("landmines"), "Did you mean 'landmine'"),
        (lambda: load("bikeshare", tasks=[3, 24]), "no task '24'"),
        (lambda: load("bikeshare", tasks=[]), "is empty"),
        (lambda: load("bikeshare", dimensions=5), "has none"),
        (lambda: load("school", 3), "a folder's path"),
        (lambda: TextFeatures(["a few words"] * 6, 5), "6 training texts, and 2 terms"),
        (lambda: TextFeatures(["one", "two"], 1), "0 terms"),
        (lambda: TextFeatures(["fine", None]), "Row 1 should be a text"),
    ],
)
def test_a_bad_request_names_its_cause(call, message):
    with pytest.raises(tg.InputError, match=message):
        call()


def test_every_address_is_a_file_with_a_hash():
    assert {name.split("/")[0] for name in _sources.hashes()} == set(_sources.ADDRESSES)
    assert sum(name.startswith("sentiment/") for name in _sources.hashes()) == 32


@pytest.mark.parametrize("name", ["landmine", "school", "computer_survey"])
def test_the_real_tables_match_copies_that_were_prepared_apart(name, data_dir):
    frame, stored = load(name, data_dir).to_frame(), np.load(data_dir / "prepared" / f"{name}.npz")
    values = frame.iloc[:, 2:].to_numpy()
    np.testing.assert_allclose(values, stored["X"][:, : values.shape[1]], rtol=1e-6)
    np.testing.assert_array_equal(frame.iloc[:, 1], stored["y"])
    np.testing.assert_array_equal(
        pd.factorize(frame.iloc[:, 0])[0], pd.factorize(stored["task"])[0]
    )


@pytest.mark.slow
def test_the_real_texts_lose_their_known_repeats(data_dir):
    reviews, posts = (load_frame(name, data_dir) for name in ("sentiment", "newsgroups"))
    assert len(reviews) == 31_780 - 1_918 - 1  # and one is empty
    assert set(posts["pair"]) == set(np.load(data_dir / "prepared/newsgroups.npz")["task"])
    assert 18_700 < len(posts) < 18_846
    assert posts["text"].str.startswith("From:").mean() < 0.01
