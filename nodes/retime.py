"""Freeze, slow, speed up and reverse."""

from collections.abc import Callable
from typing import Any

from comfy_api.latest import io

from ..wiw_core import Camera, Scene
from ..wiw_core.camera import retime
from .camera import base_input
from .sockets import CAMERA, CATEGORY, range_inputs, scene_input

EFFECTS: dict[str, Callable[..., retime.Retiming]] = {
    "freeze": retime.freeze,
    "freeze the middle": lambda frames, extra_frames: retime.freeze(frames, frames // 2, extra_frames),
    "change speed": retime.change_speed,
    "ramp": retime.ramp,
    "reverse": retime.reverse,
}


def _speed(name: str, default: float, least: float = 0) -> io.Input:
    return io.Float.Input(
        name, default=default, min=least, max=50, step=0.05, tooltip="1 is as filmed; 0.5 is half as fast."
    )


def _effect_input() -> io.Input:
    extra = io.Int.Input("extra_frames", default=48, min=1, max=4000, tooltip="How long time stands still.")
    moment = io.Int.Input("at_frame", default=0, min=-100000, max=100000, tooltip="Counted from 0. -1 is the last.")
    settings = (
        [moment, extra],
        [extra],
        [*range_inputs(), _speed("speed", 0.5, 0.02)],
        [*range_inputs(), _speed("from_speed", 1), _speed("to_speed", 0.25)],
        range_inputs(),
    )
    options = [io.DynamicCombo.Option(*each) for each in zip(EFFECTS, settings)]
    return io.DynamicCombo.Input("effect", options=options, tooltip="Frame numbers are those of the incoming camera.")


class Retime(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWRetime",
            display_name="Retime",
            category=CATEGORY,
            description="Change when the action plays. Depth, masks and sound follow. Chain it for several effects.",
            search_aliases=["bullet time", "freeze frame", "slow motion", "speed ramp", "reverse"],
            inputs=[scene_input(), _effect_input(), base_input()],
            outputs=[
                CAMERA.Output(display_name="camera", tooltip="For a Camera Move, or Set Up Shot."),
                io.Int.Output(display_name="first_frame", tooltip="Where the effect begins in the result."),
                io.Int.Output(display_name="last_frame", tooltip="Where it ends."),
            ],
        )

    @classmethod
    def execute(cls, scene: Scene, effect: dict[str, Any], camera: Camera | None = None) -> io.NodeOutput:
        camera, settings = camera or scene.camera, dict(effect)
        positions, span = EFFECTS[settings.pop("effect")](len(camera), **settings)
        return io.NodeOutput(camera.at(positions), span[0], span[-1])
