"""Turn a saved workflow into the graph that the server runs, as the frontend does when it queues one."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Graph = dict[str, dict[str, Any]]  # node id → {"class_type", "inputs", "_meta"}; a link is [node id, output]
Schemas = dict[str, Any]  # the server's /object_info

MUTED, BYPASSED = 2, 4
DYNAMIC_COMBO = "COMFY_DYNAMICCOMBO_V3"
WIDGET_TYPES = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO", DYNAMIC_COMBO)
FRONTEND_ONLY = ("Note", "MarkdownNote", "Reroute", "PrimitiveNode")


def declared_inputs(inputs: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """(name, type, options) of each input in a schema's "input", in order."""
    for group in ("required", "optional"):
        for name, (kind, *options) in inputs.get(group, {}).items():
            settings = options[0] if options else {}
            if isinstance(kind, list):
                kind, settings = "COMBO", {**settings, "options": kind}
            yield prefix + name, kind, settings


def is_widget(kind: str, settings: dict[str, Any]) -> bool:
    return settings.get("widgetType", kind) in WIDGET_TYPES and not settings.get("forceInput")


def default_value(kind: str, settings: dict[str, Any]) -> Any:
    first: Any = next(iter(settings.get("options", ())), "")
    return settings.get("default", first["key"] if kind == DYNAMIC_COMBO else first)


def chosen_inputs(settings: dict[str, Any], key: str) -> dict[str, Any]:
    """The inputs that a dynamic combo shows for `key`."""
    return next((option["inputs"] for option in settings["options"] if option["key"] == key), {})


def has_control(name: str, settings: dict[str, Any]) -> bool:
    """Whether the frontend saves "fixed" or "randomize" after this widget's value."""
    return bool(settings.get("control_after_generate", name in ("seed", "noise_seed")))


def widget_values(inputs: dict[str, Any], saved: Iterator[Any], prefix: str = "") -> dict[str, Any]:
    """Saved values go by position. Widgets added to a node since it was saved take their defaults."""
    values = {}
    for name, kind, settings in declared_inputs(inputs, prefix):
        if is_widget(kind, settings):
            values[name] = next(saved, default_value(kind, settings))
            if has_control(name, settings):
                next(saved, None)
            if kind == DYNAMIC_COMBO:
                values |= widget_values(chosen_inputs(settings, values[name]), saved, f"{name}.")
    return values


def _convert(workflow: dict[str, Any], schemas: Schemas) -> Graph:
    nodes = {node["id"]: node for node in workflow["nodes"]}
    origins = {link[0]: (nodes[link[1]], link[2]) for link in workflow["links"]}

    def origin(link: int | None) -> list[Any] | None:
        """Follow a link back through reroutes and bypassed nodes."""
        for _ in nodes:
            if link not in origins:
                break
            node, slot = origins[link]
            if node.get("mode") == MUTED or node["type"] == "PrimitiveNode":
                break
            if node.get("mode") != BYPASSED and node["type"] != "Reroute":
                return [str(node["id"]), slot]
            passing = [each for each in node["inputs"] if each["type"] in ("*", node["outputs"][slot]["type"])]
            link = next((each["link"] for each in passing if each.get("link") is not None), None)
        return None

    graph = {}
    for node in nodes.values():
        if node.get("mode") in (MUTED, BYPASSED) or node["type"] in FRONTEND_ONLY:
            continue
        if node["type"] not in schemas:
            raise ValueError(
                f"The workflow uses {node['type']}, which this ComfyUI lacks. "
                "If that is a subgraph, save the workflow with Export (API) and run that file."
            )
        inputs = widget_values(schemas[node["type"]]["input"], iter(node.get("widgets_values") or ()))
        inputs |= {each["name"]: found for each in node.get("inputs", ()) if (found := origin(each.get("link")))}
        title = node.get("title") or schemas[node["type"]]["display_name"]
        graph[str(node["id"])] = {"class_type": node["type"], "inputs": inputs, "_meta": {"title": title}}
    return graph


def load_graph(path: Path, schemas: Schemas) -> Graph:
    """From a workflow as the frontend saves it, or as it exports it for the API."""
    try:
        workflow = json.loads(path.read_bytes())
        if "nodes" in workflow:
            return _convert(workflow, schemas)
        return {
            key: {**node, "class_type": node["class_type"], "inputs": node["inputs"]} for key, node in workflow.items()
        }
    except (json.JSONDecodeError, UnicodeDecodeError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path.name} is not a ComfyUI workflow ({error!r}).") from error


def title_of(node: dict[str, Any]) -> str:
    return node.get("_meta", {}).get("title", node["class_type"])


def nodes_of(graph: Graph, class_type: str) -> list[dict[str, Any]]:
    return [node for node in graph.values() if node["class_type"] == class_type]


def needed_by(graph: Graph, target: str) -> Graph:
    """`target` and all that it depends on."""
    kept: Graph = {}
    waiting = [target]
    while waiting:
        if (key := waiting.pop()) not in kept:
            kept[key] = graph[key]
            waiting += [value[0] for value in graph[key]["inputs"].values() if isinstance(value, list)]
    return kept
