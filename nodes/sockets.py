"""Socket types, each carrying the `wiw_core` class of the same name, and inputs that several nodes share."""

import re

from comfy_api.latest import io

from ..wiw_core.grid import STEPS

CATEGORY = "World in World"

CAMERA = io.Custom("WIW_CAMERA")
CORRESPONDENCES = io.Custom("WIW_CORRESPONDENCES")
DEPTH = io.Custom("WIW_DEPTH")  # DepthMaps
EVIDENCE = io.Custom("WIW_EVIDENCE")
SCENE = io.Custom("WIW_SCENE")
SHOT = io.Custom("WIW_SHOT")
TAKE = io.Custom("WIW_TAKE")
VIEW = io.Custom("WIW_VIEW")

# ComfyUI's own
DA3_MODEL = io.Custom("DA3_MODEL")
DA3_GEOMETRY = io.Custom("DA3_GEOMETRY")
MOGE_GEOMETRY = io.Custom("MOGE_GEOMETRY")


def scene_input() -> io.Input:
    return SCENE.Input("scene", tooltip="From Estimate Depth or Scene From Depth.")


def shot_input() -> io.Input:
    return SHOT.Input("shot", tooltip="From Set Up Shot.")


def vae_input() -> io.Input:
    return io.Vae.Input("vae", tooltip="The Wan 2.1 VAE.")


def whole_clip_input() -> io.Input:
    tooltip = "Take background that a frame hides from the frames that saw it."
    return io.Boolean.Input("whole_clip", default=True, advanced=True, tooltip=tooltip)


def steps_input(name: str, tooltip: str) -> io.Input:
    return io.String.Input(name, default="0, 1, 2", advanced=True, tooltip=tooltip)


def parse_steps(text: str) -> frozenset[int]:
    words = re.findall(r"[^\s,;]+", text)
    if not set(words) <= set(map(str, range(STEPS))):
        raise ValueError(f"Steps are numbers from 0 to {STEPS - 1}, such as '0, 1, 2', but this is {text!r}.")
    return frozenset(map(int, words))


def range_inputs() -> list[io.Input]:
    return [
        io.Int.Input("first_frame", default=0, min=-100000, max=100000, tooltip="Counted from 0."),
        io.Int.Input("last_frame", default=-1, min=-100000, max=100000, tooltip="Included. -1 is the last of all."),
    ]
