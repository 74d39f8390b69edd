// The stepper's view. stepper.py lists the pages that it asks the kernel for.

const TABS = { graphs: "Graphs", diff: "Text diff", cuda: "CUDA" };
const LEVELS = { graph: "Graph", stages: "Stages", loops: "Loops", source: "Source" };
const READABLE_SCALE = 0.8; // a drawing that would have to shrink further scrolls instead
const ZOOM_FACTOR = 1.25;
const SCROLLBAR_WIDTH = 16;

/** Strings among the children become text, never markup. */
function element(tag, className, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), { className }, properties);
  for (const child of [children].flat()) node.append(child);
  return node;
}

function button(className, label, title, onclick) {
  return element("button", className, label, { type: "button", title, onclick });
}

function chooser(label, options, selectedIndex, choose) {
  const select = element("select", "fuse-select", options.map((text) => element("option", "", text)));
  return Object.assign(select, { ariaLabel: label, selectedIndex, onchange: () => choose(select.selectedIndex) });
}

function message(text) {
  return element("p", "fuse-message", text);
}

/** Text in which `backticks` mark code. */
function prose(text) {
  return text.split("`").map((piece, i) => (i % 2 ? element("code", "", piece) : piece));
}

/** A docstring's example starts folded, since the user's own program is the better one. */
function docstring(doc) {
  return doc.split(/\n\s*\n/).map((paragraph) => {
    if (!/^\s/.test(paragraph)) return element("p", "", prose(paragraph));
    const code = element("pre", "", paragraph.replace(/^ {4}/gm, "").replaceAll("<BLANKLINE>", ""));
    return paragraph.includes(">>>") ? element("details", "", [element("summary", "", "An example"), code]) : code;
  });
}

/** Returns a function that gives a page by its path, and asks the kernel for each one once. */
function pageSource(model, signal) {
  const pages = new Map(Object.entries(model.get("first_pages")));
  const waiting = new Map();
  const receive = ({ path, page }) => {
    waiting.get(path)?.(page);
    waiting.delete(path);
    if (page.error) pages.delete(path);
  };
  model.on("msg:custom", receive);
  signal.addEventListener("abort", () => model.off("msg:custom", receive));
  return async (...words) => {
    const path = words.join("/");
    if (!pages.has(path)) {
      pages.set(path, new Promise((resolve) => waiting.set(path, resolve)));
      model.send({ path });
    }
    const page = await pages.get(path);
    if (page.error) throw new Error(page.error);
    return page;
  };
}

function pane(title, body, tools = []) {
  const head = element("div", "fuse-pane-head", [element("span", "fuse-pane-title", title), ...tools]);
  return element("div", "fuse-pane", [head, body]);
}

function scroller(children) {
  return element("div", "fuse-scroll", children, { tabIndex: 0 });
}

function dragToPan(view) {
  view.onpointerdown = (event) => {
    if (event.pointerType === "mouse" && event.target !== view) view.setPointerCapture(event.pointerId);
  };
  view.onpointermove = (event) => {
    if (view.hasPointerCapture(event.pointerId)) view.scrollBy(-event.movementX, -event.movementY);
  };
}

/** An SVG that can be panned and zoomed. */
class Drawing {
  constructor(title, markup) {
    this.view = scroller([]);
    this.view.classList.add("fuse-drawing");
    this.view.innerHTML = markup;
    this.svg = this.view.querySelector("svg");
    this.size = this.svg.viewBox.baseVal;
    this.scale = 1;
    dragToPan(this.view);
    this.pane = pane(title, this.view, [
      button("fuse-tool", "−", "Zoom out", () => this.zoomTo(this.scale / ZOOM_FACTOR)),
      button("fuse-tool", "+", "Zoom in", () => this.zoomTo(this.scale * ZOOM_FACTOR)),
      button("fuse-tool", "Fit", "Show the whole drawing", () => this.zoomTo(this.wholeScale)),
    ]);
  }

  get wholeScale() {
    const { view, size } = this;
    return Math.min(1.1, view.offsetWidth / (size.width + 4), view.offsetHeight / (size.height + 4));
  }

  get readableScale() {
    if (this.wholeScale >= READABLE_SCALE) return this.wholeScale;
    return Math.max(READABLE_SCALE, Math.min(1, (this.view.offsetWidth - SCROLLBAR_WIDTH) / this.size.width));
  }

  /** The middle of the view stays where it is. */
  zoomTo(wanted) {
    const { view, svg, size } = this;
    const [x, y] = [view.scrollLeft + view.clientWidth / 2, view.scrollTop + view.clientHeight / 2];
    const ratio = Math.min(4, Math.max(0.01, wanted)) / this.scale;
    this.scale *= ratio;
    svg.setAttribute("width", Math.floor(size.width * this.scale));
    svg.setAttribute("height", Math.floor(size.height * this.scale));
    view.scrollTo(x * ratio - view.clientWidth / 2, y * ratio - view.clientHeight / 2);
  }

