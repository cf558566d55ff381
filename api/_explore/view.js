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
const button = (text, onclick) => make("button", { type: "button", onclick }, text);
const paragraphs = (lines, className = "") => lines.map((line) => make("p", { className }, line));
const figure = (alt, src) => make("img", { alt, src });

// A number box beside a slider, which is in logs where its range is positive.
function parameter(field, { name, value, low, high }, onChange) {
  const [to, from] = low > 0 ? [Math.log, Math.exp] : [Number, Number];
  const box = make("input", { type: "number", step: "any", value, ariaLabel: `${field}: ${name}` });
  const ends = { min: to(low), max: to(high), step: (to(high) - to(low)) / 200 };
  const slider = make("input", { type: "range", ...ends, ariaLabel: `Slide ${name} of ${field}` });
  slider.value = to(value);
  slider.oninput = () => {
    box.value = Number(from(slider.valueAsNumber).toPrecision(2));
    onChange();
  };
  box.onchange = () => {
    slider.value = to(box.valueAsNumber);
    onChange();
  };
  return { box, row: make("div", { className: "parameter" }, make("span", {}, name), slider, box) };
}

function control({ field, meaning, family, families, parameters }, send) {
  const change = () => {
    const values = inputs.map(({ box }) => box.valueAsNumber);
    send({ do: "prior", field, family, values });
  };
  const inputs = parameters.map((each) => parameter(field, each, change));
  const pick = (family) => send({ do: "prior", field, family });
  const menu = families.length > 1 && choice(`${field}: family`, families, family, pick);
  return make(
    "div",
    { className: "control" },
    make("div", { className: "heading" }, make("code", {}, field), menu),
    make("small", {}, meaning),
    inputs.map(({ row }) => row),
  );
}

function settings(state, send) {
  const ariaLabel = "Training rows a task";
  const train = make("input", { type: "number", step: "any", value: state.train, ariaLabel });
  train.onchange = () => send({ do: "train", value: train.valueAsNumber });
  const models = choice("Model", state.models, state.model, (value) => send({ do: "model", value }));
  return [
    make("div", { className: "heading" }, make("b", {}, "Model"), models),
    make("div", { className: "heading" }, make("b", {}, ariaLabel), train),
    make("small", {}, "A count, or a share below 1. The rest are held out."),
    make(
      "div",
      { className: "heading" },
      make("b", {}, "Priors"),
      button("Reset", () => send({ do: "reset" })),
    ),
    make("small", {}, "In standardised units."),
    ...state.controls.map((each) => control(each, send)),
  ];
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
      make("small", {}, ` held-out ${loss}. Fitted in ${side.seconds} s.`),
    ),
    versus && make("p", { className: "versus" }, versus),
    paragraphs(side.words),
    paragraphs(side.warnings, "warning"),
  );
}

function python(code) {
  const block = make("pre", { ariaLabel: "Python" }, code);
  const copy = button("Copy the Python", async () => {
    try {
      await navigator.clipboard.writeText(code);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block);
      copy.textContent = "Selected: press Ctrl-C";
    }
  });
  return make("section", { className: "wide" }, copy, block);
}

const FIGURES = { prior: "Prior predictive", tree: "Tree", gains: "Gains" };

function results({ now, pinned, versus, weights, features, feature, loss }, send) {
  const sides = Object.entries(versus ? { Now: now, Pinned: pinned } : { Now: now });
  const checks = sides.filter(([, side]) => side.check).map(([name, { check }]) =>
    make(
      "section",
      { className: `wide ${name.toLowerCase()}`, ariaLabel: `${name}: MCMC check` },
      make("pre", { className: "verdict" }, check.verdict),
      figure(`${name}: EM against MCMC`, check.figure),
    ),
  );
  const figures = (key) =>
    sides.map(([name, side]) =>
      make("div", { className: name.toLowerCase() }, figure(`${name}: ${FIGURES[key]}`, side.figures[key])),
    );
  const menu = choice("Weight", features, feature, (value) => send({ do: "feature", value }));
  const forest = make("div", {}, make("label", {}, "Weight ", menu), figure("Weights", weights));
  const cards = sides.map(([name, side]) => card(name, side, loss, side === now && versus));
  // Beside a pinned fit, each figure stands next to its twin.
  const body = versus
    ? [...cards, ...checks, ...figures("tree"), ...figures("prior"), ...figures("gains"), forest]
    : [...cards, ...figures("prior"), ...checks, ...figures("tree"), forest, ...figures("gains")];
  return [...body, python(now.code)];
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
  const main = make("div", { className: "main" }, make("div", { className: "top" }, bar, error), board);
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
  let [version, running, alive] = [null, false, true];

  function show(state, rebuild) {
    [title.textContent, about.textContent] = [state.title, state.about];
    status.textContent = state.busy ? `${state.busy}…` : "Up to date";
    [error.textContent, error.hidden] = [state.error, !state.error];
    [check.hidden, stop.hidden] = [state.checking, !state.checking];
    board.ariaBusy = Boolean(state.busy) && !state.checking;
    if (rebuild || !panel.hasChildNodes()) {
      const focused = panel.querySelector(":focus")?.ariaLabel;
      panel.replaceChildren(...settings(state, send));
      [...panel.querySelectorAll("[aria-label]")].find((e) => e.ariaLabel === focused)?.focus();
    }
    if (state.results) {
      board.replaceChildren(...results(state.results, send));
      unpin.hidden = !state.results.pinned;
    }
    version = state.version;
  }

  // One request at a time, so that they arrive in order. Of a slider's values, only the last goes.
  async function send(request) {
    if (request.values && queue.at(-1)?.values && queue.at(-1).field === request.field) queue.pop();
    queue.push(request);
    if (request.do) status.textContent = "Working…";
    if (running) return;
    running = true;
    try {
      for (let busy = false; alive && (busy || queue.length); ) {
        const next = queue.shift() ?? {};
        const state = await ask({ ...next, version });
        // Only when the controls change: rebuilt under the pointer, a slider would be let go of.
        const rebuild = ["model", "reset", "prior"].includes(next.do) && !next.values;
        show(queue.length ? { ...state, busy: state.busy || "Working" } : state, rebuild);
        busy = state.busy;
      }
    } catch {
      queue.length = 0;
      status.textContent = "Stopped";
      [error.textContent, error.hidden] = ["taskgrove does not answer. Is it still running?", false];
    } finally {
      running = false;
    }
  }

  send({});
  return () => {
    alive = false;
  };
}

// The entry for notebooks, by anywidget's convention. One widget may be shown more than once.
export default {
  render({ model, el }) {
    const waiting = new Map();
    const receive = ({ id, reply }) => {
      waiting.get(id)?.(reply);
      waiting.delete(id);
    };
    model.on("msg:custom", receive);
    const unmount = mount(el, (request) => {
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
