"""The page of `explore` in Chromium, when values are refused, tabs differ and servers restart."""

import threading

import pytest
from browsing import PATIENCE, chromium, serving
from playwright.sync_api import expect
from tables import SHOPS, shops, tasks

import taskgrove as tg
from taskgrove._explore.trials import Split

LONG = "Regional distribution centre of the north, shop {}, wholesale and retail division"

expect.set_options(timeout=PATIENCE / 5)


def explored(model="yu"):
    frame = shops().replace({shop: LONG.format(shop) for shop in SHOPS})
    return tg.explore(tasks(frame.rename(columns={"size": LONG.format("size")})), model)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server():
    with serving(explored()) as server:
        yield server


@pytest.fixture
def tab(browser):
    """Opens a tab. No script in any of them may fail."""
    context = browser.new_context()
    problems = []
    context.on("weberror", lambda error: problems.append(error.error))
    yield context.new_page
    context.close()
    assert not problems


@pytest.fixture
def page(tab, server):
    """On the default priors of 'yu', with no pin."""
    server.session.reply({"do": "model", "value": "yu"})
    server.session._models.clear()  # the priors that other tests gave to other models
    server.session.reply({"do": "reset"})
    server.session.reply({"do": "pin", "value": False})
    server.session.reply({"do": "feature", "value": "intercept"})
    return visit(tab(), server.url)


def wait(page):
    expect(page.get_by_role("status")).to_have_text("Up to date", timeout=PATIENCE)


def visit(page, url):
    page.goto(url)
    wait(page)
    return page


def control(page, label):
    return page.get_by_label(label, exact=True)


def enter(page, label, value):
    control(page, label).fill(value)
    control(page, label).press("Enter")


def choose(page, label, option):
    control(page, label).select_option(option)
    wait(page)


def message_by(page, label):
    return page.locator(".panel > div").filter(has=control(page, label)).get_by_role("alert")


@pytest.mark.parametrize(
    ("model", "family", "label", "value", "message"),
    [
        ("yu", "InverseWishart", "covariance: df", "1", "With 3 weights, df must be above 2"),
        ("yu", None, "scale: scale", "-1", "how far tasks differ (scale). The scale must be"),
        ("yu", None, "spread: value", "", "(spread). The value must be a number."),
        ("yu", "LKJ", "correlation: eta", "0.5", "has no mode"),
        ("yu", "fixed", "scale: value", "1e308", "no finite fit"),
        ("yu", None, "Training rows a task", "2.5", "a count of rows, or a share below 1"),
        ("yu", None, "Training rows a task", "1e300", "a count of rows, or a share below 1"),
        ("yu", None, "Training rows a task", "40", "leaves no row"),
        ("xue", "fixed", "components: value", "2.5", "a whole number of at least 2, not 2.5"),
        ("xue", "fixed", "components: value", "1000000000", "at most 100"),
    ],
)
def test_a_refused_value_gets_a_message_by_its_box_and_is_put_back(
    page, model, family, label, value, message
):
    choose(page, "Model", model)
    if family:
        choose(page, f"{label.partition(':')[0]}: family", family)
    before = control(page, label).input_value()
    card = control(page, "Now").inner_text()
    enter(page, label, value)
    for _ in ("at once", "after reloading"):
        expect(message_by(page, label)).to_contain_text(message, timeout=PATIENCE)
        wait(page)
        expect(control(page, label)).to_have_value(before)
        assert control(page, "Now").inner_text() == card
        page.reload()
    enter(page, "noise: scale", "2")
    expect(control(page, "Now")).to_contain_text("noise=HalfNormal(2)", timeout=PATIENCE)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_slider_of_a_count_stops_only_at_whole_numbers(page):
    choose(page, "Model", "xue")
    choose(page, "components: family", "fixed")
    control(page, "Slide value of components").press("ArrowRight")
    wait(page)
    expect(control(page, "components: value")).to_have_value("6")
    expect(control(page, "Now")).to_contain_text("components=6")


def test_a_second_tab_follows_the_first_and_keeps_what_is_being_typed(page, tab, server):
    other = visit(tab(), server.url)
    control(other, "noise: scale").select_text()
    other.keyboard.type("3.5")
    enter(page, "spread: value", "0.1")
    expect(control(other, "spread: value")).to_have_value("0.1")
    expect(control(other, "Now")).to_contain_text("spread=0.1")
    expect(control(other, "noise: scale")).to_have_value("3.5")

    choose(page, "Model", "pooled")
    expect(control(other, "Model")).to_have_value("pooled")
    expect(control(other, "spread: value")).to_have_count(0)


def test_the_page_follows_a_server_that_is_started_again(tab):
    with serving(explored()) as first:
        page = visit(tab(), first.url)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    with page.expect_event("requestfailed", lambda request: "spread" in (request.post_data or "")):
        enter(page, "spread: value", "0.1")
    with serving(explored(tg.models.LinearMultitask(spread=0.3)), first.server_port):
        expect(control(page, "Now")).to_contain_text("spread=0.3")
        expect(control(page, "spread: value")).to_have_value("0.3")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_pin_during_a_fit_is_of_that_fit(page, monkeypatch):
    release = threading.Event()
    trial = Split.trial

    def held(*arguments):
        release.wait(PATIENCE / 1000)
        return trial(*arguments)

    monkeypatch.setattr(Split, "trial", held)
    enter(page, "spread: value", "0.1")
    with page.expect_response(lambda response: '"pin"' in (response.request.post_data or "")):
        page.get_by_role("button", name="Pin this fit").click()
    release.set()
    wait(page)
    enter(page, "spread: value", "0.2")
    expect(control(page, "Pinned")).to_contain_text("spread=0.1")


