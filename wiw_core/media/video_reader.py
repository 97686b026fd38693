"""Read a video as it is displayed, without ever holding it as floats."""

import contextlib
import io
import itertools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from torch import Tensor

from ..grid import Size
from ..images import size_of
from ..limits import MAX_FRAMES, require_within_limits
from ..progress import SILENT, Progress
from .boxes import Box
from .playback import Audio, ColourTags, Playback, exact_rate

Source = str | Path | io.BytesIO

HELD_BYTES = 2**30  # a clip that decodes to more than this stays in its file
MAX_FRAMES_SKIPPED = 30  # decoding up to this many frames is quicker than seeking back to a key frame
MAX_TIMING_ERROR = 0.25  # frames by which a rounded timestamp may miss a constant rate
# FFmpeg's codes, which older PyAV has no names for.
EXACT_CONVERSION = 0x4 | 0x40000 | 0x2000  # SWS_BICUBIC, SWS_ACCURATE_RND and SWS_FULL_CHR_H_INT
RGB_MATRIX, LIMITED_RANGE, FULL_RANGE = 0, 1, 2
# Older cameras write tags that are not UTF-8. PyAV 19 always accepts those, and has dropped the option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


def _name(source: Source) -> str:
    return "The video" if isinstance(source, io.BytesIO) else Path(source).name


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[av.container.InputContainer]:
    try:
        file = io.BytesIO(source.getvalue()) if isinstance(source, io.BytesIO) else str(source)
        with av.open(file, "r", **ANY_TAGS) as container:
            yield container
    except av.FFmpegError as error:
        raise ValueError(f"{_name(source)} cannot be read as a video: {error.strerror}.") from error


def decode(source: Source, seek: float = 0.0) -> Generator[tuple[float, av.VideoFrame, av.VideoStream], None, None]:
    """Frames with their times in seconds, from the key frame at or before `seek`."""
    with _opened(source) as container:
        if not container.streams.video:
            raise ValueError(f"{_name(source)} has no picture.")
        stream = container.streams.video[0]
        if (decoder := stream.codec_context) is None:
            raise ValueError(f"{_name(source)} has a codec that FFmpeg cannot decode. Export it as H.264 or ProRes.")
        require_within_limits(_name(source), 0, (decoder.width, decoder.height))
        decoder.thread_type = "AUTO"
        if seek and stream.time_base:
            container.seek(int(seek / stream.time_base), stream=stream)
        try:
            for number, frame in enumerate(container.decode(stream)):
                yield float(number / _rates(stream)[-1]) if frame.time is None else frame.time, frame, stream
        finally:
            # PyAV frees a decoder while it holds the GIL. If some library has turned PyAV's log on, a decoding thread
            # that reports damage then waits for the GIL for ever. Flushing lets the threads finish first.
            decoder.flush_buffers()


def count_frames(source: Source, limit: int) -> int:
    """Count the frames without decoding them, and stop at `limit`."""
    with _opened(source) as container:
        packets = container.demux(container.streams.video[0]) if container.streams.video else iter(())
        return sum(1 for _ in itertools.islice((each for each in packets if each.size and not each.is_discard), limit))


def _rates(stream: av.VideoStream) -> list[Fraction]:
    """The frame rates that the file states: the nominal one first, and the average last."""
    stated = [Fraction(rate.numerator, rate.denominator) for rate in (stream.guessed_rate, stream.average_rate) if rate]
    return stated or [Playback.frame_rate]


def is_deep(frame: av.VideoFrame) -> bool:
    return max(component.bits for component in frame.format.components) > 8


def _stored_size(frame: av.VideoFrame, stream: av.VideoStream) -> Size:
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
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def _colours(frame: av.VideoFrame, size: Size) -> Tensor:
    """[H, W, 3]: bytes, or half floats in 0..1 for deeper footage."""
    if is_deep(frame):
        return torch.from_numpy(displayed(frame, size, "rgb48le") / np.float32(65535)).half()
    return torch.from_numpy(displayed(frame, size, "rgb24"))


class FileFrames:
    """Frames [T, H, W, 3] that stay in their file, and index like a tensor. Reading in order decodes each once."""

    def __init__(self, source: Source, times: Sequence[float], stored_size: Size, box: Box, dtype: torch.dtype) -> None:
        self.shape, self.dtype, self._box = torch.Size((len(times), *box.size[::-1], 3)), dtype, box
        self._source, self._times, self._stored_size = source, times, stored_size
        self._cursor: Iterator[tuple[float, av.VideoFrame, av.VideoStream]] = iter(())
        self._at = len(times)
        self._last = torch.empty(0)

    def __len__(self) -> int:
        return len(self._times)

    def __getitem__(self, index: Any) -> Tensor:
        frames, *rest = index if isinstance(index, tuple) else (index,)
        wanted, order = torch.arange(len(self))[frames].unique(return_inverse=True)
        stack = torch.empty(len(wanted), *self.shape[1:], dtype=self.dtype)
        for number, frame in enumerate(wanted.tolist()):
            stack[number] = self._read(frame)[self._box.rows, self._box.columns]
        return stack[order][(*[slice(None)] * order.ndim, *rest)]

    def cropped(self, box: Box) -> "FileFrames":
        return FileFrames(self._source, self._times, self._stored_size, self._box.part(box), self.dtype)

    def _read(self, frame: int) -> Tensor:
        if frame == self._at:
            return self._last
        nearby = 0 < frame - self._at <= MAX_FRAMES_SKIPPED
        # Seeking is not exact in every container, so the last resort is to decode from the start.
        for seek in (None, self._times[frame], 0.0)[0 if nearby else 1 :]:
            if seek is not None:
                self._cursor = decode(self._source, seek)
            found = next((item for item in self._cursor if item[0] >= self._times[frame]), None)
            if found and found[0] == self._times[frame]:
                self._at, self._last = frame, _colours(found[1], self._stored_size)
                if frame == len(self) - 1:
                    self._cursor = iter(())  # closes the file
                return self._last
        raise ValueError(f"{_name(self._source)} has changed since it was loaded: frame {frame} is gone.")


