"""One decoded frame as a tensor, and what it says of its colours."""

import av
import numpy as np
import torch
from torch import Tensor

from ..grid import Size
from .colour import BT709, ColourTags
from .decoder import displayed, has_alpha, is_deep, side_data

CHROMATICITY_UNITS, LUMINANCE_UNITS = 50000, 10000  # in which H.264 stores a mastering display


def stored(frame: av.VideoFrame, size: Size) -> Tensor:
    """[H, W, 3], or 4 with alpha, in the clip's own colours: bytes, or floats in 0..1 for deeper footage."""
    if is_deep(frame):
        levels = displayed(frame, size, "rgba64le" if has_alpha(frame) else "rgb48le")
        return torch.from_numpy(levels / np.float32(65535))
    return torch.from_numpy(displayed(frame, size, "rgba" if has_alpha(frame) else "rgb24"))


def _mastering(frame: av.VideoFrame) -> str:
    options = []
    display = side_data(frame, "MASTERING_DISPLAY_METADATA", "=22i")
    if display and all(display[1::2]) and display[-2]:  # ten fractions, and two flags that say they are filled in
        values = np.divide(display[:20:2], display[1:20:2]) * ([CHROMATICITY_UNITS] * 8 + [LUMINANCE_UNITS] * 2)
        layout = "mastering-display=G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})"
        options.append(layout.format(*values.round().astype(int)))
    if levels := side_data(frame, "CONTENT_LIGHT_LEVEL", "=2I"):
        options.append("cll={},{}".format(*levels))
    return ":".join(options)


def colour_tags(frame: av.VideoFrame, stream: av.VideoStream) -> ColourTags:
    decoder = stream.codec_context  # PyAV 16's frames do not have the primaries or the transfer
    tags = ColourTags(frame.colorspace, decoder.color_primaries, decoder.color_trc, is_deep(frame), _mastering(frame))
    if not (frame.format.is_rgb or frame.format.has_palette):
        return tags
    return tags._replace(matrix=BT709) if tags.is_mapped or tags.is_linear else ColourTags(deep=tags.deep)
