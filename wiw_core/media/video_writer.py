"""Write frames to a video file as they are made."""

import io
import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import torch
from torch import Tensor

from ..images import as_bytes, as_float
from .colour import ColourTags
from .decoder import EXACT_CONVERSION, FULL_RANGE, LIMITED_RANGE, RGB_MATRIX
from .delivery import Carried, delivered, video_tags
from .playback import Playback
from .sound import SoundWriter

UNEVEN_TIME_BASE = Fraction(1, 90000)  # MPEG's clock, for frames that keep to no constant rate


class VideoFormat(NamedTuple):
    suffix: str
    container: str
    codec: str
    options: dict[str, str]
    sound_codec: str = "pcm_s24le"
    keeps_alpha: bool = False


H264 = VideoFormat(".mp4", "mp4", "libx264", {"preset": "veryfast"}, "aac")
PRORES_422 = VideoFormat(".mov", "mov", "prores_ks", {"profile": "hq", "vendor": "apl0"})
PRORES_4444 = VideoFormat(".mov", "mov", "prores_ks", {"profile": "4444", "vendor": "apl0"}, keeps_alpha=True)
LOSSLESS = VideoFormat(".mkv", "matroska", "ffv1", {"level": "3"}, keeps_alpha=True)


def _pixel_format(kind: VideoFormat, tags: ColourTags, has_alpha: bool) -> str:
    if kind == H264:  # many players take only 8 bits, which are too few for HDR
        return "yuv420p10le" if tags.is_hdr else "yuv420p"
    if kind == LOSSLESS:
        return ("gbrap16le" if has_alpha else "gbrp16le") if tags.deep else ("bgra" if has_alpha else "bgr0")
    return "yuv422p10le" if kind == PRORES_422 else "yuva444p10le" if has_alpha else "yuv444p10le"


def rgb_frame(image: Tensor, deep: bool) -> av.VideoFrame:
    """From [H, W, 3], or 4 with alpha."""
    has_alpha = image.shape[2] == 4
    if deep:
        levels = as_float(image).clamp(0, 1).mul(65535).round().contiguous().numpy().astype(np.uint16)
        return av.VideoFrame.from_ndarray(levels, "rgba64le" if has_alpha else "rgb48le")
    return av.VideoFrame.from_ndarray(as_bytes(image).contiguous().numpy(), "rgba" if has_alpha else "rgb24")


def _even(image: Tensor) -> Tensor:
    """4:2:0 has no odd sizes, so an odd side gets its last row or column twice."""
    for axis in (0, 1):
        if image.shape[axis] % 2:
            image = torch.cat((image, image.narrow(axis, -1, 1)), axis)
    return image


@torch.inference_mode()
def write_video(
    target: Path | io.BytesIO,
    batches: Iterable[Tensor],
    playback: Playback,
    crf: int = 14,
    kind: VideoFormat = H264,
    carried: Iterable[Carried] | None = None,
) -> None:
    """Encode sRGB batches [n, H, W, 3] at their exact rate, in the source's own colours. `crf` is for H.264."""
    tags, rate = video_tags(playback.colour), playback.frame_rate
    images = delivered(batches, playback, tags, carried, kind.keeps_alpha)
    images = map(_even, images) if kind == H264 else images
    first = next(images)
    time_base = 1 / rate if playback.starts is None else UNEVEN_TIME_BASE
    options = kind.options | ({"crf": str(crf), "x264-params": tags.mastering} if kind == H264 else {})
    # With its tags kept in the container, an MP4's timecode survives being copied by ComfyUI's Save Video.
    flags = {"movflags": "use_metadata_tags"} if kind == H264 and playback.timecode else {}
    with av.open(target if isinstance(target, io.BytesIO) else str(target), "w", kind.container, flags) as container:
        stream = container.add_stream(kind.codec, rate, options=options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width = first.shape[:2]
        codec.pix_fmt = pixel_format = _pixel_format(kind, tags, first.shape[2] == 4)
        matrix, levels = (RGB_MATRIX, FULL_RANGE) if kind == LOSSLESS else (tags.matrix, LIMITED_RANGE)
        codec.time_base, codec.color_range, codec.thread_type = time_base, levels, "AUTO"
        codec.colorspace, codec.color_primaries, codec.color_trc = matrix, tags.primaries, tags.transfer
        if playback.timecode:
            container.metadata["timecode"] = str(playback.timecode)
        sound = SoundWriter(container, playback.tracks, kind.sound_codec)
        for number, image in enumerate(itertools.chain([first], images)):
            frame = rgb_frame(image, deep=pixel_format.endswith("le"))
            frame.colorspace = matrix
            frame = frame.reformat(
                format=pixel_format, src_color_range=FULL_RANGE, dst_color_range=levels, interpolation=EXACT_CONVERSION
            )
            frame.pts, frame.time_base = round(playback.start(number) / time_base), time_base
            container.mux(stream.encode(frame))
            sound.write_until(playback.start(number + 1))
        container.mux(stream.encode(None))
        sound.finish()
