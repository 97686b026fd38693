"""--set: give any widget of a workflow a value, checked against the node's schema."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from wiw_core.backbone.catalogue import KNOWN
from wiw_core.media.sequence import is_pattern

from .graph import DYNAMIC_COMBO, Graph, Schemas, chosen_inputs, declared_inputs, is_widget, nodes_of, widget_values
from .options import Override

FILE_WIDGETS = ("file", "image", "audio", "name")  # on a Load node, these list the input folder
BOOLEANS = {"true": True, "false": False}

Stage = Callable[[Path], str]  # puts a file in the server's input folder, and returns its name there


def is_file_widget(node_type: str, name: str) -> bool:
    return "Load" in node_type and name in FILE_WIDGETS


def file_of(override: Override) -> Path | None:
    """The file, folder or pattern of frames on this machine that `override` gives to a Load node."""
    if not is_file_widget(override.node_type, override.name) or not override.text:
        return None
    path = Path(override.text)
    return path.resolve() if path.exists() or (is_pattern(path) and path.parent.is_dir()) else None


def _shown(inputs: dict[str, Any], values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each widget that a node with `values` shows: its name, then its type and settings."""
    for name, kind, settings in declared_inputs(inputs, prefix):
        if is_widget(kind, settings):
            yield name, (settings.get("widgetType", kind), settings)
            if kind == DYNAMIC_COMBO:
                yield from _shown(chosen_inputs(settings, values.get(name, "")), values, f"{name}.")


def _number(override: Override, kind: str, settings: dict[str, Any]) -> float:
    low, high = settings.get("min", -math.inf), settings.get("max", math.inf)
    try:
        value = int(override.text) if kind == "INT" else float(override.text)
    except ValueError:
        value = math.nan
    if not low <= value <= high or abs(value) == math.inf:
        limits = f" from {low} to {high}" if "min" in settings and "max" in settings else ""
        raise ValueError(f"{override}: give {'a whole number' if kind == 'INT' else 'a number'}{limits}.")
    return value


def _value(override: Override, kind: str, settings: dict[str, Any], stage: Stage) -> Any:
    if kind == "STRING":
        return override.text
    if kind in ("INT", "FLOAT"):
        return _number(override, kind, settings)
    if kind == "BOOLEAN":
        choices: dict[str, Any] = BOOLEANS
    else:
        options = [option["key"] if kind == DYNAMIC_COMBO else option for option in settings.get("options", ())]
        choices = {str(option): option for option in options}
    if file := file_of(override):
        return stage(file)
    for text in (override.text, override.text.lower()):
        if text in choices:
            return choices[text]
    if override.text in KNOWN and "Load" in override.node_type:  # a model that is downloaded when it is needed
        return override.text
    raise ValueError(f"{override}: the choices are {', '.join(map(repr, choices)) or 'none on this ComfyUI'}.")


def _set(values: dict[str, Any], inputs: dict[str, Any], override: Override, stage: Stage) -> bool:
    """Set the widget if this node shows it. A dynamic combo's new choice brings its own widgets at their defaults."""
    widgets, name = dict(_shown(inputs, values)), override.name
    if name not in widgets:
        return False
    kind, settings = widgets[name]
    value = _value(override, kind, settings, stage)
    if kind == DYNAMIC_COMBO and value != values.get(name):
        for child in [each for each in values if each.startswith(f"{name}.")]:
            del values[child]
        values |= widget_values(chosen_inputs(settings, value), iter(()), f"{name}.")
    values[name] = value
    return True


def apply_overrides(graph: Graph, schemas: Schemas, overrides: Sequence[Override], stage: Stage) -> None:
    """Each goes to every node of its type that shows the widget. Of two for one widget, the later wins."""
    latest = {(each.node_type, each.name): each for each in overrides}
    for override in sorted(latest.values(), key=lambda each: each.name.count(".")):  # a combo before its widgets
        if not (nodes := nodes_of(graph, override.node_type)) or override.node_type not in schemas:
            present = ", ".join(sorted({node["class_type"] for node in graph.values()}))
            raise ValueError(f"{override}: this run has no {override.node_type} node. It has {present}.")
        inputs = schemas[override.node_type]["input"]
        if not sum(_set(node["inputs"], inputs, override, stage) for node in nodes):
            names = ", ".join(dict.fromkeys(name for node in nodes for name, _ in _shown(inputs, node["inputs"])))
            raise ValueError(
                f"{override}: {override.node_type} shows no widget named {override.name}. It shows {names or 'none'}."
            )
