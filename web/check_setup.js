// Shows Check Setup's report on its node, with a button that copies it.

import { app } from "../../scripts/app.js";

const HEIGHT = 380;
const make = (tag, settings) => Object.assign(document.createElement(tag), settings);

function addReport(node) {
  const text = make("textarea", { readOnly: true, placeholder: "Press Run. The report appears here." });
  const copy = make("button", { textContent: "Copy report", disabled: true });
  const root = make("div", { className: "wiw-editor wiw-report" });
  root.append(text, copy);
  text.style.cssText = "flex: 1; min-height: 300px; padding: 6px; resize: none; border: 0; background: #111; color: inherit; font: 12px monospace";
  copy.style.flex = "none";
  // Selecting text must not drag the node, nor scrolling it zoom the graph.
  for (const kind of ["pointerdown", "wheel"]) text.addEventListener(kind, (event) => event.stopPropagation());
  copy.addEventListener("click", () => {
    text.select();
    // navigator.clipboard is absent where ComfyUI is reached over plain HTTP from another machine.
    copy.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C to copy";
  });
  node.addDOMWidget("report", "wiw-report", root, { serialize: false, getMinHeight: () => HEIGHT }).serialize = false;
  node.setSize([Math.max(node.size[0], 720), node.computeSize()[1]]);
  node.wiwShowReport = (output) => {
    if (!output?.wiw_report) return;
    text.value = output.wiw_report[0];
    Object.assign(copy, { textContent: "Copy report", disabled: false });
  };
}

app.registerExtension({
  name: "WorldInWorld.CheckSetup",
  beforeRegisterNodeDef(type, schema) {
    if (schema.name !== "WiWCheckSetup") return;
    const { onExecuted, onConfigure } = type.prototype;
    type.prototype.onExecuted = function (output) {
      onExecuted?.call(this, output);
      this.wiwShowReport(output);
    };
    // Undo in the graph, and a return to this tab, build the node afresh.
    type.prototype.onConfigure = function (...given) {
      onConfigure?.apply(this, given);
      this.wiwShowReport(app.nodeOutputs?.[this.id]);
    };
  },
  nodeCreated(node) {
    if (node.comfyClass === "WiWCheckSetup") addReport(node);
  },
});
