"""Nodes that make a Camera."""

import dataclasses
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..wiw_core import Camera, Scene
from ..wiw_core.camera.moves import EASINGS, ON_THE_SPOT, Timing, move_camera
from ..wiw_core.camera.smoothing import SMOOTH_SECONDS, lock_off, smooth_camera
from ..wiw_core.depth.maps import fit_mask
from ..wiw_core.scene.bars import without_bars
from ..wiw_core.scene.subject import find_subject
from ..wiw_core.tracking.solve import require_tracked
from .sockets import CAMERA, CATEGORY, scene_input

ONE_WAY, THERE_AND_BACK = "one way", "there and back"
RIDE, LOCKED = "ride on the source camera", "locked to the world"


def _degrees(name: str, default: float, tooltip: str) -> io.Input:
    return io.Float.Input(name, default=default, min=-720, max=720, step=1, tooltip=tooltip)


def _distance(name: str, default: float, tooltip: str) -> io.Input:
    unit = " 1 is the distance to the subject; negative goes the other way."
    return io.Float.Input(name, default=default, min=-20, max=20, step=0.01, tooltip=tooltip + unit)


def _move_input() -> io.Input:
    amounts = {
        "orbit": [
            _degrees("degrees_right", 20, "How far the camera circles the subject, to its own right."),
            _degrees("degrees_up", 0, "How far it climbs over the subject."),
        ],
        "arc": [_degrees("degrees_right", 15, "The camera circles this far to the right, then as far to the left.")],
        "pan": [_degrees("degrees_right", 15, "Turn on the spot.")],
        "tilt": [_degrees("degrees_up", 10, "Look up on the spot.")],
        "roll": [_degrees("degrees_clockwise", 15, "Turn about the line of sight, as seen from behind the camera.")],
        "dolly": [_distance("distance_in", 0.3, "Travel along the line of sight.")],
        "truck": [_distance("distance_right", 0.2, "Travel sideways.")],
        "crane": [_distance("distance_up", 0.15, "Travel upwards.")],
        "zoom": [
            io.Float.Input("factor", default=1.5, min=0.1, max=10, step=0.05, tooltip="Multiplies the focal length.")
        ],
        "dolly-zoom": [_distance("distance_in", 0.3, "Travel while the lens keeps the subject's size.")],
    }
    options = [io.DynamicCombo.Option(move, inputs) for move, inputs in amounts.items()]
    return io.DynamicCombo.Input("move", options=options, tooltip="The kind of move.")


def anchor_input() -> io.Input:
    tooltip = "Riding adds the move to the source camera's own motion. Locking takes it out, for the whole chain."
    return io.Combo.Input("anchor", options=[RIDE, LOCKED], tooltip=tooltip)


def base_input() -> io.Input:
    return CAMERA.Input("camera", optional=True, tooltip="An earlier move or Retime. By default, the source camera.")


class CameraMove(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWCameraMove",
            display_name="Camera Move",
            category=CATEGORY,
            description="Add one move to the camera. Chain several to combine them or to play them in turn.",
            search_aliases=["orbit", "arc", "pan", "tilt", "roll", "dolly", "truck", "crane", "zoom", "vertigo"],
            inputs=[
                scene_input(),
                _move_input(),
                io.Combo.Input("easing", options=list(EASINGS), tooltip="How the move starts and stops."),
                io.Combo.Input("path", options=[ONE_WAY, THERE_AND_BACK], tooltip="Stay at the far end, or return."),
                io.Int.Input("first_frame", default=0, min=0, max=100000, tooltip="Where the move begins, from 0."),
                io.Int.Input(
                    "last_frame",
                    default=-1,
                    min=-100000,
                    max=100000,
                    tooltip="Where the move ends, and after which it holds. -1 is the shot's last frame.",
                ),
                anchor_input(),
                base_input(),
                io.Mask.Input(
                    "pivot_mask",
                    optional=True,
                    tooltip="What to move around. By default the subject mask, or what stands out near the centre.",
                ),
            ],
            outputs=[CAMERA.Output(display_name="camera", tooltip="For Set Up Shot, or the next move.")],
        )

    @classmethod
    def execute(
        cls,
        scene: Scene,
        move: dict[str, Any],
        easing: str,
        path: str,
        first_frame: int,
        last_frame: int,
        anchor: str,
        camera: Camera | None = None,
        pivot_mask: Tensor | None = None,
    ) -> io.NodeOutput:
        if pivot_mask is not None:
            pivot_mask = without_bars(pivot_mask.reshape(-1, *pivot_mask.shape[-2:]), scene)
        if (mask := fit_mask(pivot_mask, len(scene), scene.size)) is not None:
            scene = dataclasses.replace(scene, mask=mask)
        camera = camera or scene.camera
        shown = scene.frames_shown(camera)
        timing = Timing(first_frame, last_frame, easing, path == THERE_AND_BACK)
        if anchor == LOCKED:
            require_tracked(scene.breaks)
        # A scene without depth has no subject, and a move on the spot needs none.
        subject = torch.ones(len(camera), 3) if move["move"] in ON_THE_SPOT else find_subject(scene)[shown]
        return io.NodeOutput(
            move_camera(camera, scene.camera.at(camera.time), subject, timing=timing, lock=anchor == LOCKED, **move)
        )


class StabilizeCamera(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        seconds = io.Float.Input(
            "seconds",
            default=SMOOTH_SECONDS,
            min=0.02,
            max=10,
            step=0.05,
            tooltip="How long the camera takes to follow a change. More is steadier, and leaves more border to fill.",
        )
        modes = [io.DynamicCombo.Option("smooth", [seconds]), io.DynamicCombo.Option("lock off", [])]
        return io.Schema(
            node_id="WiWStabilizeCamera",
            display_name="Stabilize Camera",
            category=CATEGORY,
            description="A steady version of the source camera, with no zoom and no crop.",
            search_aliases=["stabilise", "deshake", "tripod", "smooth"],
            inputs=[
                scene_input(),
                io.DynamicCombo.Input("mode", options=modes, tooltip="Keep the intended moves, or hold one pose."),
                CAMERA.Input("camera", optional=True, tooltip="The path to steady. By default, the source camera."),
            ],
            outputs=[CAMERA.Output(display_name="camera", tooltip="For Set Up Shot, or a Camera Move.")],
        )

    @classmethod
    def execute(cls, scene: Scene, mode: dict[str, Any], camera: Camera | None = None) -> io.NodeOutput:
        require_tracked(scene.breaks)
        camera = camera or scene.camera
        if mode["mode"] == "smooth":
            return io.NodeOutput(smooth_camera(camera, mode["seconds"] * float(scene.playback.frame_rate)))
        return io.NodeOutput(lock_off(camera))
