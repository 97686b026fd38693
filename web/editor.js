// The camera editor: its controls, its pointer and keyboard handling, and undo. It knows nothing of ComfyUI.

import { TIMELINE_MARGIN, drawPicture, drawTimeline, drawTopView } from "./draw.js";
import { CHANNELS, EASINGS, cameraAt, parsePath, toCamera, valuesAt } from "./path.js";

const HINT = "Drag: orbit · Shift: slide · Alt: look around · Wheel: dolly · Click: pivot";
const COVERAGE_SAMPLES = 40;
const STEPS = { truck: 0.01, crane: 0.01, dolly: 0.01, zoom: 0.05 };

function element(tag, className, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), { className: `wiw-${className}` }, properties);
  made.append(...children);
  return made;
}

/** The pointer's place as shares of an element, whatever the graph's zoom. */
function shares(target, event) {
  const box = target.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

export class Editor {
  /** `read` and `write` reach the saved JSON, and `load` asks for the scene. */
  constructor({ read, write, load }) {
    Object.assign(this, { read, write, frame: 0, proxy: null, undone: [], done: [] });
    const button = (name, text, action) => element("button", name, { textContent: text, onclick: action });
    this.picture = element("canvas", "picture");
    this.top = element("canvas", "top", { width: 200, height: 200, title: "From above" });
    this.timeline = element("canvas", "timeline", { width: 1000, height: 90, title: "Keys, and how much the source covers" });
    this.status = element("div", "status", { textContent: "Press Load scene. It needs no video model." });
    this.easing = element("select", "easing", { title: "How the camera passes this key" }, ...EASINGS.map((name) => new Option(name)));
    this.easing.onchange = () => this.change(() => this.setKey({ easing: this.easing.value }));
    this.fields = Object.keys(CHANNELS).map((name) => {
      const field = element("input", "field", { name, type: "number", step: STEPS[name] ?? 1 });
      const usable = () => Number.isFinite(field.valueAsNumber) && (name !== "zoom" || field.valueAsNumber > 0);
      field.onchange = () => this.change(() => usable() && this.setKey({ [name]: field.valueAsNumber }));
      return field;
    });
    this.root = element("div", "editor", { tabIndex: 0 },
      element("div", "stage", {}, this.picture),
      this.timeline,
      element("div", "row", {},
        button("load", "Load scene", load),
        button("add", "Add key", () => this.change(() => this.setKey({}))),
        button("delete", "Delete key", () => this.deleteKey()),
        this.easing,
        button("centre", "Reset pivot", () => this.change(() => (this.path.pivot = null))),
        button("undo", "Undo", () => this.travel(this.done, this.undone)),
        button("redo", "Redo", () => this.travel(this.undone, this.done))),
      element("div", "row", {}, element("div", "fields", {}, ...this.fields.map((field) => element("label", "label", {}, field.name, field))), this.top),
      this.status);
    this.root.dataset.captureWheel = "true";
    this.root.onkeydown = (event) => this.onKey(event);
    this.picture.onpointerdown = (event) => this.dragPicture(event);
    this.picture.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.timeline.onpointerdown = (event) => this.dragTimeline(event);
  }

  get frames() {
    return this.proxy.shot.nearest.length;
  }

  show(proxy) {
    this.proxy = proxy;
    [this.picture.width, this.picture.height] = proxy.shot.size;
    this.picture.style.setProperty("--aspect", proxy.width / proxy.height);
    this.frame = Math.min(this.frame, this.frames - 1);
    this.refresh();
  }

  /** Take the path from the saved JSON again. One that cannot be read is left as it is, and nothing is edited. */
  refresh() {
    try {
      this.path = parsePath(this.read());
      this.draw(true);
    } catch (error) {
      this.path = null;
      this.status.textContent = `The path cannot be read: ${error.message}`;
    }
  }

  draw(pathChanged = false) {
    if (!this.proxy || !this.path) return;
    const { proxy, path, frame, frames } = this;
    if (pathChanged) {
      const count = Math.min(frames, COVERAGE_SAMPLES);
      const sampled = Array.from({ length: count }, (_, n) => Math.round((n * (frames - 1)) / Math.max(1, count - 1)));
      this.coverage = sampled.map((n) => [n, proxy.coverage(cameraAt(proxy.shot, path, n), n)]);
    }
    this.shown = drawPicture(this.picture, proxy, path, frame);
    drawTopView(this.top, proxy, path, frame);
    drawTimeline(this.timeline, frames, path, frame, this.coverage);
    const values = valuesAt(path, frame);
    for (const field of this.fields) field.value = +values[field.name].toFixed(3);
    this.easing.value = path.keys.find((key) => key.frame === frame)?.easing ?? EASINGS[0];
    const covered = Math.round((100 * this.shown.filter((pixel) => pixel >= 0).length) / this.shown.length);
    this.status.textContent = `Frame ${frame} of ${frames} · ${covered}% covered · ${HINT}`;
  }

  /** Apply `action` and save. With `joined`, it is undone together with the change before it. */
  change(action, joined = false) {
    if (!this.proxy || !this.path) return;
    const before = this.read();
    action();
    this.path.keys.sort((a, b) => a.frame - b.frame);
    const after = JSON.stringify(this.path);
    if (after !== before) {
      if (!joined) this.done.push(before);
      this.undone.length = 0;
      this.write(after);
    }
    this.draw(true);
  }

  travel(from, to) {
    if (!from.length) return;
    to.push(this.read());
    this.write(from.pop());
    this.refresh();
  }

  /** The first key away from frame 0 also pins the start, so that the shot begins at the source's view. */
  setKey(changes) {
    const { path, frame } = this;
    const key = { frame, ...valuesAt(path, frame), ...path.keys.find((each) => each.frame === frame), ...changes };
    for (const name of Object.keys(CHANNELS)) {
      key[name] = +key[name].toFixed(4);
      if (key[name] === CHANNELS[name]) delete key[name];
    }
    const others = path.keys.length || !frame ? path.keys.filter((each) => each.frame !== frame) : [{ frame: 0 }];
    path.keys = [...others, key];
  }

  deleteKey() {
    this.change(() => (this.path.keys = this.path.keys.filter((key) => key.frame !== this.frame)));
  }

  drag(target, event, onMove, onClick = () => {}) {
    if (!this.proxy || !this.path) return;
    event.stopPropagation();
    this.root.focus({ preventScroll: true });
    target.setPointerCapture(event.pointerId);
    const depth = this.done.length;
    let moved = false;
    target.onpointermove = (now) => {
      moved ||= Math.hypot(now.clientX - event.clientX, now.clientY - event.clientY) > 3;
      if (moved) onMove(shares(target, now), this.done.length > depth);
    };
    target.onlostpointercapture = () => {
      target.onpointermove = null;
      if (!moved) onClick();
    };
  }

  dragPicture(event) {
    const [x, y] = shares(this.picture, event);
    const start = this.path && valuesAt(this.path, this.frame);
    const onMove = ([nowX, nowY], joined) => {
      const [right, down] = [nowX - x, ((nowY - y) * this.picture.height) / this.picture.width];
      let changes = { orbit: start.orbit - 120 * right, rise: Math.max(-89, Math.min(89, start.rise + 120 * down)) };
      if (event.shiftKey) changes = { truck: start.truck - right, crane: start.crane + down };
      if (event.altKey) changes = { pan: start.pan - 60 * right, tilt: start.tilt + 60 * down };
      this.change(() => this.setKey(changes), joined);
    };
    this.drag(this.picture, event, onMove, () => {
      const { shot, width, height } = this.proxy;
      const point = this.proxy.point(this.shown[Math.floor(y * height) * width + Math.floor(x * width)]);
      if (!point) return;
      const local = toCamera(shot.source.poses[this.frame], point).map((each) => +(each / shot.unit).toFixed(4));
      this.change(() => (this.path.pivot = { frame: this.frame, point: local }));
    });
  }

  dragTimeline(event) {
    if (!this.proxy || !this.path) return;
    const position = ([x]) => ((x - TIMELINE_MARGIN) / (1 - 2 * TIMELINE_MARGIN)) * (this.frames - 1);
    const frameAt = (place) => Math.max(0, Math.min(this.frames - 1, Math.round(position(place))));
    const pressed = shares(this.timeline, event);
    const key = pressed[1] > 0.5 && this.path.keys.find((each) => Math.abs(each.frame - position(pressed)) <= this.frames / 60);
    this.scrub(key ? key.frame : frameAt(pressed));
    this.drag(this.timeline, event, (place, joined) => {
      if (!key) return this.scrub(frameAt(place));
      if (this.path.keys.some((each) => each.frame === frameAt(place))) return;
      this.change(() => (key.frame = this.frame = frameAt(place)), joined);
    });
  }

  scrub(frame) {
    this.frame = Math.max(0, Math.min(this.frames - 1, frame));
    this.draw();
  }

  onWheel(event) {
    if (!this.proxy || !this.path) return;
    event.preventDefault();
    event.stopPropagation();
    const joined = event.timeStamp - (this.lastWheel ?? -Infinity) < 500;
    this.lastWheel = event.timeStamp;
    this.change(() => this.setKey({ dolly: valuesAt(this.path, this.frame).dolly - 0.04 * Math.sign(event.deltaY) }), joined);
  }

  onKey(event) {
    if (event.target !== this.root || !this.proxy) return;
    const action = {
      Delete: () => this.deleteKey(),
      Backspace: () => this.deleteKey(),
      ArrowLeft: () => this.scrub(this.frame - 1),
      ArrowRight: () => this.scrub(this.frame + 1),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation(); // or the graph would delete the node
    action();
  }
}
