// The Download models button of Load Model, and its dialog. The server does the downloading.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const ROUTE = "/world-in-world/models";
const POLL_MS = 700;
const LABEL = "Download models";
const ACTIVE = ["downloading", "stopping"];

const gigabytes = (bytes) => `${(bytes / 1e9).toFixed(1)} GB`;
const percent = (model) => `${Math.floor((100 * model.done) / model.total)}%`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function statusOf(model) {
  const part = `${gigabytes(model.done)} of ${gigabytes(model.total)} (${percent(model)})`;
  const needed = model.total - model.done;
  const room = `${gigabytes(model.free)} free${model.free < needed ? `, and it needs ${gigabytes(needed)}` : ""}`;
  return {
    installed: `In ${model.folder}`,
    missing: `Goes into ${model.folder}, with ${room}`,
    incomplete: `The copy in ${model.folder} is incomplete. Download replaces what is cut short. ${room}`,
    paused: `Stopped at ${part}. ${room}`,
    downloading: part,
    stopping: "Stopping…",
  }[model.state];
}

/** One model's line. Its elements are kept between updates, so that an update never swallows a click. */
function makeRow(first, send) {
  let model = first;
  const act = (action) => (event) => event.detail < 2 && send({ action: action(), name: model.name });
  const main = element("button", { onclick: act(() => (model.state === "downloading" ? "cancel" : "start")) });
  const discard = element("button", { title: "Delete the part that has arrived", onclick: act(() => "discard") }, "Discard");
  const [bar, status, error] = [element("progress", {}), element("div", {}), element("div", { className: "wiw-error" })];
  const link = element("a", { href: model.page, target: "_blank", rel: "noreferrer" }, model.name);
  const about = element("div", {}, element("b", {}, model.purpose), " ", link);
  const terms = element("div", {}, `${gigabytes(model.total)}. Licence: ${model.licence}`);
  const root = element("li", {}, element("div", {}, about, terms, bar, status, error), discard, main);
  root.dataset.name = model.name;
  status.className = "wiw-muted";

  function update(now) {
    model = now;
    root.dataset.state = model.state;
    const label = { installed: "Installed", paused: "Resume", downloading: "Cancel", stopping: "Cancel" }[model.state] ?? "Download";
    if (main.textContent !== label) main.textContent = label;
    main.disabled = ["installed", "stopping"].includes(model.state);
    discard.hidden = model.state !== "paused";
    Object.assign(bar, { max: model.total, value: model.done, hidden: ![...ACTIVE, "paused"].includes(model.state) });
    status.textContent = statusOf(model);
    error.textContent = model.error;
  }
  return { root, update };
}

/** Every Load Model node of the open workflow, those in subgraphs included. */
function loaders(graph = app.rootGraph ?? app.graph) {
  return graph.nodes.flatMap((node) => (node.subgraph ? loaders(node.subgraph) : node.comfyClass === "WiWLoadModel" ? [node] : []));
}

/** Refresh the lists of models. A Load Model whose own model is not there takes the one that has just arrived. */
async function offer(arrived, models) {
  await app.refreshComboInNodes();
  for (const node of loaders()) {
    const widget = node.widgets.find(({ name }) => name === "model_name");
    const listed = widget.options.values;
    const isComing = models.some(({ name, state }) => name === widget.value && ACTIVE.includes(state));
    const replacement = arrived.find(({ name }) => listed.includes(name));
    if (replacement && !listed.includes(widget.value) && !isComing) {
      widget.value = replacement.name;
      widget.callback?.(widget.value);
      node.setDirtyCanvas(true);
    }
  }
  await app.extensionManager.command.execute("Comfy.RefreshNodeDefinitions"); // clears the page's missing-model marks
}

class Downloads {
  rows = new Map();
  models = [];
  needed = [];
  asked = 0;

  constructor() {
    this.list = element("ul", {});
    this.notice = element("p", { className: "wiw-error" });
    this.dialog = element(
      "dialog",
      { className: "wiw-models", onkeydown: (event) => event.stopPropagation() },
      element("h2", {}, "World in World models"),
      element("p", { className: "wiw-muted" }, "You need one of the two video models, and the other three. They come from huggingface.co to the machine that runs ComfyUI. A download goes on when you close this, and a stopped one resumes."),
      this.notice,
      this.list,
      element("button", { className: "wiw-close", autofocus: true, onclick: () => this.dialog.close() }, "Close"),
    );
    document.body.append(this.dialog);
  }

