"""Write one PNG or EXR frame, and the sound that goes with such frames."""

from pathlib import Path
from typing import Any

import av
import numpy as np
from torch import Tensor

from ..libraries import format_library
from .colour import ColourTags
from .playback import Playback
from .sound import SoundWriter
from .video_writer import rgb_frame


def write_png(file: Path, image: Tensor, tags: ColourTags) -> None:
    frame = rgb_frame(image, tags.deep)
    codec = av.VideoCodecContext.create("png", "w")
    codec.options = {"compression_level": "1", "pred": "sub"}  # several times as fast as the default
    codec.width, codec.height = frame.width, frame.height
    codec.pix_fmt = frame.format.name.replace("le", "be")
    if tags.is_mapped:  # other pictures go untagged, since viewers take those for sRGB
        codec.color_primaries, codec.color_trc, codec.colorspace = tags.primaries, tags.transfer, 0
    file.write_bytes(b"".join(map(bytes, (*codec.encode(frame), *codec.encode(None)))))


def write_exr(file: Path, channels: dict[str, Tensor], playback: Playback, number: int, **attributes: Any) -> None:
    """`channels` are [H, W], in half or single precision. `number` counts from the shot's first frame."""
    exr = format_library("OpenEXR")
    header = {"compression": exr.ZIP_COMPRESSION, "framesPerSecond": playback.frame_rate, **attributes}
    if playback.colour.chromaticities:
        header["chromaticities"] = playback.colour.chromaticities
    if playback.timecode and playback.timecode.rate <= 30:  # the format has no room for more
        header["timeCode"] = code = exr.TimeCode()
        code.hours, code.minutes, code.seconds, code.frame = playback.timecode.later(number).fields
        code.dropFrame = playback.timecode.drops
    planes = {name: np.ascontiguousarray(plane.numpy()) for name, plane in channels.items()}
    exr.File(header, planes).write(str(file))


def write_wavs(stem: Path, playback: Playback, frames: int) -> None:
    """A file for each track."""
    for number, audio in enumerate(playback.tracks, start=1):
        with av.open(f"{stem}{f'_track{number}' * (number > 1)}.wav", "w", "wav") as container:
            sound = SoundWriter(container, [audio], "pcm_s24le")
            sound.write_until(playback.start(frames))
            sound.finish()
