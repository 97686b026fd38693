"""Shots that go where the clip does not."""

from fractions import Fraction
from typing import Any

import torch
from comfy_api.latest import io

from ..wiw_core import Camera, Scene
from ..wiw_core.limits import MAX_FRAMES
from ..wiw_core.media.playback import Playback, exact_rate
from ..wiw_core.scene.extend import extend, image_scene
from . import host
from .camera import base_input
from .sockets import CAMERA, CATEGORY, SCENE, scene_input


class ExtendShot(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWExtend",
            display_name="Extend Shot",
            category=CATEGORY,
            description="Let time run on. Past the clip's end the model has no evidence, and imagines the rest.",
            search_aliases=["longer", "continue", "outpaint time"],
            inputs=[
                scene_input(),
                io.Int.Input("extra_frames", default=48, min=1, max=MAX_FRAMES, tooltip="Added at the end."),
                base_input(),
            ],
            outputs=[
                SCENE.Output(display_name="scene", tooltip="For Set Up Shot, and any later camera node."),
                CAMERA.Output(display_name="camera", tooltip="It holds its last pose. Add a Camera Move to go on."),
                io.Int.Output(display_name="first_frame", tooltip="The first added frame, for that move."),
            ],
        )

    @classmethod
    def execute(cls, scene: Scene, extra_frames: int, camera: Camera | None = None) -> io.NodeOutput:
        camera = camera or scene.camera
        return io.NodeOutput(*extend(scene, camera, extra_frames), len(camera))


class SceneFromImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWSceneFromImage",
            display_name="Scene From Image",
            category=CATEGORY,
            description="Start from one picture, with no depth model, and let the model invent the world around it.",
            search_aliases=["image to video", "explore", "world model"],
            inputs=[
                io.MultiType.Input("image", [io.Image, io.Video], tooltip="A picture, or a clip's first frame."),
                io.Int.Input("frames", default=77, min=1, max=MAX_FRAMES, tooltip="The length of the shot."),
                io.Float.Input(
                    "frame_rate", default=16, min=1, max=240, step=0.001, tooltip="The model was trained at 16."
                ),
                io.Float.Input(
                    "fov_x_degrees",
                    default=0,
                    min=0,
                    max=170,
                    step=0.5,
                    tooltip="The picture's horizontal field of view. 0 is 60° across the longer side.",
                ),
            ],
            outputs=[SCENE.Output(display_name="scene", tooltip="For the camera nodes and Set Up Shot.")],
        )

    @classmethod
    def execute(cls, image: Any, frames: int, frame_rate: float, fov_x_degrees: float) -> io.NodeOutput:
        footage = host.to_footage(image, max_frames=1)
        playback = Playback(exact_rate(Fraction(frame_rate)), colour=footage.playback.colour)
        return io.NodeOutput(image_scene(footage.frames[torch.tensor([0])], frames, playback, fov_x_degrees or None))