  /** `needed` has the names of the models that a refused run lacked. */
  open(needed = []) {
    Object.assign(this, { needed, refusal: "" });
    if (!this.dialog.open) this.dialog.showModal();
    return this.send();
  }

  /** Ask for the models' states, after an action if one is given, and keep asking while they can change. */
  async send(action) {
    const turn = ++this.asked;
    clearTimeout(this.timer);
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(action) };
    try {
      const response = await api.fetchApi(ROUTE, action && post);
      if (action) this.refusal = response.ok ? "" : await response.text();
      const models = response.ok && (await response.json());
      if (turn !== this.asked) return;
      if (models) this.show(models);
      this.notice.textContent = this.refusal || this.advice;
    } catch {
      this.notice.textContent = "ComfyUI does not answer. What has arrived is kept.";
    }
    if (turn === this.asked && (this.dialog.open || this.active.length)) this.timer = setTimeout(() => this.send(), POLL_MS);
  }

  get advice() {
    const absent = this.models.filter(({ name, state }) => this.needed.includes(name) && state !== "installed");
    const names = absent.map(({ name }) => name).join(", ");
    return names && `This workflow needs ${names}. Press Download beside each, and Run again when they are installed.`;
  }

  get active() {
    return this.models.filter(({ state }) => ACTIVE.includes(state));
  }

  show(models) {
    const changed = models.filter((model, index) => this.models.length && this.models[index].state !== model.state);
    this.models = models;
    for (const model of models) {
      if (!this.rows.has(model.name)) {
        this.rows.set(model.name, makeRow(model, (action) => this.send(action)));
        this.list.append(this.rows.get(model.name).root);
      }
      this.rows.get(model.name).update(model);
    }
    const sum = (key) => this.active.reduce((total, model) => total + model[key], 0);
    const label = this.active.length ? `Downloading: ${percent({ done: sum("done"), total: sum("total") })}` : LABEL;
    for (const node of loaders()) {
      node.widgets.find(({ name }) => name === LABEL).label = label;
      node.setDirtyCanvas(true);
    }
    const arrived = changed.filter(({ state }) => state === "installed");
    if (arrived.length) offer(arrived, models);
    for (const { error } of changed.filter(({ error }) => error && !this.dialog.open)) {
      app.extensionManager.toast.add({ severity: "error", summary: "The download stopped", detail: error });
    }
  }

  /** The page words a refused run in its own way, so say here what to do if a model of ours was the cause. */
  async explain({ output }, nodeErrors) {
    if (!Object.values(output).some((node) => node.class_type.startsWith("WiW"))) return;
    const named = Object.keys(nodeErrors).flatMap((id) => Object.values(output[id]?.inputs ?? {}));
    await this.send();
    const absent = this.models.filter(({ name, state }) => named.includes(name) && state !== "installed");
    if (absent.length) await this.open(absent.map(({ name }) => name));
    for (const [id, { errors }] of Object.entries(nodeErrors)) {
      const { class_type, inputs } = output[id] ?? {};
      if (!["WiWLoadModel", "WiWConvertModel"].includes(class_type) || absent.some(({ name }) => name === inputs.model_name)) continue;
      app.extensionManager.toast.add({ severity: "error", summary: "This model cannot be used", detail: errors[0].details.replace("model_name - ", "") });
    }
  }
}

let downloads;

app.registerExtension({
  name: "WorldInWorld.Models",
  setup() {
    document.head.append(element("link", { rel: "stylesheet", href: new URL("models.css", import.meta.url).href }));
    downloads = new Downloads();
    downloads.send(); // a download may be running from before the page was opened
    const queuePrompt = api.queuePrompt;
    api.queuePrompt = async function (number, prompt, ...rest) {
      const explain = (answer) => Object.keys(answer?.node_errors ?? {}).length && downloads.explain(prompt, answer.node_errors);
      try {
        const answer = await queuePrompt.call(this, number, prompt, ...rest);
        explain(answer); // the Draft can be queued while the rest is refused
        return answer;
      } catch (error) {
        explain(error.response);
        throw error;
      }
    };
  },
  nodeCreated(node) {
    if (node.comfyClass !== "WiWLoadModel") return;
    node.addWidget("button", LABEL, null, () => downloads.open(), { serialize: false }).serialize = false;
  },
});
