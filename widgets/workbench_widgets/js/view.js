// The stepper: which pass of which part is shown, and what each control does about that.

import { Controls } from "./controls.js";
import { button, chooser, element, failure } from "./dom.js";
import { Graphs } from "./graphs.js";
import { handleKeys } from "./keys.js";
import { Spotlight, sourceLines } from "./provenance.js";
import { Tabs } from "./tabs.js";

export class StepperView {
  part = 0;
  updates = 0;
  actions = 0; // that have been asked for, and have not ended
  turn = Promise.resolve();
  comparing = true;
  refusal = "";
  kernels = { index: 0, mode: "", drafts: new Map() };

  constructor(pages, { summary, notes, parts, place, isOpen }) {
    Object.assign(this, { pages, parts, place });
    this.body = element("div", "fuse-body", [], { tabIndex: 0, role: "group", ariaLabel: "Stepper" });
    this.summary = button("fuse-summary", summary, "Open or close the stepper", () => this.setOpen(this.body.hidden));
    this.root = element("div", "fuse-stepper", [
      this.summary,
      notes.map((note) => element("div", "fuse-note", note)),
      this.body,
    ]);
    pages.onStale = () => this.actions || this.body.hidden || this.update();
    handleKeys(this);
    this.setOpen(isOpen);
  }

  setOpen(isOpen) {
    this.body.hidden = !isOpen;
    this.summary.ariaExpanded = String(isOpen);
    if (isOpen && !this.controls) this.build();
    if (isOpen) this.update();
  }

  build() {
    this.controls = new Controls(this);
    this.graphs = new Graphs(this);
    this.tabs = new Tabs(this);
    this.spotlight = new Spotlight(this.body, (lines) => this.graphs.unfold(lines));
    this.alerts = element("div", "fuse-alerts");
    this.source = element("div");
    const choose = (part) => (Object.assign(this, { part, place: 0 }), this.spotlight.choose([]), this.update());
    const parts = element("label", "fuse-parts", ["The graph breaks. Show ", chooser("Part", this.parts, 0, choose)]);
    const main = element("div", "fuse-main", [this.graphs.root, this.tabs.root]);
    this.body.prepend(...(this.parts.length > 1 ? [parts] : []), this.controls.root, this.alerts, this.source, main);
  }

  page(name, ...rest) {
    return this.pages.page([name, this.part, ...rest]);
  }

  get isAgainstPin() {
    return Boolean(this.outline.pinned) && this.comparing;
  }

  /** Draw the current state. Of several updates that wait for the kernel, the last one wins. */
  async update() {
    const number = ++this.updates;
    this.body.ariaBusy = "true";
    try {
      const outline = await this.page("outline");
      if (number !== this.updates) return;
      this.showOutline(outline);
      const where = [this.place, this.isAgainstPin];
      const tab = this.tabs.follow(outline);
      const graphs = this.graphs.root.hidden ? { sides: [] } : await this.page("graphs", ...where);
      if (number !== this.updates) return;
      this.keepingFocus(() => this.graphs.show(graphs, (side, start) => this.page("window", ...where, side, start)));
      this.spotlight.light();
      await tab;
    } catch (error) {
      if (number === this.updates) this.graphs.fail(error);
    }
    if (number === this.updates && !this.actions) this.body.ariaBusy = "false";
  }

  showOutline(outline) {
    if (`${outline.source}` !== `${this.outline?.source}`) this.source.replaceChildren(sourceLines(outline.source));
    // Python may have moved the compilation: a view at its end follows it, and none stays beyond it.
    const moved =
      this.outline && this.part === this.shownPart && outline.frontier !== this.outline.frontier && !this.hasActed;
    if (moved && (this.place === this.outline.frontier || this.place > outline.frontier)) this.place = outline.frontier;
    this.place = Math.min(this.place, outline.passes.length - 1);
    Object.assign(this, { outline, shownPart: this.part, hasActed: false });
    this.keepingFocus(() => this.controls.show(outline, this.place));
    this.alerts.replaceChildren(...[this.refusal, outline.failure].filter(Boolean).map(failure));
  }

  /** When the control that has the focus is replaced, its successor gets it, or else the stepper. */
  keepingFocus(change) {
    const old = document.activeElement;
    const hadFocus = this.body.contains(old);
    change();
    if (!hadFocus || old.isConnected) return;
    const label = (node) => node.ariaLabel ?? node.textContent;
    const alike = [...this.body.querySelectorAll("button:not(.fuse-offer), select")];
    (alike.find((node) => node.tagName === old.tagName && label(node) === label(old)) ?? this.body).focus({
      preventScroll: true,
    });
  }

  /** Controls take turns, each acting on what the one before has left, however fast keys are pressed. */
  inTurn(work) {
    this.actions++;
    this.body.ariaBusy = "true";
    this.turn = this.turn.then(async () => {
      this.refusal = "";
      try {
        this.outline ??= await this.page("outline");
        await work(await this.page("outline"));
      } catch (error) {
        this.refusal = error.message;
      }
      if (!--this.actions) this.update();
    });
  }

  async perform(name, place, ...rest) {
    if (!this.pages.isLive) return;
    this.hasActed = true;
    this.place = (await this.pages.act([name, this.part, place, ...rest])).place;
  }

  act(name, ...rest) {
    this.inTurn(() => this.perform(name, this.place, ...rest));
  }

  /** `placeIn(passes)` chooses a pass, which is run first if it has not been. */
  visit(placeIn) {
    this.inTurn(({ passes, frontier }) => {
      const place = placeIn(passes);
      if (!passes[place]) return;
      const mustRun = passes.slice(frontier + 1, place + 1).some(({ state }) => state !== "off");
      return mustRun && this.pages.isLive ? this.perform("run_to", place) : (this.place = place);
    });
  }

  goTo(place) {
    this.visit(() => place);
  }

  finish() {
    this.visit((passes) => passes.length - 1);
  }

  move(direction, toChanged = false) {
    const isDull = (pass) => pass && !pass.changed && ["ran", "off"].includes(pass.state);
    this.visit((passes) => {
      let place = this.place + direction;
      while (toChanged && place > 0 && isDull(passes[place])) place += direction;
      return place;
    });
  }

  undo() {
    this.act("undo");
  }

  toggle() {
    this.act("switch");
  }

  pin() {
    this.comparing = true;
    this.act("pin");
  }

  compare() {
    this.comparing = !this.comparing;
    this.update();
  }

  pick(name) {
    this.picked = name;
    if (this.tabs.current.measures === "values") this.tabs.show();
  }

  enlarge() {
    (document.fullscreenElement ? document.exitFullscreen() : this.body.requestFullscreen()).catch(() => {});
  }

  /** Whether there was something to leave: a text field, work that is going on, or a chosen line. */
  escape(isTyping) {
    if (isTyping) this.body.focus({ preventScroll: true });
    else if (this.pages.waiting?.size) this.pages.stop();
    else if (this.spotlight?.chosen.length) this.spotlight.choose([]);
    else return false;
    return true;
  }
}