def test_copy_waits_for_the_fit_that_the_controls_ask_for(page, monkeypatch):
    release = threading.Event()
    trial = Split.trial
    monkeypatch.setattr(Split, "trial", lambda *x: release.wait(PATIENCE / 1000) and trial(*x))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    control(page, "spread: value").fill("0.125")
    page.get_by_role("button", name="Copy the Python").click()
    expect(page.get_by_role("button", name="Waiting for the fit")).to_be_visible()
    release.set()
    expect(page.get_by_role("button", name="Copied")).to_be_visible(timeout=PATIENCE)
    assert "spread=0.125" in page.evaluate("navigator.clipboard.readText()")


def test_another_model_takes_the_priors_that_it_has_and_names_the_rest(page):
    enter(page, "spread: value", "0.1")
    enter(page, "noise: scale", "2")
    choose(page, "Model", "pooled")
    expect(control(page, "noise: scale")).to_have_value("2")
    expect(page.get_by_role("note")).to_contain_text("Not carried over: spread=0.1. Choose yu")
    choose(page, "Model", "yu")
    expect(control(page, "spread: value")).to_have_value("0.1")
    expect(page.get_by_role("note")).to_be_hidden()


def test_a_likelihoods_own_parameter_is_on_the_card(tab):
    view = tg.explore(tasks(shops("negative-binomial"), likelihood="negative-binomial"), "yu")
    with serving(view) as server:
        card = control(visit(tab(), server.url), "Now")
        expect(card).to_contain_text(f"θ): {view.fit.parameters.iloc[0]:.3g}.")


def test_a_meta_analysis_is_fitted_whole(tab):
    frame = shops(rows=1).assign(se=0.3)
    data = tg.Tasks.from_formula("sales ~ (1 | shop)", frame, se="se")
    view = tg.explore(data, "yu")
    with serving(view) as server:
        page = visit(tab(), server.url)
        expect(control(page, "Now")).to_contain_text("none is held out")
        expect(control(page, "Training rows a task")).to_have_count(0)
        page.get_by_role("button", name="Pin this fit").click()
        enter(page, "scale: scale", "0.1")
        expect(control(page, "Pinned")).to_contain_text("default priors", timeout=PATIENCE)
        exec(control(page, "Python").inner_text(), found := {"data": data})
        assert found["fit"].weights.equals(view.fit.weights)


def test_controls_keep_the_focus(page):
    menu = control(page, "Weight")
    menu.focus()
    for name in ("price", LONG.format("size")):
        before = page.get_by_alt_text("Weights").get_attribute("src")
        page.keyboard.press("ArrowDown")
        expect(page.get_by_alt_text("Weights")).not_to_have_attribute("src", before)
        expect(menu).to_have_value(name)
        expect(menu).to_be_focused()

    control(page, "noise: family").press("ArrowDown")
    expect(control(page, "Now")).to_contain_text("noise=HalfCauchy", timeout=PATIENCE)
    expect(control(page, "noise: family")).to_be_focused()

    page.get_by_role("button", name="Pin this fit").click()
    page.get_by_role("button", name="Unpin").press("Enter")
    expect(page.get_by_role("button", name="Pin this fit")).to_be_focused()


@pytest.mark.parametrize("width", [360, 390, 600, 640, 670, 690, 1280])
def test_at_any_width_the_results_can_be_seen(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    figure = page.get_by_alt_text("Now: Gains")
    figure.evaluate("each => each.scrollIntoView({ block: 'center' })")
    box = figure.bounding_box()
    for share in (0.05, 0.5, 0.95):
        point = [box["x"] + share * box["width"], box["y"] + box["height"] / 2]
        assert page.evaluate("(point) => document.elementFromPoint(...point).alt", point)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_two_views_of_a_notebooks_widget_stay_in_step(page, monkeypatch):
    """The widget's own script and its own Python, joined as a notebook would join them."""
    widget = explored()._display_()
    sent = []
    monkeypatch.setattr(widget, "send", sent.append)

    def kernel(message):
        widget._handle_custom_msg(message, [])
        return sent.pop()

    page.expose_function("kernel", kernel)
    page.evaluate("""async () => {
      const { render } = (await import("/view.js")).default;
      const listeners = [];
      const send = async (message) => {
        const answer = await kernel(message);
        listeners.forEach((listener) => listener(answer));
      };
      const model = { send, on: (_, listener) => listeners.push(listener) };
      document.body.innerHTML = "<div id=first></div><div id=second></div>";
      for (const el of document.body.children) render({ model, el });
    }""")
    first = page.locator("#first")
    second = page.locator("#second")
    wait(second)
    enter(first, "spread: value", "0.1")
    expect(control(second, "spread: value")).to_have_value("0.1")
    expect(control(second, "Now")).to_contain_text("spread=0.1")
