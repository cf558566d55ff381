// The view of `explore`. It draws the state that Python sends, and sends back what the user does.
// Text enters the page only as text nodes, so that no name in a table is ever read as markup.

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const choice = (ariaLabel, names, chosen, onChange) =>
  make(
    "select",
    { ariaLabel, onchange: (event) => onChange(event.target.value) },
    names.map((name) => new Option(name, name, false, name === chosen)),
  );
const button = (text, onclick) => make("button", { type: "button", ariaLabel: text, onclick }, text);
const paragraphs = (lines, className = "") => lines.map((line) => make("p", { className }, line));
const figure = (alt, src) => make("img", { alt, src });

// Even the same text, set again, is read out by a screen reader and ends a selection.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Replace an element's children, and give the focus back to the control that had it.
// They are made here, because making them may move that control.
function refill(element, makeChildren) {
  const focused = element.querySelector(":focus")?.ariaLabel;
  element.replaceChildren(...makeChildren());
  const labelled = [...element.querySelectorAll("[aria-label]")];
  labelled.find((each) => each.ariaLabel === focused)?.focus({ preventScroll: true });
}

// Show or hide a button. One that is hidden hands the focus on.
function reveal(element, visible, heir) {
  if (!visible && element.matches(":focus")) heir.focus();
  element.hidden = !visible;
}

// `show` sets its value, unless the user is partway through typing another.
function numberBox(ariaLabel, step, onChange) {
  const box = make("input", { type: "number", step, ariaLabel });
  let typing = false;
  box.oninput = () => (typing = true);
  box.onblur = () => (typing = false);
  box.onchange = () => {
    typing = false;
    onChange();
  };
  const show = (value) => {
    if (!typing) box.value = value;
  };
  return { box, show };
}

// A number box beside a slider, which is in logs where its range is positive.
function parameter(field, { name, low, high, whole }, onChange) {
  const [to, from] = low > 0 && !whole ? [Math.log, Math.exp] : [Number, Number];
  const number = numberBox(`${field}: ${name}`, whole ? 1 : "any", onChange);
  const ends = { min: to(low), max: to(high), step: whole ? 1 : (to(high) - to(low)) / 200 };
  const slider = make("input", { type: "range", ...ends, ariaLabel: `Slide ${name} of ${field}` });
  const slid = () => Math.max(Number(from(slider.valueAsNumber).toPrecision(2)), low);
  slider.oninput = () => {
    number.box.value = slid();
    onChange();
  };
  const show = (value) => {
    number.show(value);
    if (value !== slid()) slider.value = to(value);
  };
  const row = make("div", { className: "parameter" }, make("span", {}, name), slider, number.box);
  return { box: number.box, row, show };
}

// Each part of the panel is an element, with a function that shows a state's values in it.
function priorPart({ field, meaning, family, families, parameters }, send) {
  const change = () => {
    const values = inputs.map(({ box }) => box.valueAsNumber);
    send({ do: "prior", field, family, values });
  };
  const inputs = parameters.map((each) => parameter(field, each, change));
  const pick = (family) => send({ do: "prior", field, family });
  const menu = choice(`${field}: family`, families, family, pick);
  const heading = make("div", { className: "heading" }, make("code", {}, field));
  if (families.length > 1) heading.append(menu);
  const rows = inputs.map(({ row }) => row);
  const element = make("div", { className: "control" }, heading, make("small", {}, meaning), rows);
  const show = (state) => {
    const control = state.controls.find((each) => each.field === field);
    menu.value = family;
    control.parameters.forEach(({ value }, place) => inputs[place].show(value));
  };
  return { element, show };
}

const headed = (name, input) => make("div", { className: "heading" }, make("b", {}, name), input);

function modelPart({ models, model }, send) {
  const menu = choice("Model", models, model, (value) => send({ do: "model", value }));
  const notice = make("p", { role: "note", className: "warning" });
  const show = (state) => {
    menu.value = model;
    write(notice, state.notice);
    notice.hidden = !state.notice;
  };
  return { element: make("div", {}, headed("Model", menu), notice), show };
}

function trainPart(send) {
  const name = "Training rows a task";
  const { box, show } = numberBox(name, "any", () => send({ do: "train", value: box.valueAsNumber }));
  const hint = make("small", {}, "A count, or a share below 1. The rest are held out.");
  return { element: make("div", {}, headed(name, box), hint), show: (state) => show(state.train) };
}

function resetPart(send) {
  const reset = button("Reset", () => send({ do: "reset" }));
  const hint = make("small", {}, "In standardised units. A spread is an sd in logs.");
  return { element: make("div", {}, headed("Priors", reset), hint), show: () => {} };
}

