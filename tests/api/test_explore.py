"""`explore`: in a real browser, and its parts without one."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys

import numpy as np
import numpyro.distributions as dist
import pytest
from browsing import PATIENCE, chromium, serving
from numpy.testing import assert_array_equal
from playwright.sync_api import expect
from tables import ODD_NAMES, odd_shops, shops, tasks

import taskgrove as tg
from taskgrove._cli.options import Source
from taskgrove._explore.controls import controls, edited
from taskgrove._explore.explorer import explorer_for
from taskgrove._explore.server import Server
from taskgrove.datasets._families.gaussian import Normal
from taskgrove.models._editing.spelling import model_code
from taskgrove.models._zoo.names import MODELS


def settled(session, **request):
    state = session.reply(request)
    while state["busy"]:
        state = session.reply({"version": state["version"]})
    return session.reply({})


@pytest.fixture
def served(tmp_path):
    """A server on the table of odd names, read as the command line reads it."""
    odd_shops().to_csv(tmp_path / "it's.csv", index=False)
    source = Source(tmp_path / "it's.csv", "<i>$y$", "=shop")
    view = explorer_for(source.read(), source.code(), "yu", None, 0)
    with serving(view) as server:
        yield server, view


@pytest.fixture
def page():
    with chromium() as browser:
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()


@pytest.mark.filterwarnings("ignore:The prior holds")
def test_in_a_browser(served, page):
    (server, view), requested, problems = served, [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))

    def wait():
        expect(page.get_by_role("status")).to_have_text("Up to date", timeout=PATIENCE)

    def enter(label, value):
        page.get_by_label(label, exact=True).fill(value)
        page.get_by_label(label, exact=True).press("Enter")
        wait()

    def shown(side="Now"):
        names = [f"{side}: {name}" for name in ("Prior predictive", "Gains")] + ["Weights"]
        images = [page.get_by_alt_text(name, exact=True) for name in names]
        assert all(image.evaluate("e => e.decode().then(() => e.naturalWidth)") for image in images)
        loss = page.get_by_label(side, exact=True).locator(".loss").inner_text()
        return [loss, *(image.get_attribute("src") for image in images)]

    page.goto(server.url)
    wait()
    expect(page.get_by_role("heading")).to_have_text("<i>$y$ by =shop")
    first = shown()
    page.get_by_role("button", name="Pin this fit").click()
    wait()

    page.get_by_label("scale: family", exact=True).select_option("fixed")
    wait()
    enter("spread: value", "0")
    enter("scale: value", "0.03")
    assert all(now != before for now, before in zip(shown(), first, strict=True))
    assert shown("Pinned")[:3] == first[:3]
    expect(page.locator(".versus")).to_contain_text("Clearly worse than the pinned fit")
    expect(page.get_by_label("Now", exact=True)).to_contain_text(f"'{ODD_NAMES[0]}'")

    enter("scale: value", "-1")
    expect(page.get_by_role("alert")).to_contain_text("must be a number above 0")
    page.get_by_label("Slide value of scale").press("End")
    expect(page.get_by_label("Now", exact=True)).to_contain_text("scale=10,", timeout=PATIENCE)
    expect(page.get_by_role("alert")).to_be_hidden()

    # The copied Python gives the fit and the loss that are on show.
    page.get_by_role("button", name="Copy the Python").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    exec(page.evaluate("navigator.clipboard.readText()"), found := {})
    assert_array_equal(found["fit"].weights, view.fit.weights)
    errors = found["fit"].predict(found["test"]) - found["test"].y
    assert f"{np.mean(errors**2) / found['data'].y.var():.4f}" == shown()[0]

    page.get_by_role("button", name="Check against MCMC").click()
    page.mouse.wheel(0, 5000)
    wait()
    verdict = page.get_by_label("Now: MCMC check").locator(".verdict")
    expect(verdict).to_contain_text("EM agrees with MCMC")
    expect(verdict).to_be_in_viewport(ratio=0.99)
    expect(page.get_by_alt_text("Now: EM against MCMC")).to_be_visible()
    enter("scale: value", "5")
    expect(verdict).to_have_count(0)
    enter("scale: value", "10")
    expect(verdict).to_contain_text("EM agrees with MCMC")

    before = shown()
    page.reload()
    wait()
    assert shown() == before
    page.get_by_label("Model").select_option("weight-diffusion")
    wait()
    trees = [
        page.get_by_alt_text(f"{side}: Tree").get_attribute("src") for side in ("Now", "Pinned")
    ]
    assert trees[0] != trees[1]
    assert not problems
    assert all(url.startswith((server.url, "data:")) for url in requested)


def test_the_server_answers_only_its_own_page(served):
    server, _ = served

    def status(method, path="/", body=None, **headers):
        connection = http.client.HTTPConnection(*server.server_address)
        connection.request(method, path, body, headers)
        with connection.getresponse() as response:
            return response.status

    assert server.server_address[0] == "127.0.0.1"
    assert status("GET") == status("GET", "/view.js", Host="localhost:9") == 200
    assert status("GET", Host="elsewhere.invalid") == 403
    assert status("POST", body="{}", Origin="http://elsewhere.invalid") == 403
    assert status("GET", "/_server.py") == 404
    assert status("POST", body="[1") == status("POST", body='{"do": "prior"}') == 400
    with pytest.raises(tg.InputError, match="Cannot listen on port"):
        Server(server.session, server.server_port)


@pytest.mark.skipif(os.name == "nt", reason="sends Ctrl-C as a signal")
@pytest.mark.slow
def test_the_command_opens_on_bikeshare_and_ends_on_ctrl_c():
    code = "import signal; signal.signal(2, signal.default_int_handler); "
    code += "from taskgrove._cli.commands import main; main()"
    command = [sys.executable, "-c", code, "explore", "--no-browser", "--model", "pooled"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            port = int(re.search(rb"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("POST", "/", "{}")
            assert b"log_bikers by hr" in connection.getresponse().read()
        finally:
            process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize("name", MODELS)
def test_every_control_reads_back_and_is_spelled_as_python(name):
    for control in controls(MODELS[name](), 3, Normal()):
        field = control["field"]
        for family in control["families"]:
            model = edited(MODELS[name](), 3, field, family, None)
            model = eval(model_code(model), {"tg": tg, "dist": dist})
            (found,) = (c for c in controls(model, 3, Normal()) if c["field"] == field)
            assert found["family"] == family
            assert all(each["value"] == each["default"] for each in found["parameters"])


def test_a_failed_fit_is_reported_and_the_session_goes_on():
    view = tg.explore(tasks(shops("logistic")), "yu", train=20)
    session = view._session
    good = settled(session)
    assert {"noise", "tree"}.isdisjoint(control["field"] for control in good["controls"])
    failed = settled(session, do="prior", field="correlation", family="LKJ", values=[0.5])
    assert "no mode" in failed["error"]
    assert settled(session, do="pin", value=True)["error"]
    assert "leaves no row" in settled(session, do="train", value=40)["error"]
    assert settled(session, do="reset")["results"]["now"]["loss"] == good["results"]["now"]["loss"]

    settled(session, do="pin", value=True)
    settled(session, do="model", value="pooled")
    assert not settled(session, do="train", value=30.0)["error"]
    assert sum(view.pinned._record.row_counts) == sum(view.fit._record.row_counts) == 180
    assert isinstance(view.pinned.model, tg.models.LinearMultitask)


def test_any_failure_is_a_message_by_its_control_and_is_undone(monkeypatch):
    session = tg.explore(tasks(shops()), "yu")._session
    good = settled(session)

    def overflow(*_):
        raise OverflowError("too large")

    for name in ("session.edited", "trials.record_of", "trials.to_uri"):
        with monkeypatch.context() as patch:
            patch.setattr(f"taskgrove._explore.{name}", overflow)
            failed = settled(session, do="prior", field="noise", family="fixed", values=[2])
        assert failed["error"].startswith("Could not change the residual sd (noise).")
        assert "too large" in failed["error"]
        assert failed["error_control"] == "noise"
        assert failed["controls"] == good["controls"]
    settled(session, do="model", value="pooled")
    assert settled(session, do="model", value="yu")["controls"] == good["controls"]


def test_the_python_that_is_shown_makes_the_fit_that_is_shown():
    data = tasks(shops())
    model = tg.models.Pooled(root_scale=dist.HalfNormal(0.3))
    view = explorer_for(data, "", model, 20, 0)
    exec(settled(view._session)["results"]["now"]["code"], found := {"data": data})
    assert_array_equal(found["fit"].weights, view.fit.weights)


def test_a_prior_given_in_python_cannot_spoil_the_state():
    model = tg.models.LinearMultitask(scale=dist.HalfNormal(np.inf))
    scale, *_ = json.loads(json.dumps(controls(model, 3, Normal()), allow_nan=False))
    assert (scale["family"], scale["parameters"]) == ("HalfNormal(inf)", [])
    too_few = tg.models.LinearMultitask(covariance=tg.models.InverseWishart(1))
    with pytest.raises(tg.InputError, match="df must be above 2"):
        tg.explore(tasks(shops()), too_few)


def test_under_a_covariance_only_controls_that_act_are_offered():
    model = edited(MODELS["yu"](), 3, "covariance", "InverseWishart", None)
    found = {each["field"]: each for each in controls(model, 3, Normal())}
    assert {"scale", "spread"}.isdisjoint(found)
    assert found["correlation"]["families"] == ["as covariance", "none"]
    diagonal = edited(model, 3, "correlation", "none", None)
    assert diagonal.correlation is None
    assert (
        edited(diagonal, 3, "correlation", "as covariance", None).correlation == model.correlation
    )


def test_the_view_stays_live_during_a_check_and_a_new_prior_stops_it(monkeypatch):
    # A process that never reads its job stands for a sampler that is compiling.
    monkeypatch.setattr("taskgrove._core.helper._ARGUMENTS", ("-c", "import time; time.sleep(9e3)"))
    session = tg.explore(tasks(shops()), "yu")._session

    def begin():
        assert session.reply({"do": "check", "value": "long"})["checking"]
        while session.reply({"version": session._version})["busy"] != "Starting the sampler":
            pass
        return session._checker._helper._process

    process = begin()
    session.reply({"do": "feature", "value": "size"})
    while session.reply({})["results"]["feature"] != "size":
        assert session.reply({"version": session._version})["checking"]
    state = settled(session, do="prior", field="spread", family="fixed", values=[0.1])
    assert state["results"]["now"]["label"] == "yu, spread=0.1"
    assert state["results"]["now"]["check"] is None
    assert process.returncode is not None

    process = begin()
    session.stop()  # as on Ctrl-C
    assert process.returncode is not None
    begin().kill()
    assert "The check ended early" in settled(session)["error"]


def test_a_notebook_gets_the_same_view(monkeypatch):
    view, sent = tg.explore(tasks(shops()), "yu"), []
    assert "application/vnd.jupyter.widget-view+json" in view._repr_mimebundle_()[0]
    widget = view._display_()
    assert "export function mount" in widget._esm
    monkeypatch.setattr(widget, "send", sent.append)
    while not sent or sent[-1]["reply"]["busy"]:
        widget._handle_custom_msg({"id": len(sent), "request": {"version": 0}}, [])
    assert sent[-1]["id"] == len(sent) - 1
    assert sent[-1]["reply"]["results"]["now"]["figures"]["tree"].startswith("data:image/svg")
    assert_array_equal(view.fit.weights, tg.fit(tasks(shops()).split(0.8)[0], "yu").weights)
