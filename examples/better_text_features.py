"""Sentiment with better features than the paper's 50 dimensions of single words.

    python examples/better_text_features.py [--embeddings intfloat/e5-small-v2]

Each domain gives a pool of reviews, which is split several times. Embeddings need the package
sentence-transformers, and take a model's name on Hugging Face, or its folder.
"""

import argparse
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from paper.domains import eight_domains
from paper.scoring import by_task, mean_and_se

import taskgrove as tg

GREEDY = tg.inference.EM(tree_search="greedy")  # as in the paper's other experiments
Features = Callable[[pd.DataFrame], pd.DataFrame]  # from the training rows, to every row's


def terms(reviews: pd.DataFrame, dimensions: int, bigrams: bool) -> Features:
    def features(training: pd.DataFrame) -> pd.DataFrame:
        learned = tg.datasets.TextFeatures(training["text"], dimensions, bigrams=bigrams)
        return learned(reviews["text"])

    return features


def embedded(reviews: pd.DataFrame, model: str, dimensions: int, cache: Path) -> Features:
    from sklearn.decomposition import PCA

    # The E5 models were trained with this prefix.
    texts = [f"query: {text}" if "e5-" in model else text for text in reviews["text"]]
    path = cache / f"{hashlib.sha256(repr((model, texts)).encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(model)
        encoder.max_seq_length = min(encoder.max_seq_length, 256)
        cache.mkdir(parents=True, exist_ok=True)
        np.save(path, encoder.encode(texts, show_progress_bar=True))
    vectors = pd.DataFrame(np.load(path), reviews.index)

    def features(training: pd.DataFrame) -> pd.DataFrame:
        axes = PCA(dimensions, random_state=0).fit(vectors.loc[training.index])
        return pd.DataFrame(axes.transform(vectors), reviews.index).add_prefix("axis")

    return features


def score(reviews: pd.DataFrame, features: Features, rows: int, seed: int) -> pd.Series:
    order = reviews.sample(frac=1, random_state=seed)
    training = order.groupby("domain").head(rows)
    table = reviews[["domain", "positive"]].join(features(training))
    train, test = table.loc[training.index], table.drop(training.index)
    fit = tg.fit(
        tg.Tasks.from_frame(train, "positive", "domain", smooth=[]), method=GREEDY, progress=False
    )
    return by_task(test["domain"], test["positive"], fit.predict(test)).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--embeddings", metavar="MODEL", help="also try this encoder")
    parser.add_argument("--cache", type=Path, default=Path("embeddings"), help="for its vectors")
    parser.add_argument("--pool", type=int, default=500, help="reviews a domain that it encodes")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="a small run, to check the script")
    options = parser.parse_args()
    reviews = eight_domains(options.data_dir)
    pool = reviews.sample(frac=1, random_state=0).groupby("domain").head(options.pool)

    if options.quick:
        cases = [("words and pairs, 9 dimensions", pool, terms(pool, 9, True), 40)]
    else:
        cases = [
            (f"{name}, {dimensions} dimensions", reviews, terms(reviews, dimensions, pairs), 1200)
            for name, dimensions, pairs in [("words", 50, False), ("words and pairs", 200, True)]
        ]
    if options.embeddings:
        features = embedded(pool, options.embeddings, 50, options.cache)
        sizes = options.pool // 5, options.pool * 4 // 5
        cases += [(f"{options.embeddings}, 50 dimensions", pool, features, n) for n in sizes]

    print(f"{'Features':42}{'Rows a domain':>14}{'Accuracy, %':>16}{'Log loss':>18}")
    for name, table, features, rows in cases:
        scores = pd.DataFrame([score(table, features, rows, s) for s in range(options.splits)])
        accuracy, loss = mean_and_se(100 * scores["accuracy"], 1), mean_and_se(scores["loss"], 3)
        print(f"{name:42}{rows:14,}{accuracy:>16}{loss:>18}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except tg.InputError as error:
        raise SystemExit(f"Error: {error}") from None
