"""Nodes that load depth and masks from files."""

from typing import Any

import torch
from comfy_api.latest import io

from ..wiw_core.depth.archives import files_behind, solver_folders
from ..wiw_core.depth.files import read_depth
from ..wiw_core.depth.mask_files import MASK_CHANNELS, MaskChannel, open_masks
from ..wiw_core.depth.pictures import ALL_SUFFIXES, IMAGE_SUFFIXES
from ..wiw_core.media.spool import Spool
from . import host
from .sockets import CATEGORY, DEPTH


def _file_inputs(names: list[str]) -> list[io.Input]:
    return [
        io.Combo.Input(
            "name",
            options=names,
            tooltip="A file or a folder of frames in ComfyUI's input folder.",
        ),
        io.Int.Input("first_frame", default=0, min=0, max=2**31, tooltip="Frames to skip, to match a trimmed video."),
        io.Int.Input("frame_count", default=0, min=0, max=2**31, tooltip="Frames to load. 0 loads the rest."),
    ]


class LoadDepth(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        names = host.input_names(ALL_SUFFIXES, IMAGE_SUFFIXES)
        return io.Schema(
            node_id="WiWLoadDepth",
            display_name="Load Depth",
            category=CATEGORY,
            description="Load depth at full precision: a folder of EXR, PNG or TIFF frames, .npz, .npy or a video. "
            "Pictures may be grey or in a colour map, and may show the clip beside its depth. "
            "An archive from Depth Anything 3, MegaSaM, VGGT or ViPE brings its lens and camera path too.",
            search_aliases=["exr sequence", "16-bit png", "z pass", "depth video", "megasam", "vggt", "vipe"],
            inputs=_file_inputs(sorted({*names, *solver_folders(names)})),
            outputs=[
                DEPTH.Output(display_name="depth", tooltip="For Scene From Depth."),
                io.Mask.Output(
                    display_name="values", tooltip="The same maps as plain numbers. For a mask, use Load Mask."
                ),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str, **_: Any) -> Any:
        return [host.fingerprint(each) for each in files_behind(host.input_path(name))]

    @classmethod
    def execute(cls, name: str, first_frame: int, frame_count: int) -> io.NodeOutput:
        maps = read_depth(host.input_path(name), first_frame, frame_count, host.Progress())
        # One NaN would make other nodes take a whole mask for empty.
        return io.NodeOutput(maps, maps.values.nan_to_num(0, torch.inf) if maps.values.max().isnan() else maps.values)


class LoadMask(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWLoadMask",
            display_name="Load Mask",
            category=CATEGORY,
            description="Load a subject's mask from a folder of frames, a video or one image. "
            "It may be white on black, in the alpha, or labels in any colour on black.",
            search_aliases=["matte", "roto", "alpha", "segmentation", "mask video"],
            inputs=[
                *_file_inputs(host.input_names(ALL_SUFFIXES, IMAGE_SUFFIXES)),
                io.Combo.Input(
                    "channel",
                    options=list(MASK_CHANNELS),
                    default="auto",
                    optional=True,
                    tooltip="Where the mask is. Auto takes the alpha if part of the picture is transparent, "
                    "and otherwise all that is not black. Red, green or blue picks one matte from an RGB pass.",
                ),
                io.Boolean.Input(
                    "invert", default=False, optional=True, tooltip="On if the subject is black or transparent."
                ),
            ],
            outputs=[io.Mask.Output(display_name="mask", tooltip="White on the subject, one mask for each frame.")],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str, **_: Any) -> Any:
        return host.fingerprint(host.input_path(name))

    @classmethod
    def execute(
        cls, name: str, first_frame: int, frame_count: int, channel: MaskChannel = "auto", invert: bool = False
    ) -> io.NodeOutput:
        with open_masks(host.input_path(name), first_frame, frame_count, channel, invert, host.Progress()) as masks:
            return io.NodeOutput(Spool(masks.shape, host.cache_folder()).fill(masks.frames))
