"""Graphs that nobody planned: any node, wired to anything of the right type, with any settings."""

import os
import random
import re

import pytest

from support import graphs
from support.media import encode
from support.scenes import court
from tools.headless.graph import DYNAMIC_COMBO, chosen_inputs, declared_inputs, default_value, is_widget, needed_by
from tools.headless.server import RunError
from tools.templates.layout import AUTOGROW
from wiw_core.images import as_bytes

LEFT_OUT = (
    "WiWCheckSetup",
    "WiWConvertModel",
    "WiWLoadSample",
    "WiWLoadModel",
    "WiWLoadTake",
    "WiWLoadGaussians",
    "WiWCameraFromViewer",
)
OWN_FILES = ("wiw_sample", "court.mp4")
SMALL = {
    "megapixels": 0.005,
    "resolution": 140,
    "frames": 9,
    "extra_frames": 7,
    "speed": 0.6,
    "to_speed": 0.5,
    "from_speed": 1,
}

# Why a random graph may be refused. Any other error is a crash, or a refusal of something that should work.
FAIR_REFUSALS = (
    r"was made for another (shot|clip)",
    r"has \d+ (frames|poses) and the \w+( has)? \d+",
    r"The frames for this shot must have shape",
    r"is in colour, but is neither",
    r"Tracking is lost at frame",
    r"it has no camera",
    r"are not a range within the shot",
    r"is not the shape of the clip",
    r"the depth (looks|may be) inverted",
    r"cannot be read as a mask",
    r"straight from Draft or Finish",
    r"scale cannot be fitted",
    r"The warp input has a body or a Source View",
)


def widget(choose, name, kind, settings):
    default = default_value(kind, settings)
    if name in SMALL:
        return SMALL[name]
    if name == "smplx_model":
        return "none"
    if name in ("name", "file") and kind == "COMBO":  # other tests leave files on the server, in no fixed order
        return choose.choice([each for each in settings["options"] if each.startswith(OWN_FILES)] or ["missing"])
    if kind in ("COMBO", DYNAMIC_COMBO) and settings["options"] and name != "attention":
        option = choose.choice(settings["options"])
        return option["key"] if kind == DYNAMIC_COMBO else option
    if kind in ("INT", "FLOAT") and choose.random() < 0.25:
        return choose.choice([settings["min"], settings["max"], min(settings["max"], default + 3)])
    return choose.random() < 0.5 if kind == "BOOLEAN" else default


def wiring(choose, inputs, made, prefix=""):
    """None if something that it needs has not been made yet."""
    chosen = {}
    for name, kind, settings in declared_inputs(inputs):
        optional = name in inputs.get("optional", ())
        if kind == AUTOGROW:
            name, kind = (
                f"{name}.{settings['template']['prefix']}0",
                next(declared_inputs(settings["template"]["input"]))[1],
            )
        if is_widget(kind, settings):
            chosen[prefix + name] = value = widget(choose, name, kind, settings)
            if kind == DYNAMIC_COMBO:
                chosen |= wiring(choose, chosen_inputs(settings, value), made, f"{name}.")
        elif sources := [link for each, link in made if each in kind.split(",")]:
            if not optional or choose.random() < 0.5:
                chosen[name] = choose.choice(sources[-2:] if choose.random() < 0.7 else sources)
        elif not optional:
            return None
    return chosen


def is_fair(failure):
    """Raised on purpose by our own code, for a reason that the graph can have given."""
    raised_by_us = re.search(r"[/\\](wiw_core|nodes)[/\\].*\n\s*raise ", failure["traceback"][-1])
    return bool(raised_by_us) and any(re.search(reason, failure["exception_message"]) for reason in FAIR_REFUSALS)


def test_a_crash_or_an_unexpected_refusal_is_told_from_a_fair_one():
    ours, theirs = (
        f'  File "/pack/{file}", line 1, in f\n    raise ValueError(text)\n' for file in ("wiw_core/a.py", "numpy/a.py")
    )
    fair, unexpected = "The view was made for another shot.", "operands could not be broadcast together"
    cases = ((ours, fair), (theirs, fair), (ours, unexpected))
    assert [is_fair({"traceback": [where], "exception_message": text}) for where, text in cases] == [True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("WIW_REWIRINGS", 1))))
def test_any_wiring_runs_or_ends_in_a_message_of_ours(server, seed):
    if not (clip := server.base / "input/court.mp4").exists():
        encode(clip, as_bytes(court(tuple(range(6)), (128, 72))[0].frames))
    schemas, choose = server.request("/object_info"), random.Random(seed)
    graph = graphs.shipped("orbit_person", schemas, clip.name)
    made = [
        (kind, [key, slot])
        for key, node in graph.items()
        for slot, kind in enumerate(schemas[node["class_type"]]["output"])
        if node["class_type"] != "SaveVideo"
    ]
    names, ran = sorted(name for name in schemas if name.startswith("WiW") and name not in LEFT_OUT), 0
    unfair = []
    for name in choose.choices(names, k=80):
        if (inputs := wiring(choose, schemas[name]["input"], made)) is None:
            continue
        graph[key := f"new{len(graph)}"] = {"class_type": name, "inputs": inputs}
        end = key if schemas[name]["output_node"] else graphs.add(graph, schemas, "PreviewAny", source=[key, 0])[0]
        try:
            server.run(needed_by(graph, end))
            made, ran = made + [(kind, [key, slot]) for slot, kind in enumerate(schemas[name]["output"])], ran + 1
        except RunError as error:
            messages = next(iter(server.request("/history?max_items=1").values()))["status"]["messages"]
            for failure in (
                data for kind, data in messages if kind == "execution_error" and data["node_id"] in (key, end)
            ):
                if not is_fair(failure):
                    unfair.append(f"{error}\n{inputs}\n{''.join(failure['traceback'][-3:])}")
    assert not unfair, "\n".join(unfair)
    assert ran > 30
