// Puts the camera editor inside the Camera Keyframes node.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { Editor } from "./editor.js";
import { Proxy } from "./proxy.js";

const HEIGHT = 540;

function chain(target, name, after) {
  const before = target[name];
  target[name] = function (...given) {
    const result = before?.apply(this, given);
    after(...given);
    return result;
  };
}

/** Queue only this node and what it needs. */
async function runUpTo(node) {
  const { output } = await app.graphToPrompt();
  await app.queuePrompt(0, 1, Object.keys(output).filter((id) => id.split(":").at(-1) === String(node.id)));
}

function addEditor(node) {
  const saved = node.widgets.find((widget) => widget.name === "path");
  const editor = new Editor({
    read: () => saved.value,
    write: (text) => {
      saved.value = text;
      node.setDirtyCanvas(true);
    },
    load: () => {
      editor.status.textContent = "Loading the scene…";
      runUpTo(node).catch((error) => (editor.status.textContent = `The scene did not load: ${error}`));
    },
  });
  node.addDOMWidget("editor", "wiw-editor", editor.root, { serialize: false, getMinHeight: () => HEIGHT }).serialize = false;
  node.setSize([Math.max(node.size[0], 560), node.computeSize()[1]]);
  node.wiwEditor = editor;

  async function show(shot) {
    const response = await api.fetchApi(`/view?${new URLSearchParams({ filename: shot.file, type: "temp" })}`);
    if (response.ok) editor.show(new Proxy(shot, await response.arrayBuffer()));
  }
  chain(node, "onExecuted", (output) => output?.wiw_proxy && show(output.wiw_proxy[0]));
  chain(saved, "callback", () => editor.refresh());
  // Undo in the graph, and a return to this tab, build the node afresh.
  chain(node, "onConfigure", () => {
    editor.refresh();
    const shot = app.nodeOutputs?.[node.id]?.wiw_proxy?.[0];
    if (shot) show(shot);
  });
  editor.refresh();
}

app.registerExtension({
  name: "WorldInWorld.CameraEditor",
  setup() {
    const href = new URL("editor.css", import.meta.url).href;
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
  },
  nodeCreated(node) {
    if (node.comfyClass === "WiWCameraKeyframes") addEditor(node);
  },
});
