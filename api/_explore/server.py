"""The view as a web page, for this machine alone."""

import contextlib
import json
import threading
import webbrowser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from taskgrove._core import InputError, whole_number
from taskgrove._explore.session import Session

_HOSTS = ("127.0.0.1", "localhost")
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/view.js": ("view.js", "text/javascript"),
    "/view.css": ("view.css", "text/css"),
}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_LONGEST_REQUEST = 100_000


class _Handler(BaseHTTPRequestHandler):
    server: "Server"

    def _is_ours(self) -> bool:
        """Another site can point its own name at 127.0.0.1, but cannot forge these headers."""
        host = self.headers.get("Host", "")
        origin = self.headers.get("Origin", f"http://{host}")
        if host.partition(":")[0] in _HOSTS and origin == f"http://{host}":
            return True
        self.send_error(HTTPStatus.FORBIDDEN, "Open this page at 127.0.0.1 or localhost")
        return False

    def _send(self, content: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        with contextlib.suppress(ConnectionError):  # the tab was closed
            self.end_headers()
            self.wfile.write(content)

    def do_GET(self) -> None:
        if not self._is_ours():
            return
        path = self.path.partition("?")[0]
        if path not in _FILES:
            return self.send_error(HTTPStatus.NOT_FOUND)
        name, kind = _FILES[path]
        self._send((files("taskgrove._explore") / name).read_bytes(), kind)

    def do_POST(self) -> None:
        if not self._is_ours():
            return
        try:
            length = int(self.headers.get("Content-Length", ""))
            request = json.loads(self.rfile.read(min(max(length, 0), _LONGEST_REQUEST)))
            reply = self.server.session.reply(dict(request))
        except (ValueError, TypeError, KeyError):
            return self.send_error(HTTPStatus.BAD_REQUEST)
        self._send(json.dumps(reply).encode(), "application/json")

    def log_message(self, *_: Any, **__: Any) -> None:
        """A line for each request would bury the address."""


class Server(ThreadingHTTPServer):
    def __init__(self, session: Session, port: int) -> None:
        if whole_number(port, "port", 0) > 65535:
            raise InputError(f"port must be at most 65535, not {port}.")
        self.session = session
        try:
            super().__init__((_HOSTS[0], port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Try another."
            ) from None

    @property
    def url(self) -> str:
        return f"http://{_HOSTS[0]}:{self.server_port}/"


def serve(session: Session, port: int, browser: bool) -> None:
    with Server(session, port) as server:
        try:
            print(f"Exploring at {server.url} until Ctrl-C", flush=True)
            if browser:  # in a thread, since some browsers do not return
                threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
            session.reply({})  # the first fit need not wait for the page
            server.serve_forever()
        except KeyboardInterrupt:
            session.stop()
