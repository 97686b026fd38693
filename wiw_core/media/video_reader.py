"""Read a video as it is displayed, without ever holding it as floats."""

import bisect
import collections
import io
import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor

from ..grid import Size
from ..limits import MAX_FRAMES, require_within_limits
from ..progress import SILENT, Progress
from .decoder import (
    Decoded,
    Source,
    count_frames,
    decode,
    decode_from,
    name_of,
    opened,
    picture_stream,
    square_pixel_size,
    stated_rates,
)
from .footage import HELD_BYTES, Footage, footage_of, for_scene
from .frame_reader import is_sequence, read_sequence
from .pictures import colour_tags, stored
from .playback import Playback, exact_rate
from .sound import read_sound
from .timecode import Timecode

RECENT_BYTES = 2**28  # of frames that are kept when a clip is read backwards, so that each seek serves many
MAX_FRAMES_SKIPPED = 30  # decoding up to this many frames is quicker than seeking back to a key frame
MAX_TIMING_ERROR = 0.25  # frames by which a rounded timestamp may miss a constant rate
SAME_TIME = 1e-6  # seconds
MAX_MISSING_SECONDS = 0.25  # a container's stated length may exceed its packets' by this much


class _Reader:
    """Any frame of a video, by its number. Reading in order decodes each once."""

    def __init__(self, source: Source, times: Sequence[float], size: Size) -> None:
        self._source, self._times, self._size = source, times, size
        self._can_seek = all(earlier < later for earlier, later in itertools.pairwise(times))
        self._cursor: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._at = len(times)
        self._recent: dict[int, av.VideoFrame] = {}

    def _numbered(self, number: int) -> Iterator[tuple[int, av.VideoFrame]]:
        if not self._can_seek:
            wanted = itertools.dropwhile(lambda each: each[0] != self._times[0], decode(self._source))
            return enumerate(frame for _, frame, _ in wanted)
        # The frame before is decoded too, because deinterlacing reads it.
        frames = decode_from(self._source, self._times[number - 1] if number else self._times[0] - SAME_TIME)
        return ((bisect.bisect_right(self._times, time) - 1, frame) for time, frame, _ in frames)

    def __call__(self, number: int) -> Tensor:
        if number not in self._recent:
            goes_back = self._at - MAX_FRAMES_SKIPPED - len(self._recent) <= number < self._at < len(self._times)
            if not 0 < number - self._at <= (MAX_FRAMES_SKIPPED if self._can_seek else MAX_FRAMES):
                self._cursor = self._numbered(number)
            kept = max(1, RECENT_BYTES // (4 * self._size[0] * self._size[1])) if goes_back else 1
            passed = collections.deque[tuple[int, av.VideoFrame]](maxlen=kept)
            for self._at, frame in self._cursor:  # noqa: B020
                passed.append((self._at, frame))
                if self._at >= number:
                    break
            self._recent = dict(passed)
            if self._at == len(self._times) - 1:
                self._cursor = iter(())  # closes the file
        if number not in self._recent:
            raise ValueError(f"{name_of(self._source)} has changed since it was loaded: frame {number} is gone.")
        return stored(self._recent[number], self._size)


def _pace(times: Sequence[float], rates: Sequence[Fraction]) -> tuple[Fraction, tuple[float, ...] | None]:
    """The first of `rates` that fits the frames' times. If none fits, the last rate and each frame's start."""
    starts = np.array(times) - times[0]
    for rate in map(exact_rate, rates):
        if np.abs(starts * float(rate) - np.arange(len(starts))).max() < MAX_TIMING_ERROR:
            return rate, None
    return rates[-1], tuple(starts.tolist()) if (np.diff(starts) > 0).all() else None


def _require_whole(source: Source, good_seconds: float) -> None:
    """Raise if the file holds less than its header says, as after an interrupted copy.

    `good_seconds` is the time from its first frame to the last that could be decoded.
    """
    with opened(source) as container:
        stream, kinds = picture_stream(container, source), set(container.format.name.split(","))
        rate, tick, count, end = float(stated_rates(stream)[-1]), float(stream.time_base or 0), 0, 0.0
        for packet in (each for each in container.demux() if each.size and not each.is_corrupt):
            count += packet.stream is stream
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if "mov" in kinds:  # it lists its frames, but an edit list may leave some out
            stated = min(stream.frames, round((stream.duration or 0) * tick * rate))
            is_short = count < stated
        else:
            seconds = stream.frames * tick if "avi" in kinds else (container.duration or 0) / av.time_base
            is_short = bool(kinds & {"avi", "matroska", "mxf"}) and end < seconds - MAX_MISSING_SECONDS - 1 / rate
            stated = round((seconds - (stream.start_time or 0) * tick) * rate)
    if is_short:
        raise ValueError(
            f"{name_of(source)} is cut short: it ends after {1 + round(good_seconds * rate)} of its {stated} frames. "
            f"Copy it again, or trim it to its first {int(10 * good_seconds) / 10} s."
        )


def _timecode(source: Source, rate: Fraction) -> Timecode | None:
    with opened(source) as container:
        places = [picture_stream(container, source).metadata, container.metadata]
        places += [each.metadata for each in container.streams]
        tags = (text for each in places for name, text in each.items() if name.lower() == "timecode")
        return Timecode.parse(next(tags, ""), rate)


def _trimmed(source: Source, origin: float, start: float, duration: float) -> Iterator[Decoded]:
    """The frames of that range. `origin` is the time of the clip's first."""
    begin = origin + start - SAME_TIME
    frames, decoded = decode_from(source, begin) if start else decode(source), None
    try:
        for decoded in frames:
            if duration and decoded[0] >= begin + duration:
                return
            if not start or decoded[0] >= begin:
                yield decoded
    except ValueError:
        _require_whole(source, decoded[0] - origin if decoded else 0)
        raise
    _require_whole(source, decoded[0] - origin if decoded else 0)


def read_video(
    source: Source, start: float = 0.0, duration: float = 0.0, progress: Progress = SILENT, max_frames: int = 0
) -> Footage:
    """The clip from `start` seconds after its first frame, for `duration` (0 is to its end).

    `source` may also be numbered frames. With `max_frames`, reading stops after that many.
    """
    if not isinstance(source, io.BytesIO) and is_sequence(Path(source)):
        rate = Playback.frame_rate
        first, count = round(start * rate), min(filter(None, (round(duration * rate), max_frames)), default=0)
        return read_sequence(Path(source), None, first, count, progress)
    name, is_whole = name_of(source), not (start or duration or max_frames)
    expected = count_frames(source, MAX_FRAMES + 1) if is_whole else 0
    require_within_limits(name, expected, (1, 1))
    origin = next((each[0] for each in _trimmed(source, 0, 0, 0)), 0.0)

    times: list[float] = []
    held: list[Tensor] | None = []
    wanted = _trimmed(source, origin, start, duration)
    for time, frame, stream in itertools.islice(wanted, max_frames or None):
        progress.check()
        if not times:
            size, rates = square_pixel_size(frame, stream), stated_rates(stream)
            example, tags = stored(frame, size), colour_tags(frame, stream)
            frame_bytes, is_avi = for_scene(example, tags).nbytes, stream.container.format.name == "avi"
        times.append(time)
        require_within_limits(name, len(times), size)
        if held is not None and max(len(times), expected) * frame_bytes <= HELD_BYTES:
            held.append(for_scene(stored(frame, size), tags))
        else:
            held = None
    if not times:
        raise ValueError(f"{name} has no frames" + (" in the trimmed range." if start or duration else "."))

    rate, starts = _pace(times, rates)
    before, timecode = round((times[0] - origin) * rate), _timecode(source, rate)
    # An AVI's sound starts with its first frame, whose time here includes the decoder's delay.
    sound = read_sound(source, times[0] - origin * is_avi, Playback(rate, starts=starts).start(len(times)))
    playback = Playback(
        rate,
        sound[0] if sound else None,
        starts,
        tags,
        more_audio=tuple(sound[1:]),
        timecode=timecode and timecode.later(before),
        first_number=1 + before,
    )
    reader = _Reader(source, times, size)
    return footage_of(reader, len(times), example, playback, torch.stack(held) if held else None)
