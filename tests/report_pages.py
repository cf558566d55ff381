"""A report, parsed."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    """Its tags, its text, and the text in each picture. Nothing may come from elsewhere."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], {}
        self.feed(text)
        self.words = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        attrs = dict(attrs)
        assert "href" not in attrs
        if "src" in attrs:
            svg = base64.b64decode(attrs["src"].removeprefix("data:image/svg+xml;base64,"))
            texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
            self.pictures[attrs["alt"]] = {each.text for each in texts}

    def handle_data(self, data):
        self.texts.append(data)


def report_of(result, tmp_path, **options):
    result.report(tmp_path / "report.html", **options)
    return Page((tmp_path / "report.html").read_text("utf-8"))
