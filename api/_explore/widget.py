"""The view as a notebook's widget."""

from importlib.resources import files
from typing import Any

from anywidget import AnyWidget

from taskgrove._explore.session import Session


class View(AnyWidget):
    _esm = (files("taskgrove._explore") / "view.js").read_text("utf-8")
    _css = (files("taskgrove._explore") / "view.css").read_text("utf-8")

    def __init__(self, session: Session) -> None:
        super().__init__()

        def answer(_: object, message: dict[str, Any], __: object) -> None:
            request = message["request"]
            reply = session.reply(request)
            self.send({"id": message["id"], "reply": reply, "changed": "do" in request})

        self.on_msg(answer)
