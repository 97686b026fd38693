"""Decode a video's frames in order, deinterlaced and each with its time, and turn one into the displayed picture."""

import contextlib
import io
import itertools
import struct
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.filter
import numpy as np
from av.sidedata.sidedata import SideDataContainer

from ..grid import Size
from ..limits import require_within_limits
from .playback import Playback

Source = str | Path | io.BytesIO
Decoded = tuple[float, av.VideoFrame, av.VideoStream]  # the time is in seconds, on the file's own clock

# FFmpeg's codes, which older PyAV has no names for.
EXACT_CONVERSION = 0x4 | 0x40000 | 0x2000  # SWS_BICUBIC, SWS_ACCURATE_RND and SWS_FULL_CHR_H_INT
RGB_MATRIX, LIMITED_RANGE, FULL_RANGE = 0, 1, 2
UNCONVERTIBLE_MATRICES = {8: "YCgCo", 10: "BT.2020 constant luminance", 11: "SMPTE 2085", 14: "ICtCp", 15: "IPT-C2"}
# Older cameras write tags that are not UTF-8. PyAV 19 always accepts those, and has dropped the option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
SEEK_MARGINS = (0, 2, 16)  # seconds: some containers seek to just after the key frame that is wanted


def name_of(source: Source) -> str:
    return getattr(source, "name", "The video") if isinstance(source, io.BytesIO) else Path(source).name


@contextlib.contextmanager
def opened(source: Source) -> Iterator[av.container.InputContainer]:
    try:
        file = io.BytesIO(source.getvalue()) if isinstance(source, io.BytesIO) else str(source)
        with av.open(file, "r", **ANY_TAGS) as container:
            yield container
    except av.FFmpegError as error:
        raise ValueError(f"{name_of(source)} cannot be read as a video: {error.strerror}.") from error


def picture_stream(container: av.container.InputContainer, source: Source) -> av.VideoStream:
    """The first that is no cover picture."""
    streams = sorted(container.streams.video, key=lambda each: bool(each.disposition & each.disposition.attached_pic))
    if not streams:
        raise ValueError(f"{name_of(source)} has no picture.")
    if streams[0].codec_context is None:
        raise ValueError(f"{name_of(source)} has a codec that FFmpeg cannot decode. Export it as H.264 or ProRes.")
    return streams[0]


def stated_rates(stream: av.VideoStream) -> list[Fraction]:
    """The frame rates that the file states: the nominal one first, and the average last."""
    stated = [Fraction(rate.numerator, rate.denominator) for rate in (stream.guessed_rate, stream.average_rate) if rate]
    return stated or [Playback.frame_rate]


def _decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    """WebM keeps alpha beside the picture, where only libvpx's decoders look."""
    if stream.codec_context.name in ALPHA_DECODERS and "1" in map(stream.metadata.get, ("alpha_mode", "ALPHA_MODE")):
        decoder = av.VideoCodecContext.create(ALPHA_DECODERS[stream.codec_context.name], "r")
        assert isinstance(decoder, av.VideoCodecContext)
        return decoder
    return stream.codec_context


def _stamped(
    container: av.container.InputContainer, stream: av.VideoStream, decoder: av.VideoCodecContext, has_sought: bool
) -> Iterator[av.VideoFrame]:
    """Frames that each have a `pts`. After a seek they start at a key frame whose time is known."""
    step = max(1, round(1 / float(stated_rates(stream)[-1]) / float(stream.time_base or 1)))
    last = None if has_sought else -step
    for frame in itertools.chain.from_iterable(map(decoder.decode, container.demux(stream))):
        # AVI stores no presentation times, and FFmpeg's guesses are out of order if there are B-frames.
        stamp = frame.dts if container.format.name == "avi" else frame.pts
        if last is None and (stamp is None or not frame.key_frame):
            continue
        frame.pts = last = (last or 0) + step if stamp is None else stamp
        yield frame