  scrollToFirstChange() {
    const { view, svg } = this;
    view.scrollTo(0, 0);
    const changed = svg.querySelector('[fill*="-added"], [fill*="-removed"], [fill*="-rewritten"]');
    const target = (changed ?? svg.querySelector("text") ?? svg).getBoundingClientRect();
    const frame = view.getBoundingClientRect();
    const left = target.right > frame.right ? target.left - frame.left - SCROLLBAR_WIDTH : 0;
    view.scrollTo(left, target.bottom > frame.bottom ? target.top - frame.top - frame.height / 3 : 0);
  }
}

/** Drawings are compared at one scale, which is known only once they are on the page. */
function scaleTogether(drawings) {
  const observer = new ResizeObserver(() => {
    if (!drawings[0].view.clientWidth) return;
    observer.disconnect();
    const scale = Math.min(...drawings.map((drawing) => drawing.readableScale));
    for (const drawing of drawings) {
      drawing.zoomTo(scale);
      drawing.scrollToFirstChange();
    }
  });
  observer.observe(drawings[0].view);
}

function sourcePane(lines) {
  const rows = lines.map(([number, text]) =>
    element("div", "fuse-source-line", [element("span", "fuse-faint", `${number}`), element("span", "", text)]),
  );
  return pane("The lines that were traced", scroller(element("div", "fuse-code", rows)));
}

function graphsPanel({ before, after }, name) {
  const left = before.svg && new Drawing(`Before ${name}`, before.svg);
  const right = new Drawing(`After ${name}`, after.svg);
  scaleTogether(left ? [left, right] : [right]);
  return [left ? left.pane : sourcePane(before.lines), right.pane];
}

function diffPanel({ lines }, pass) {
  const classes = { "+": "fuse-added", "-": "fuse-removed" };
  const rows = lines.map((line) => element("div", classes[line[0]] ?? "", line || " "));
  const title = pass.changed ? `What ${pass.name} changed` : `After ${pass.name}`;
  return [pane(title, scroller(element("div", "fuse-code fuse-diff", rows)))];
}

class StepperView {
  constructor(model, page) {
    this.page = page;
    this.part = this.step = this.kernel = this.updates = 0;
    this.tab = "graphs";
    this.showsPtx = false;
    this.outline = { passes: [], kernels: [] };

    this.passList = element("div", "fuse-passes", [], { role: "group", ariaLabel: "Passes" });
    this.previous = button("fuse-previous", "‹ Previous", "Previous pass (←; with Shift, one that changed)", () => this.move(-1));
    this.next = button("fuse-next", "Next ›", "Next pass (→; with Shift, one that changed)", () => this.move(1));
    this.status = element("span", "fuse-status", [], { ariaLive: "polite" });
    this.tabs = Object.entries(TABS).map(([tab, label]) =>
      button("fuse-tab", label, "", () => this.update({ tab })),
    );
    this.panel = element("div", "fuse-panel");
    this.doc = element("div", "fuse-doc");
    this.remarks = element("div", "fuse-remarks");

    const parts = model.get("parts");
    const partChooser = chooser("Part", parts, 0, (part) => this.update({ part, step: 0, kernel: 0 }));
    this.body = element("div", "fuse-body", [
      ...(parts.length > 1 ? [element("label", "fuse-parts", ["The code split. Show ", partChooser])] : []),
      this.passList,
      element("div", "fuse-toolbar", [this.previous, this.next, this.status, ...this.tabs]),
      this.panel,
      element("div", "fuse-about", [this.doc, this.remarks]),
    ], { tabIndex: 0, onkeydown: (event) => this.onKey(event) });

    this.summary = button("fuse-summary", model.get("summary"), "Open or close the stepper", () =>
      this.setOpen(this.body.hidden),
    );
    const notes = model.get("notes").map((note) => element("div", "fuse-note", note));
    this.root = element("div", "fuse-stepper", [this.summary, ...notes, this.body]);
    this.root.onkeydown = (event) => {
      // JupyterLab would take Enter for itself.
      if (event.key === "Enter" && !event.shiftKey && !event.ctrlKey && !event.metaKey) event.stopPropagation();
    };
    this.setOpen(model.get("starts_open"));
  }

  setOpen(isOpen) {
    this.body.hidden = !isOpen;
    this.summary.ariaExpanded = String(isOpen);
    if (isOpen) this.update({});
  }

  move(direction, toChanged = false) {
    const { passes } = this.outline;
    let step = this.step + direction;
    while (toChanged && step > 0 && passes[step]?.changed === false) step += direction;
    if (passes[step]) this.update({ step });
  }

