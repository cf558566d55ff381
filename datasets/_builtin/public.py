"""The public data sets' files, as frames: the task, the target, and the features or the text."""

import io
import re
import tarfile
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

Read = Callable[[str], bytes]

DOMAINS = (
    "MR",
    "apparel",
    "baby",
    "books",
    "camera_photo",
    "dvd",
    "electronics",
    "health_personal_care",
    "imdb",
    "kitchen_housewares",
    "magazines",
    "music",
    "software",
    "sports_outdoors",
    "toys_games",
    "video",
)
# After Raina, Ng and Koller (2006), from memory. Daumé (2009) confirms only the first two.
PAIRS = (
    ("rec.sport.baseball", "talk.politics.misc"),
    ("comp.sys.ibm.pc.hardware", "misc.forsale"),
    ("alt.atheism", "rec.autos"),
    ("comp.windows.x", "sci.electronics"),
    ("rec.motorcycles", "comp.os.ms-windows.misc"),
    ("sci.crypt", "comp.graphics"),
    ("sci.space", "comp.sys.mac.hardware"),
    ("soc.religion.christian", "rec.sport.hockey"),
    ("talk.politics.mideast", "sci.med"),
    ("talk.religion.misc", "talk.politics.guns"),
)


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number:0{len(str(count))}}" for number in range(1, count + 1)]


def _matlab(content: bytes) -> dict[str, Any]:
    from scipy.io import loadmat

    return loadmat(io.BytesIO(content))


def _stacked(task: str, target: str, Xs: Sequence[np.ndarray], ys: Any) -> pd.DataFrame:
    """One table a task. The files hold small whole numbers as bytes, which would overflow."""
    features = pd.DataFrame(np.vstack(Xs).astype(float), columns=_numbered("x", Xs[0].shape[1]))
    labels = np.repeat(_numbered(task, len(Xs)), [len(X) for X in Xs])
    y = np.concatenate([each.ravel() for each in ys]).astype(int)
    return pd.DataFrame({task: labels, target: y}).join(features)


def bikeshare(read: Read) -> pd.DataFrame:
    with (files("taskgrove.datasets") / "bikeshare.csv").open("rb") as file:
        frame = pd.read_csv(file)
    frame.insert(0, "log_bikers", np.log(frame.pop("bikers")))
    frame.insert(0, "hr", frame.pop("hr"))
    return frame


def landmine(read: Read) -> pd.DataFrame:
    stored = _matlab(read("landmine/LandmineData.mat"))
    return _stacked("field", "mine", stored["feature"][0], stored["label"][0])


def school(read: Read) -> pd.DataFrame:
    stored = _matlab(read("school/school.mat"))
    without_ones = [X[:, :-1] for X in stored["X"][0]]
    return _stacked("school", "score", without_ones, stored["Y"][0])


def computer_survey(read: Read) -> pd.DataFrame:
    stored = _matlab(read("computer_survey/conjointAnalysisComputerBuyers.mat"))
    without_ones = stored["designMarix"][:, 1:]
    ratings = stored["likeBuy"]
    return _stacked("person", "rating", [without_ones] * len(ratings), ratings)


def _distinct(rows: list[tuple[str, int, str]], task: str, target: str) -> pd.DataFrame:
    """Each text once, in whichever task has it first: a repeat could fall on both sides of a
    split. Empty texts are dropped too."""
    frame = pd.DataFrame(rows, columns=[task, target, "text"])
    words = frame["text"].map(lambda text: " ".join(text.split()))
    return frame[(words != "") & ~words.duplicated()].reset_index(drop=True)


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1")


def sentiment(read: Read) -> pd.DataFrame:
    rows = []
    for domain in DOMAINS:
        for part in ("train", "test"):
            # Not splitlines: reviews hold other characters that Unicode counts as line breaks.
            for line in filter(bytes.strip, read(f"sentiment/{domain}.task.{part}").split(b"\n")):
                label, _, text = _decoded(line).partition("\t")
                rows.append((domain, int(label), text.strip()))
    return _distinct(rows, "domain", "positive")


def newsgroups(read: Read) -> pd.DataFrame:
    places = {name: (" v ".join(pair), int(name == pair[0])) for pair in PAIRS for name in pair}
    posts = {}
    with tarfile.open(fileobj=io.BytesIO(read("20newsgroups/20news-bydate.tar.gz"))) as archive:
        for member in archive:
            file = archive.extractfile(member)
            if file is not None:
                part, group, number = member.name.split("/")[-3:]
                # A header can name the group.
                _, *body = re.split(r"\r?\n\r?\n", file.read().decode("latin-1"), maxsplit=1)
                posts[places[group][0], group, part, number] = *places[group], "".join(body).strip()
    # Sorted, so that any packing of the archive gives the same rows.
    return _distinct([posts[key] for key in sorted(posts)], "pair", "first")