// By the names that a state's `error_control` uses.
function panelParts(state, send) {
  return new Map([
    ["model", modelPart(state, send)],
    ...(state.train === null ? [] : [["train", trainPart(send)]]),
    ["reset", resetPart(send)],
    ...state.controls.map((each) => [each.field, priorPart(each, send)]),
  ]);
}

function card(name, side, loss, versus) {
  return make(
    "section",
    { className: `card ${name.toLowerCase()}`, ariaLabel: name },
    make("p", {}, make("b", {}, `${name}: `), side.label),
    make(
      "p",
      {},
      make("span", { className: "loss" }, side.loss),
      make("small", {}, `${loss ? ` held-out ${loss}. ` : ""}Fitted in ${side.seconds} s.`),
    ),
    versus && make("p", { className: "versus" }, versus),
    paragraphs(side.words),
    paragraphs(side.warnings, "warning"),
  );
}

// It outlasts each fit: leaving a box starts a new one, which would take the button from under a click.
// `settled` waits for the fit that the controls ask for.
function pythonPart(settled) {
  const block = make("pre", { ariaLabel: "Python" });
  const say = (text) => (copy.textContent = copy.ariaLabel = text);
  const copy = button("Copy the Python", async () => {
    say("Waiting for the fit…");
    await settled();
    try {
      await navigator.clipboard.writeText(block.textContent);
      say("Copied");
    } catch {
      getSelection().selectAllChildren(block);
      say("Selected: press Ctrl-C");
    }
  });
  const element = make("section", { className: "python", hidden: true }, copy, block);
  const show = (code) => {
    element.hidden = !code;
    if (code !== block.textContent) say("Copy the Python");
    write(block, code);
  };
  return { element, show };
}

const FIGURES = { prior: "Prior predictive", tree: "Tree", gains: "Gains" };

function results({ now, pinned, differ, versus, weights, loss }, menu) {
  const sides = Object.entries(differ ? { Now: now, Pinned: pinned } : { Now: now });
  const checks = sides.filter(([, side]) => side.check).map(([name, { check }]) =>
    make(
      "section",
      { className: `check wide ${name.toLowerCase()}`, ariaLabel: `${name}: MCMC check` },
      make("pre", { className: "verdict" }, check.verdict),
      figure(`${name}: EM against MCMC`, check.figure),
    ),
  );
  const figures = (key) =>
    sides.filter(([, side]) => side.figures[key]).map(([name, side]) =>
      make("div", { className: name.toLowerCase() }, figure(`${name}: ${FIGURES[key]}`, side.figures[key])),
    );
  const forest = make("div", {}, make("label", {}, "Weight ", menu), figure("Weights", weights));
  const cards = sides.map(([name, side]) => card(name, side, loss, side === now && versus));
  // Beside a pinned fit, each figure stands next to its twin.
  return differ
    ? [...checks, ...cards, ...figures("tree"), ...figures("prior"), ...figures("gains"), forest]
    : [...checks, ...cards, ...figures("prior"), ...figures("tree"), forest, ...figures("gains")];
}

