"""Chromium, and a server for it to visit."""

import os
import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from taskgrove._explore.server import Server

PATIENCE = 300_000  # milliseconds
QUIET = [f"--disable-{x}" for x in ("gpu", "quic", "background-networking", "component-update")]


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        assert not os.environ.get("TASKGROVE_NEEDS_BROWSER"), "Chromium is not on the PATH"
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def serving(view, port=0):
    with Server(view._session, port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            view._session.stop()