@dataclass(frozen=True, eq=False)
class Footage:
    frames: Tensor | FileFrames  # [T, H, W, 3]: bytes, or floats in 0..1
    playback: Playback

    @property
    def size(self) -> Size:
        return self.frames.shape[2], self.frames.shape[1]

    def cropped(self, box: Box) -> "Footage":
        """That part of each frame, without a copy."""
        if isinstance(self.frames, FileFrames):
            return Footage(self.frames.cropped(box), self.playback)
        return Footage(self.frames[:, box.rows, box.columns], self.playback)


def _read_audio(source: Source, start: float, seconds: float) -> Audio | None:
    """The sound during `seconds` from `start`, each piece placed by its own timestamp."""
    with _opened(source) as container:
        stream = next((each for each in container.streams.audio if each.codec_context is not None), None)
        if stream is None:
            return None
        waveform, resampler, at, rate = None, av.AudioResampler("fltp"), None, 0
        for frame in (piece for decoded in container.decode(stream) for piece in resampler.resample(decoded)):
            rate, samples = frame.sample_rate, torch.from_numpy(frame.to_ndarray())
            if waveform is None:
                waveform = torch.zeros(len(samples), max(1, round(seconds * rate)))
            stamped = round((frame.time - start) * rate) if frame.time is not None else at or 0
            # Some containers round timestamps to milliseconds, so only a gap of over 10 ms breaks the run of samples.
            at = stamped if at is None or abs(stamped - at) > rate // 100 else at
            if at >= waveform.shape[1]:
                break
            piece = samples[:, max(0, -at) : waveform.shape[1] - at]
            waveform[:, max(0, at) : max(0, at) + piece.shape[1]] = piece
            at += frame.samples
    return None if waveform is None else Audio(waveform, rate)


def _pace(times: Sequence[float], rates: Sequence[Fraction]) -> tuple[Fraction, tuple[float, ...] | None]:
    """The first of `rates` that fits the frames' times. If none fits, the last rate and each frame's start."""
    starts = np.array(times) - times[0]
    for rate in map(exact_rate, rates):
        if np.abs(starts * float(rate) - np.arange(len(starts))).max() < MAX_TIMING_ERROR:
            return rate, None
    return rates[-1], tuple(starts.tolist()) if (np.diff(starts) > 0).all() else None


def read_video(
    source: Source,
    start: float = 0.0,
    duration: float = 0.0,
    progress: Progress = SILENT,
    max_frames: int = 0,
) -> Footage:
    """The clip from `start` seconds on, for `duration` (0 is to its end).

    With `max_frames`, reading stops after that many.
    """
    times: list[float] = []
    held: list[Tensor] = []
    keeping = True
    begin, end = start - 1e-6 if start else -np.inf, start + duration - 1e-6 if duration else np.inf
    for time, frame, stream in decode(source, start):
        progress.check()
        if time >= end or 0 < max_frames <= len(times):
            break
        if time < begin:
            continue
        if not times:
            size, rates = _stored_size(frame, stream), _rates(stream)
            first = _colours(frame, size)
            decoder = stream.codec_context  # PyAV 16's frames do not have these two tags
            colour = ColourTags(frame.colorspace, decoder.color_primaries, decoder.color_trc, is_deep(frame))
            if frame.format.is_rgb:
                colour = ColourTags(deep=colour.deep)
            expected = 0 if start or duration or max_frames else count_frames(source, MAX_FRAMES + 1)
        times.append(time)
        require_within_limits(_name(source), max(len(times), expected), size)
        keeping = keeping and max(len(times), expected) * first.nbytes <= HELD_BYTES
        if keeping:
            held.append(_colours(frame, size))
        else:
            held.clear()
    if not times:
        raise ValueError(f"{_name(source)} has no frames" + (" in the trimmed range." if start or duration else "."))
    rate, starts = _pace(times, rates)
    audio = _read_audio(source, times[0], Playback(rate, starts=starts).start(len(times)))
    whole = Box.all_of(size_of(first[None]))
    frames = torch.stack(held) if keeping else FileFrames(source, times, size, whole, first.dtype)
    return Footage(frames, Playback(rate, audio, starts, colour))
