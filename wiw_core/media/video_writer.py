"""Write frames to an MP4 as they are made."""

import io
import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor

from ..images import as_bytes, as_float, size_of
from .playback import Audio, Playback
from .video_reader import EXACT_CONVERSION, FULL_RANGE, LIMITED_RANGE

UNEVEN_TIME_BASE = Fraction(1, 90000)  # MPEG's clock, for frames that keep to no constant rate
AUDIO_BITS_PER_CHANNEL = 96000  # a second, at which AAC is hard to tell from its source


def _add_audio(container: av.container.OutputContainer, audio: Audio) -> av.AudioStream:
    rates = av.Codec("aac", "w").audio_rates or ()
    layout = {1: "mono", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 8: "7.1"}.get(len(audio.waveform), "stereo")
    stream = container.add_stream("aac", audio.sample_rate if audio.sample_rate in rates else 48000, layout=layout)
    stream.codec_context.bit_rate = AUDIO_BITS_PER_CHANNEL * stream.codec_context.layout.nb_channels
    return stream


def _write_audio(container: av.container.OutputContainer, stream: av.AudioStream, audio: Audio, seconds: float) -> None:
    layout = stream.codec_context.layout
    samples = audio.waveform[: layout.nb_channels, : max(1, round(seconds * audio.sample_rate))]
    frame = av.AudioFrame.from_ndarray(samples.float().contiguous().numpy(), "fltp", layout.name)
    frame.sample_rate, frame.pts, frame.time_base = audio.sample_rate, 0, Fraction(1, audio.sample_rate)
    container.mux([*stream.encode(frame), *stream.encode(None)])


def _video_frame(image: Tensor, deep: bool) -> av.VideoFrame:
    if deep:
        levels = as_float(image).clamp(0, 1).mul(65535).round().contiguous().numpy().astype(np.uint16)
        return av.VideoFrame.from_ndarray(levels, "rgb48le")
    return av.VideoFrame.from_ndarray(as_bytes(image).contiguous().numpy(), "rgb24")


def _with_bars(image: Tensor, number: int, playback: Playback) -> Tensor:
    letterbox = playback.letterbox
    return letterbox.put_back(image, number) if letterbox and size_of(image[None]) == letterbox.picture.size else image


@torch.inference_mode()
def write_video(target: Path | io.BytesIO, batches: Iterable[Tensor], playback: Playback, crf: int = 14) -> None:
    """Encode batches [n, H, W, 3] as H.264 at their exact size and rate. An odd side needs full chroma (4:4:4).

    Frames that have the size of a picture that was cut out of black bars get those bars back.
    """
    images = (_with_bars(image.cpu(), n, playback) for n, image in enumerate(itertools.chain.from_iterable(batches)))
    first = next(images)
    height, width = first.shape[:2]
    colour, rate = playback.colour, playback.frame_rate
    time_base = 1 / rate if playback.starts is None else UNEVEN_TIME_BASE
    with av.open(target if isinstance(target, io.BytesIO) else str(target), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, options={"crf": str(crf), "preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height = width, height
        codec.pix_fmt = ("yuv444p" if width % 2 or height % 2 else "yuv420p") + "10le" * colour.deep
        codec.time_base, codec.color_range, codec.thread_type = time_base, LIMITED_RANGE, "AUTO"
        codec.colorspace, codec.color_primaries, codec.color_trc = colour.matrix, colour.primaries, colour.transfer
        sound = playback.audio and _add_audio(container, playback.audio)
        count = 0
        for image in itertools.chain([first], images):
            frame = _video_frame(image, colour.deep)
            frame.colorspace = colour.matrix
            frame = frame.reformat(
                format=codec.pix_fmt,
                src_color_range=FULL_RANGE,
                dst_color_range=LIMITED_RANGE,
                interpolation=EXACT_CONVERSION,
            )
            frame.pts, frame.time_base = round(playback.start(count) / time_base), time_base
            container.mux(stream.encode(frame))
            count += 1
        container.mux(stream.encode(None))
        if sound and playback.audio:
            _write_audio(container, sound, playback.audio, playback.start(count))
