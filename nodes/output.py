"""Nodes that give a video at the source's size and rate, with its sound."""

import functools
from collections.abc import Iterable

from comfy_api.latest import io
from torch import Tensor

from ..wiw_core import warp
from ..wiw_core.body.avatar_view import draft_with
from ..wiw_core.body.people import Avatar
from ..wiw_core.render.fill import filled
from ..wiw_core.render.finish import finish
from ..wiw_core.render.save import Result
from ..wiw_core.scene.shot import Shot
from . import host
from .sockets import AVATAR, CATEGORY, shot_input, whole_clip_input


def _video_output() -> io.Output:
    return io.Video.Output(tooltip="At the source's size and frame rate, with its sound. For Save Video or Save Shot.")


def _share(name: str, tooltip: str) -> io.Input:
    return io.Float.Input(name, default=1, min=0, max=1, step=0.05, tooltip=tooltip)


class Draft(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWDraft",
            display_name="Draft",
            category=CATEGORY,
            description="Preview a move in seconds, without the video model. Background is smeared into the holes.",
            search_aliases=["previs", "preview move", "playblast"],
            inputs=[
                shot_input(),
                whole_clip_input(),
                AVATAR.Input(
                    "avatar",
                    optional=True,
                    tooltip="From Fit Avatar. Fills in the sides of people that the clip lacks.",
                ),
            ],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt],
            outputs=[_video_output()],
        )

    @classmethod
    def execute(cls, shot: Shot, whole_clip: bool, avatar: Avatar | None = None) -> io.NodeOutput:
        view = warp(shot.scene, shot.camera, whole_clip, host.device(), hold=True)

        def render() -> Iterable[Tensor]:
            return draft_with(avatar, shot.scene, view) if avatar else map(filled, view.pictures())

        result = Result(render, len(shot.camera), shot.playback, shot, whole_clip, host.device())
        return io.NodeOutput(host.to_video(result, cls.hidden))


class Finish(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWFinish",
            display_name="Finish",
            category=CATEGORY,
            description="Deliver the Sampler's frames at the source's size, with its real detail, colours and sound.",
            search_aliases=["upscale", "conform", "deliver"],
            inputs=[
                shot_input(),
                io.Image.Input("frames", tooltip="From the Sampler."),
                _share("detail", "How much of the source's detail returns where the take agrees with it."),
                _share(
                    "colour", "How much of the take's colour drift is removed. Use 0 if the prompt changes the light."
                ),
            ],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt],
            outputs=[_video_output()],
        )

    @classmethod
    def execute(cls, shot: Shot, frames: Tensor, detail: float, colour: float) -> io.NodeOutput:
        render = functools.partial(finish, shot, frames, detail, colour, host.device())
        result = Result(render, len(shot.camera), shot.playback, shot, device=host.device())
        return io.NodeOutput(host.to_video(result, cls.hidden))