def _deinterlaced(frames: Iterator[av.VideoFrame], time_base: Any) -> Iterator[tuple[float, av.VideoFrame]]:
    """Each frame with its time. An interlaced one becomes the moment of its first field."""
    for first in frames:
        if first.interlaced_frame:
            break
        yield float(first.pts * time_base), first
    else:
        return
    graph = av.filter.Graph()
    form = f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base=1/1"
    source = graph.add("buffer", f"{form}:colorspace={int(first.colorspace)}:range={int(first.color_range)}")
    graph.link_nodes(
        source, graph.add("bwdif", "mode=send_frame:deint=interlaced"), graph.add("buffersink")
    ).configure()
    times = []
    for frame in itertools.chain([first], frames, [None]):
        times += [float(frame.pts * time_base)] if frame else []
        graph.vpush(frame)
        with contextlib.suppress(BlockingIOError, EOFError):
            while whole := graph.vpull():
                yield times.pop(0), whole


def decode(source: Source, seek: float = 0.0) -> Generator[Decoded, None, None]:
    """Frames from the start, or from a key frame near `seek`."""
    with opened(source) as container:
        stream = picture_stream(container, source)
        decoder, time_base = _decoder(stream), stream.time_base or Fraction(1)
        require_within_limits(name_of(source), 0, (stream.codec_context.width, stream.codec_context.height))
        decoder.thread_type = "AUTO"
        if seek:
            try:
                container.seek(int(seek / float(time_base)), stream=stream)
            except av.FFmpegError:  # a bare stream has no index
                return
        try:
            for time, frame in _deinterlaced(_stamped(container, stream, decoder, bool(seek)), time_base):
                if matrix := UNCONVERTIBLE_MATRICES.get(frame.colorspace):
                    raise ValueError(
                        f"{name_of(source)} is in the colour space {matrix}, which cannot be converted here. "
                        "Export it as BT.709 or BT.2020."
                    )
                yield time, frame, stream
        finally:
            # PyAV frees a decoder while it holds the GIL. If some library has turned PyAV's log on, a decoding thread
            # that reports damage then waits for the GIL for ever. Flushing lets the threads finish first.
            decoder.flush_buffers()


def decode_from(source: Source, time: float) -> Iterator[Decoded]:
    """Frames from one that is no later than `time`, or else from the start."""
    for seek in (time - margin for margin in SEEK_MARGINS if time > margin):
        frames = decode(source, seek)
        if (first := next(frames, None)) and first[0] <= time:
            return itertools.chain([first], frames)
    return decode(source)


def count_frames(source: Source, limit: int) -> int:
    """Count the frames without decoding them, and stop at `limit`."""
    with opened(source) as container:
        packets = container.demux(picture_stream(container, source))
        return sum(1 for _ in itertools.islice((each for each in packets if each.size and not each.is_discard), limit))


def side_data(frame: av.VideoFrame, name: str, layout: str) -> tuple[int, ...] | None:
    """One of FFmpeg's structures, unpacked. `frame.side_data` would keep the frame until garbage is collected."""
    container: Any = SideDataContainer
    entries = container.__new__(container, frame)
    # Older PyAV raises at a kind that it does not know, such as EXIF. Made in two steps, it keeps those before that.
    with contextlib.suppress(ValueError):
        entries.__init__(frame)
    return None if (found := entries.get(name)) is None else struct.unpack_from(layout, bytes(found))


def is_deep(frame: av.VideoFrame) -> bool:
    return max(component.bits for component in frame.format.components) > 8


def has_alpha(frame: av.VideoFrame) -> bool:
    return any(component.is_alpha for component in frame.format.components) and not frame.format.has_palette


def _upright(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """The display matrix takes a stored x, y to a x + c y, b x + d y: any of four turns, each perhaps mirrored."""
    if not (matrix := side_data(frame, "DISPLAYMATRIX", "=5i")):
        return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
    a, b, _, c, d = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def square_pixel_size(frame: av.VideoFrame, stream: av.VideoStream) -> Size:
    return round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height


def displayed(frame: av.VideoFrame, size: Size, pixel_format: str) -> np.ndarray:
    """The frame with square pixels at `size`, then turned upright."""
    # PyAV 16 ignores the frame's own matrix and range unless the conversion names them.
    pixels = frame.reformat(
        *size,
        format=pixel_format,
        src_color_range=frame.color_range,
        dst_color_range=FULL_RANGE,
        dst_colorspace=RGB_MATRIX,
        interpolation=EXACT_CONVERSION,
    ).to_ndarray()
    return _upright(pixels, frame)