export function mount(root, ask) {
  const [title, about, status, error] = [
    make("h1"),
    make("small"),
    make("span", { role: "status" }, "Starting…"),
    make("p", { role: "alert", hidden: true }),
  ];
  const length = choice("Chains", ["short", "long"], "short", () => {});
  const pin = button("Pin this fit", () => send({ do: "pin", value: true }));
  const unpin = button("Unpin", () => send({ do: "pin", value: false }));
  const check = button("Check against MCMC", () => send({ do: "check", value: length.value }));
  const stop = button("Stop the check", () => send({ do: "check", value: null }));
  const [panel, board] = [make("div", { className: "panel" }), make("div", { className: "board" })];
  const bar = make("div", { className: "bar" }, pin, unpin, check, stop, length, status);
  const top = make("div", { className: "top" }, bar, error);
  const python = pythonPart(settled);
  const main = make("div", { className: "main" }, top, board, python.element);
  const weight = choice("Weight", [], "", (value) => send({ do: "feature", value }));
  const className = "taskgrove tex2jax_ignore mathjax_ignore";
  const view = make("div", { className }, make("header", {}, title, about), panel, main);
  view.dataset.lmSuppressShortcuts = true; // or JupyterLab takes keys for its own commands
  view.onkeydown = ({ key, target }) => {
    // Notebooks keep Enter from confirming a number, which leaving the box does too.
    if (key !== "Enter" || target.type !== "number") return;
    target.blur();
    target.focus();
  };
  root.append(view);
  unpin.hidden = stop.hidden = true;

  const queue = [];
  let parts = new Map();
  let layout = null; // of the panel: its controls without their values
  let settings = null; // that the controls show, or null once the user has changed one
  let version = null; // of the results
  let running = false;
  let outdated = false; // whether to ask again
  let alive = true;
  let awaitsVerdict = false; // whether this view asked for the check that is under way
  const waiting = []; // for the fit to follow the controls

  function settled() {
    return new Promise((resolve) => {
      waiting.push(resolve);
      refresh();
    });
  }

  function showSettings(state) {
    const { model, notice, train, controls, feature } = state;
    const latest = JSON.stringify([model, notice, train, controls, feature]);
    if (latest === settings) return;
    settings = latest;
    // Only when the controls change: rebuilt under the pointer, a slider would be let go of.
    const needed = JSON.stringify([model, train === null, controls], (key, value) =>
      key === "value" ? 0 : value,
    );
    if (needed !== layout) {
      layout = needed;
      parts = panelParts(state, send);
      refill(panel, () => [...parts.values()].map(({ element }) => element));
    }
    parts.forEach((part) => part.show(state));
    weight.value = feature;
  }

  function showResults(state) {
    if (state.version === version) return;
    version = state.version;
    const features = state.results?.features ?? [];
    // Results can be older than the menu's choice.
    const chosen = queue.length ? weight.value : state.feature;
    weight.replaceChildren(...features.map((name) => new Option(name, name)));
    weight.value = features.includes(chosen) ? chosen : state.results?.feature;
    refill(board, () => (state.results ? results(state.results, weight) : []));
    python.show(state.results?.now.code ?? "");
    reveal(unpin, Boolean(state.results?.pinned), pin);
  }

  function showError(text, control) {
    const place = parts.get(control)?.element ?? top;
    if (error.parentNode === place && error.textContent === text) return;
    place.append(error);
    error.textContent = text;
    error.hidden = !text;
    if (text && place.matches(":focus-within")) error.scrollIntoView({ block: "nearest" });
  }

  function show(state) {
    write(title, state.title);
    write(about, state.about);
    showResults(state);
    // While changes wait to be sent, the controls are newer than the state.
    if (!queue.length) showSettings(state);
    showError(state.error, state.error_control);
    const busy = state.busy || (queue.length ? "Working" : "");
    const idle = board.hasChildNodes() ? "Up to date" : "No fit";
    write(status, busy ? `${busy}…` : idle);
    board.ariaBusy = Boolean(busy) && !state.checking;
    const [next, last] = state.checking ? [stop, check] : [check, stop];
    next.hidden = false;
    reveal(last, false, next);
    if (queue.length) return;
    if (!state.fitting) waiting.splice(0).forEach((resolve) => resolve());
    if (awaitsVerdict && !state.busy) {
      awaitsVerdict = false;
      // Not while a control is in use, which on a narrow screen would be scrolled away.
      if (!panel.matches(":focus-within")) board.querySelector(".check.now .verdict")?.scrollIntoView({ block: "center" });
    }
  }

  // One request at a time, so that they arrive in order.
  async function refresh() {
    outdated = true;
    if (running) return;
    running = true;
    try {
      while (alive && (outdated || queue.length)) {
        outdated = false;
        const state = await ask({ ...queue.shift(), version });
        show(state);
        outdated ||= Boolean(state.busy);
      }
    } catch {
      queue.length = 0;
      waiting.splice(0).forEach((resolve) => resolve());
      write(status, "Stopped");
      showError("taskgrove does not answer. Is it still running?");
    } finally {
      running = false;
    }
  }

  function send(request) {
    // Of a slider's values, only the last goes.
    if (request.values && queue.at(-1)?.values && queue.at(-1).field === request.field) queue.pop();
    queue.push(request);
    settings = null;
    if (request.do !== "pin" && request.do !== "feature") awaitsVerdict = request.do === "check" && request.value;
    write(status, "Working…");
    refresh();
  }

  refresh();
  return { refresh, unmount: () => (alive = false) };
}

// The entry for notebooks, by anywidget's convention. One widget may be shown more than once.
export default {
  render({ model, el }) {
    const waiting = new Map();
    const receive = ({ id, reply, changed }) => {
      if (changed && !waiting.has(id)) refresh(); // the change was made in another view
      waiting.get(id)?.(reply);
      waiting.delete(id);
    };
    model.on("msg:custom", receive);
    const { refresh, unmount } = mount(el, (request) => {
      const id = `${Math.random()}`;
      return new Promise((resolve) => {
        waiting.set(id, resolve);
        model.send({ id, request });
      });
    });
    return () => {
      unmount();
      model.off("msg:custom", receive);
    };
  },
};
