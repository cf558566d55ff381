"""report.html in Chromium, on a phone and on a desk."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
from browsing import chromium
from tables import tasks

import taskgrove as tg

SHOWN = """() => [...document.images].filter((each) => each.offsetParent).map((each) => (
  { ...each.getBoundingClientRect().toJSON(), alt: each.alt, src: each.src, own: each.naturalWidth }
))"""


def least_text(image):
    """In pixels on the screen. The SVG's own unit is a point."""
    svg = base64.b64decode(image["src"].partition(",")[2]).decode()
    sizes = re.findall(r"font(?:-size)?: (?:\d+ )?([\d.]+)px", svg)
    return min(map(float, sizes)) * 96 / 72 * image["width"] / image["own"]


@pytest.mark.browser
def test_a_report_of_150_tasks_can_be_read_at_any_width(tmp_path):
    rng = np.random.default_rng(0)
    task = np.repeat(range(150), 8)
    frame = pd.DataFrame({"shop": [f"Branch {k}" for k in task]})
    frame[["price", "size", "sales"]] = rng.normal(size=(len(task), 3))
    frame["sales"] += np.where(task % 2, 2, -2) * frame["price"]
    fit = tg.fit(tasks(frame), method=tg.inference.EM(trees=4, rounds=2))
    fit.report(tmp_path / "report.html", quick=True)

    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        for width in (1280, 800, 390):
            page.set_viewport_size({"width": width, "height": 844})
            images = {each["alt"]: each for each in page.evaluate(SHOWN)}
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert min(map(least_text, images.values())) > 5.9
            assert ("The tree of tasks beside their weights" in images) == (width > 390)

    # On a phone, each of these is seen whole, with its names.
    for title in ("Overall effects", "Tasks, by shop", "Weights for sales"):
        assert images[title]["right"] <= 390
        assert images[title]["height"] < 844
