"""Numbered frames in, and files for an editor or a compositor out."""

from typing import Any

from comfy_api.latest import io, ui

from ..wiw_core.media.footage import Footage
from ..wiw_core.media.frame_reader import read_sequence
from ..wiw_core.media.sequence import FRAME_SUFFIXES
from ..wiw_core.render.save import FORMATS, PASS_FORMS, save_result
from . import host
from .sockets import CATEGORY


class LoadFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWLoadFrames",
            display_name="Load Frames",
            category=CATEGORY,
            description="Load numbered PNG, JPEG, TIFF or EXR frames as the clip, with their precision and alpha.",
            search_aliases=["image sequence", "exr sequence", "plate"],
            inputs=[
                io.Combo.Input(
                    "name",
                    options=host.input_names(FRAME_SUFFIXES, FRAME_SUFFIXES),
                    tooltip="A folder of frames in ComfyUI's input folder.",
                ),
                io.Float.Input(
                    "frame_rate",
                    default=0,
                    min=0,
                    max=1000,
                    step=0.001,
                    tooltip="Frames a second. 0 takes the rate in the EXR files, or else 24.",
                ),
                io.Int.Input("first_frame", default=0, min=0, max=2**31, tooltip="Frames to skip."),
                io.Int.Input("frame_count", default=0, min=0, max=2**31, tooltip="Frames to load. 0 loads the rest."),
            ],
            outputs=[io.Video.Output(tooltip="In place of Load Video's.")],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str, **_: Any) -> Any:
        return host.fingerprint(host.input_path(name))

    @classmethod
    def execute(cls, name: str, frame_rate: float, first_frame: int, frame_count: int) -> io.NodeOutput:
        def read(first: int, count: int) -> Footage:
            return read_sequence(host.input_path(name), frame_rate or None, first, count, host.Progress())

        return io.NodeOutput(host.frames_video(read, first_frame, frame_count))


class SaveShot(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWSaveShot",
            display_name="Save Shot",
            category=CATEGORY,
            description="Save as ProRes, lossless video or numbered frames, with no H.264 in between. "
            "It keeps the source's colour space, timecode, frame numbers, sound and alpha.",
            search_aliases=["prores", "exr", "png sequence", "export", "st map", "passes", "nuke"],
            inputs=[
                io.Video.Input("video", tooltip="Straight from Finish or Draft, which then lose nothing."),
                io.String.Input(
                    "filename_prefix",
                    default="world_in_world/shot",
                    tooltip="Each run makes a numbered folder of this name in ComfyUI's output folder.",
                ),
                io.Combo.Input(
                    "format", options=list(FORMATS), tooltip="ProRes is 422 HQ, or 4444 if the source has alpha."
                ),
                io.Combo.Input(
                    "passes",
                    options=list(PASS_FORMS),
                    tooltip="Also save a matte of what was invented, depth, an ST map back to the source, and the "
                    "camera: as layers of one EXR sequence, or as a sequence each.",
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, video: Any, filename_prefix: str, format: str, passes: str) -> io.NodeOutput:
        folder = host.output_stem(filename_prefix)
        name = folder.name.rsplit("_", 2)[0]  # without the host's counter
        files = save_result(host.to_result(video), folder, name, format, passes, host.Progress())
        said = files[0].name if len(files) == 1 else f"{len(files)} files"
        return io.NodeOutput(ui=ui.PreviewText(f"Saved {said} in {folder.name}").as_dict() | host.saved_files(folder))
