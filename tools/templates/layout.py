"""Build a workflow file from nodes in titled groups. Groups run left to right, and each stacks its nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from wiw_core.backbone.catalogue import named_in

from ..headless import graph

WIDTH, GAP, TITLE, ROW = 340, 24, 36, 24
AUTOGROW = "COMFY_AUTOGROW_V3"
COLOURS = ("#3f789e", "#88A", "#8A8", "#b58b2a", "#a1309b", "#b06634", "#8AA")
PREVIEW_HEIGHTS = {
    "LoadImage": 230,
    "WiWLoadModel": ROW,  # its Download models button
    "WiWCameraKeyframes": 560,
    "LoadVideo": 230,
    "SaveVideo": 230,
    "WiWPreviewEvidence": 260,
    "WiWHistoryBank": 200,
    "WiWSampler": 300,
    "CLIPTextEncode": 90,
}


@dataclass(frozen=True)
class Output:
    node: dict[str, Any]
    slot: int = 0

    def __getitem__(self, slot: int) -> "Output":
        return Output(self.node, slot)


@dataclass
class Workflow:
    schemas: graph.Schemas
    nodes: list[dict[str, Any]] = field(default_factory=list)
    links: list[list[Any]] = field(default_factory=list)
    groups: list[dict[str, Any]] = field(default_factory=list)

    def group(self, title: str, width: int = WIDTH) -> None:
        x, _, last_width, _ = self.groups[-1]["bounding"] if self.groups else (0, 0, -GAP, 0)
        colour = COLOURS[len(self.groups) % len(COLOURS)]
        bounding = [x + last_width + GAP, 0, width + GAP, TITLE + GAP // 2]
        self.groups.append({"id": len(self.groups) + 1, "title": title, "bounding": bounding, "color": colour})

    def _place(self, kind: str, height: int, **fields: Any) -> dict[str, Any]:
        box = self.groups[-1]["bounding"]
        position = [box[0] + GAP // 2, box[1] + box[3] + TITLE]
        box[3] += TITLE + height + GAP // 2
        order = len(self.nodes)
        node = {
            "id": order + 1,
            "type": kind,
            "pos": position,
            "size": [box[2] - GAP, height],
            "flags": {},
            "order": order,
        }
        self.nodes.append(node | {"mode": 0, "inputs": [], "outputs": [], "properties": {}} | fields)
        return self.nodes[-1]

    def note(self, title: str, text: str, height: int) -> None:
        self._place("MarkdownNote", height, title=title, widgets_values=[text], color="#432", bgcolor="#653")

    def _widgets(self, inputs: dict[str, Any], given: dict[str, Any], prefix: str = "") -> Iterator[Any]:
        for name, kind, settings in graph.declared_inputs(inputs, prefix):
            if graph.is_widget(kind, settings):
                short, value = name.rpartition(".")[2], graph.default_value(kind, settings)
                yield (value := value if isinstance(given.get(short), Output) else given.pop(short, value))
                if graph.has_control(name, settings):
                    yield "fixed"
                if kind == graph.DYNAMIC_COMBO:
                    yield from self._widgets(graph.chosen_inputs(settings, value), given, f"{name}.")

    def _sockets(self, inputs: dict[str, Any], given: dict[str, Any]) -> Iterator[tuple[str, str, Output | None]]:
        for name, kind, settings in graph.declared_inputs(inputs):
            if kind == AUTOGROW:
                _, inner, _ = next(graph.declared_inputs(settings["template"]["input"]))
                for number, source in enumerate([*given.pop(name, ()), None]):
                    yield f"{name}.{settings['template']['prefix']}{number}", inner, source
            elif not graph.is_widget(kind, settings) or name in given:
                yield name, kind, given.pop(name, None)

    def add(self, kind: str, /, title: str | None = None, mode: int = 0, **given: Any) -> Output:
        """Add a node. `given` has its widget values and the outputs that feed it; the rest take their defaults."""
        schema = self.schemas[kind]
        widgets, sockets = list(self._widgets(schema["input"], given)), list(self._sockets(schema["input"], given))
        if given:
            raise ValueError(f"{kind} has no input {', '.join(given)}.")
        height = 20 * max(len(sockets), len(schema["output"])) + ROW * len(widgets) + 14 + PREVIEW_HEIGHTS.get(kind, 0)
        node = self._place(kind, height, mode=mode, widgets_values=widgets, **({"title": title} if title else {}))
        node["outputs"] = [
            {"name": name, "type": output, "links": []} for name, output in zip(schema["output_name"], schema["output"])
        ]
        node["properties"] = {"Node name for S&R": kind}
        if files := [each for each in named_in(widgets) if not each.is_folder]:
            node["properties"]["models"] = [{"name": f.name, "url": f.url, "directory": f.folder} for f in files]
        for slot, (name, socket, source) in enumerate(sockets):
            link = len(self.links) + 1 if source else None
            node["inputs"].append({"name": name, "type": socket, "link": link})
            if socket in graph.WIDGET_TYPES:
                node["inputs"][-1]["widget"] = {"name": name}
            if "." in name:
                node["inputs"][-1]["label"] = name.rpartition(".")[2]
            if source:
                output = source.node["outputs"][source.slot]
                output["links"].append(link)
                self.links.append([link, source.node["id"], source.slot, node["id"], slot, output["type"]])
        return Output(node)

    def saved(self) -> dict[str, Any]:
        counts = {"last_node_id": len(self.nodes), "last_link_id": len(self.links)}
        view = {"ds": {"scale": 0.62, "offset": [130, 190]}}
        return counts | {"nodes": self.nodes, "links": self.links, "groups": self.groups, "extra": view, "version": 0.4}
