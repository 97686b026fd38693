"""Socket types, each carrying the `wiw_core` class of the same name, and inputs that several nodes share."""

import re

from comfy_api.latest import io

from ..wiw_core.grid import STEPS

CATEGORY = "World in World"

AVATAR = io.Custom("WIW_AVATAR")
BODY = io.Custom("WIW_BODY")  # Bodies
CAMERA = io.Custom("WIW_CAMERA")
CORRESPONDENCES = io.Custom("WIW_CORRESPONDENCES")
DEPTH = io.Custom("WIW_DEPTH")  # DepthMaps
EVIDENCE = io.Custom("WIW_EVIDENCE")
GAUSSIANS = io.Custom("WIW_GAUSSIANS")
HISTORY = io.Custom("WIW_HISTORY")
KEPT = io.Custom("WIW_KEPT")
SCENE = io.Custom("WIW_SCENE")
SHOT = io.Custom("WIW_SHOT")
TAKE = io.Custom("WIW_TAKE")
VIEW = io.Custom("WIW_VIEW")

# ComfyUI's own
DA3_MODEL = io.Custom("DA3_MODEL")
DA3_GEOMETRY = io.Custom("DA3_GEOMETRY")
MHR_POSE_DATA = io.Custom("MHR_POSE_DATA")
MOGE_GEOMETRY = io.Custom("MOGE_GEOMETRY")


def scene_input() -> io.Input:
    return SCENE.Input("scene", tooltip="From Estimate Depth or Scene From Depth.")


def shot_input() -> io.Input:
    return SHOT.Input("shot", tooltip="From Set Up Shot.")


def vae_input() -> io.Input:
    return io.Vae.Input("vae", tooltip="The Wan 2.1 VAE.")


def whole_clip_input() -> io.Input:
    tooltip = "Fill what one frame hides with background that other frames saw."
    return io.Boolean.Input("whole_clip", default=True, advanced=True, tooltip=tooltip)


def strength_input() -> io.Input:
    tooltip = (
        "Multiplies the Attention Patcher's push, for this evidence alone. At 0 the model still sees the evidence. "
        "To turn it off, disconnect it from the Sampler."
    )
    return io.Float.Input("strength", display_name="extra_push", default=1, min=0, max=10, step=0.05, tooltip=tooltip)


def view_input() -> io.Input:
    return VIEW.Input("view", tooltip="From Warp, Render Avatar, View From Render or Source View.")


def steps_input(name: str, tooltip: str, label: str | None = None) -> io.Input:
    return io.String.Input(name, display_name=label, default="0, 1, 2", advanced=True, tooltip=tooltip)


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
