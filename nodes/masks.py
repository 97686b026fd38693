"""The node that loads masks."""

from typing import Any

from comfy_api.latest import io

from ..wiw_core.depth.mask_files import MASK_CHANNELS, MaskChannel, open_masks
from ..wiw_core.media.spool import Spool
from . import host
from .depth import map_file_inputs
from .sockets import CATEGORY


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
                *map_file_inputs(),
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