  onKey(event) {
    const action = {
      ArrowLeft: () => this.move(-1, event.shiftKey),
      ArrowRight: () => this.move(1, event.shiftKey),
      Home: () => this.move(-this.step),
      End: () => this.move(this.outline.passes.length - 1 - this.step),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.tagName === "SELECT") return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  /** Change the state and redraw. Of several updates that wait for the kernel, the last one wins. */
  async update(changes) {
    Object.assign(this, changes);
    const number = ++this.updates;
    const { part, step } = this;
    this.body.ariaBusy = "true";
    let panel;
    try {
      const outline = await this.page("outline", part);
      if (number !== this.updates) return;
      this.showControls(outline);
      const about = await this.page("about", part, step);
      if (number !== this.updates) return;
      this.showAbout(about, outline.passes[step]);
      panel = await this.makePanel(outline.passes[step]);
    } catch (error) {
      panel = [message(error.message)];
    }
    if (number !== this.updates) return;
    const hadFocus = this.panel.contains(document.activeElement);
    this.panel.replaceChildren(...panel);
    if (hadFocus) this.body.focus({ preventScroll: true });
    this.body.ariaBusy = "false";
  }

  showControls(outline) {
    if (outline !== this.outline) this.listPasses(outline.passes);
    this.outline = outline;
    this.passButtons.forEach((each, step) => (each.ariaCurrent = step === this.step ? "step" : null));
    Object.keys(TABS).forEach((tab, i) => (this.tabs[i].ariaPressed = String(tab === this.tab)));
    // Not `disabled`: a disabled button drops the focus, and with it the keys.
    this.previous.ariaDisabled = String(this.step === 0);
    this.next.ariaDisabled = String(this.step === outline.passes.length - 1);
  }

  listPasses(passes) {
    this.passButtons = passes.map(({ name, changed }, step) => {
      const title = step === 0 ? "The program as it was traced" : changed ? "Changed the program" : "Changed nothing";
      return button(changed ? "fuse-pass fuse-changed" : "fuse-pass", name, title, () => this.update({ step }));
    });
    const levels = [...new Set(passes.map((pass) => pass.level))];
    const groups = levels.map((level) =>
      element("div", "fuse-level", [
        element("span", "fuse-level-name", LEVELS[level] ?? level),
        ...this.passButtons.filter((_, step) => passes[step].level === level),
      ]),
    );
    this.passList.replaceChildren(...groups);
  }

  showAbout({ doc, remarks, time }, pass) {
    const outcome = this.step ? ` ${pass.changed ? "changed the program" : "changed nothing"}, in ${time}` : "";
    this.status.replaceChildren(element("b", "", pass.name), outcome);
    this.doc.replaceChildren(element("div", "fuse-heading", "What it does"), ...docstring(doc));
    const list = element("ul", "", remarks.map((remark) => element("li", "", remark)));
    const none = element("p", "fuse-faint", "None.");
    this.remarks.replaceChildren(element("div", "fuse-heading", "Remarks"), remarks.length ? list : none);
  }

  async makePanel(pass) {
    if (this.tab === "cuda") return [await this.cudaPane()];
    const isGraphs = this.tab === "graphs";
    const page = await this.page(this.tab, this.part, this.step);
    return isGraphs ? graphsPanel(page, pass.name) : diffPanel(page, pass);
  }

  async cudaPane() {
    const { part, kernel, showsPtx, outline: { kernels } } = this;
    if (!kernels.length) {
      const isFinished = this.outline.passes.at(-1).level === "source";
      return message(isFinished ? "This code needs no kernel." : "No CUDA yet. Call finish(), and show it again.");
    }
    const { facts, tokens } = await this.page("cuda", part, kernel);
    const code = showsPtx
      ? (await this.page("ptx", part, kernel)).text
      : tokens.map(([kind, text]) => (kind ? element("span", `fuse-${kind}`, text) : text));
    const names = kernels.map((name, i) => `${i + 1}. ${name}`);
    const name = kernels.length > 1 ? chooser("Kernel", names, kernel, (i) => this.update({ kernel: i })) : kernels[0];
    const ptx = button("fuse-tool", "PTX", "Show what NVRTC makes of it", () => this.update({ showsPtx: !showsPtx }));
    ptx.ariaPressed = String(showsPtx);
    const title = [name, element("span", "fuse-facts", facts.join(" · "))];
    return pane(title, scroller(element("div", "fuse-code fuse-cuda", code)), [ptx]);
  }
}

export default {
  render({ model, el }) {
    const lifetime = new AbortController();
    el.append(new StepperView(model, pageSource(model, lifetime.signal)).root);
    return () => lifetime.abort();
  },
};
