"""Each node's help page: its advice from advice.md, and its inputs and outputs from its schema."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..environment import ROOT
from ..headless import graph
from .layout import AUTOGROW

FOLDER = ROOT / "web" / "docs"


def _inputs(inputs: dict[str, Any], when: str = "") -> Iterator[str]:
    for name, kind, settings in graph.declared_inputs(inputs):
        if kind == AUTOGROW:
            settings = next(graph.declared_inputs(settings["template"]["input"]))[2]
        optional = " (optional)" * (name in inputs.get("optional", ()))
        label = settings.get("display_name", name)
        shown = f"`{name}`" if label == name else f"`{label}` (`{name}` in scripts)"
        yield f"| {shown}{when}{optional} | {settings['tooltip']} |"
        for option in settings["options"] if kind == graph.DYNAMIC_COMBO else ():
            yield from _inputs(option["inputs"], f", for {option['key']}")


def pages(schemas: graph.Schemas) -> dict[str, str]:
    """By file name."""
    _, *sections = re.split(
        r"^## (\w+)\n", Path(__file__).with_name("advice.md").read_text(encoding="utf-8"), flags=re.M
    )
    advice, found = dict(zip(sections[::2], sections[1::2])), {}
    for name, schema in schemas.items():
        if name.startswith("WiW"):
            outputs = [f"| `{each}` | {tip} |" for each, tip in zip(schema["output_name"], schema["output_tooltips"])]
            parts = [f"# {schema['display_name']}", schema["description"], advice[name].strip()]
            for title, rows in (("Input", list(_inputs(schema["input"]))), ("Output", outputs)):
                parts += ["\n".join([f"| {title} | |", "|---|---|", *rows])] * bool(rows)
            found[f"{name}.md"] = "\n\n".join(parts) + "\n"
    return found
