"""The paper's eight sentiment domains, as nearly as the public files allow."""

from pathlib import Path

import pandas as pd

import taskgrove as tg

_PAPERS = ("apparel", "books", "dvd", "electronics", "kitchen", "music", "video")
_NOT_PRODUCTS = ("imdb", "MR")
_OTHER_ROWS = 2000  # about as many as any one domain has


def eight_domains(data_dir: Path | None) -> pd.DataFrame:
    """Seven are in the files. The eighth, "other", is a sample of the seven remaining kinds of
    product. The columns are domain, positive and text."""
    frame = tg.datasets.load_frame("sentiment", data_dir)
    frame["domain"] = frame["domain"].replace("kitchen_housewares", "kitchen")
    rest = frame[~frame["domain"].isin([*_PAPERS, *_NOT_PRODUCTS])]
    other = rest.sample(_OTHER_ROWS, random_state=0).assign(domain="other")
    return pd.concat([frame[frame["domain"].isin(_PAPERS)], other], ignore_index=True)
