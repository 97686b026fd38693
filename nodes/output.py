"""Nodes that give a video at the source's size and rate, with its sound."""

from comfy_api.latest import io
from torch import Tensor

from ..wiw_core import warp
from ..wiw_core.render.fill import filled
from ..wiw_core.render.finish import finish
from ..wiw_core.scene.shot import Shot
from . import host
from .sockets import CATEGORY, shot_input


def _video_output() -> io.Output:
    return io.Video.Output(tooltip="At the source's size and frame rate, with its sound.")


class Draft(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWDraft",
            display_name="Draft",
            category=CATEGORY,
            description="Block a move in seconds: the warp with its holes filled from behind, and no generative model.",
            search_aliases=["previs", "preview move", "playblast"],
            inputs=[shot_input()],
            outputs=[_video_output()],
        )

    @classmethod
    def execute(cls, shot: Shot) -> io.NodeOutput:
        frames = map(filled, warp(shot.scene, shot.camera, device=host.device()).pictures())
        return io.NodeOutput(host.to_video(frames, len(shot.camera), shot.scene.playback))


class Finish(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWFinish",
            display_name="Finish",
            category=CATEGORY,
            description="Turn the Sampler's frames into a video at the source's size and frame rate, with its sound.",
            search_aliases=["upscale", "conform", "deliver"],
            inputs=[shot_input(), io.Image.Input("frames", tooltip="From the Sampler.")],
            outputs=[_video_output()],
        )

    @classmethod
    def execute(cls, shot: Shot, frames: Tensor) -> io.NodeOutput:
        return io.NodeOutput(host.to_video(finish(shot, frames[..., :3]), len(shot.camera), shot.scene.playback))
