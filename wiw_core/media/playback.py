"""What makes frames a video: their timing, sound and colours, and all else that passes from source to result."""

import dataclasses
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.ndimage import minimum_filter1d, uniform_filter1d
from torch import Tensor

from ..checks import require_shape
from .colour import ColourTags
from .letterbox import Letterbox
from .timecode import Timecode

if TYPE_CHECKING:
    from .footage import FileFrames

MAX_SPEED_CHANGE = 1.5  # source frames per frame; a step this unlike both its neighbours is a jump, and not a speed
FADES_PER_SECOND = 250  # sound fades over 4 ms where time stops, which avoids a click
RATE_ROUNDING = 5e-4  # frames a second: the error of a rate that was written with three decimals


@dataclass(frozen=True, eq=False)
class Audio:
    waveform: Tensor  # [channels, samples]; sample 0 is at the start of frame 0
    sample_rate: int
    layout: str | None = None  # FFmpeg's name for which channel is which
    tags: dict[str, str] = field(default_factory=dict)  # its language and title

    def __post_init__(self) -> None:
        require_shape("A waveform", self.waveform.shape, ("channels", "samples"))


@dataclass(frozen=True, eq=False)
class Playback:
    frame_rate: Fraction = Fraction(24)
    audio: Audio | None = None
    starts: tuple[float, ...] | None = None  # each frame's start in seconds, when the rate is uneven
    colour: ColourTags = ColourTags()  # noqa: RUF009 (immutable)
    letterbox: Letterbox | None = None  # the black bars that the frames were cut out of
    more_audio: tuple[Audio, ...] = ()  # tracks after the one that a player chooses
    timecode: Timecode | None = None  # of the first frame
    first_number: int = 1  # of the first frame, in a sequence of files
    # The source's frames as their file has them, if sRGB leaves something out: HDR, a wide gamut or alpha.
    original: "FileFrames | None" = None

    @property
    def tracks(self) -> list[Audio]:
        return [self.audio, *self.more_audio] if self.audio else []

    def start(self, frame: int) -> float:
        """When `frame` begins, in seconds. Later frames than the last follow at `frame_rate`."""
        if self.starts is None:
            return float(frame / self.frame_rate)
        known = min(frame, len(self.starts) - 1)
        return self.starts[known] + float((frame - known) / self.frame_rate)

    def retimed(self, times: Tensor, frames: int) -> "Playback":
        """The playback of a shot that shows those `times` of a source with that many `frames`.

        The sound changes speed and pitch with the picture, and is silent while time is frozen.
        """
        if torch.equal(times, torch.arange(len(times)).to(times)):
            return self
        first = round(float(times[0]))
        tracks = [self._retimed_sound(each, times, frames) for each in self.tracks]
        return dataclasses.replace(
            self,
            audio=tracks[0] if tracks else None,
            starts=None,
            letterbox=self.letterbox and self.letterbox.retimed(times),
            more_audio=tuple(tracks[1:]),
            timecode=self.timecode and self.timecode.later(first),
            first_number=self.first_number + first,
        )

    def _retimed_sound(self, audio: Audio, times: Tensor, frames: int) -> Audio:
        # A frame plays at the speed that leads to the next, unless the next is a jump to somewhere else.
        steps = np.diff(times.double().numpy(), append=np.inf)
        before, after = np.append(1.0 if len(steps) == 1 else steps[0], steps[:-1]), np.append(steps[1:], np.inf)
        with np.errstate(invalid="ignore"):
            steps = np.where(
                (np.abs(steps - before) <= MAX_SPEED_CHANGE) | (np.abs(steps - after) <= MAX_SPEED_CHANGE),
                steps,
                before,
            )
        rate = audio.sample_rate
        at = np.arange(max(1, round(len(times) * rate / self.frame_rate))) * float(self.frame_rate / rate)
        frame = at.astype(int).clip(max=len(times) - 1)
        seconds = np.interp(
            times.numpy()[frame] + steps[frame] * (at - frame), range(frames + 1), [*map(self.start, range(frames + 1))]
        )
        playing = steps[frame] != 0
        loudness = (
            uniform_filter1d(minimum_filter1d(playing, fade := 1 + rate // FADES_PER_SECOND).astype(float), fade)
            * playing
        )
        source = audio.waveform.numpy()
        channels = [np.interp(seconds * rate, np.arange(len(each)), each, right=0) * loudness for each in source]
        return dataclasses.replace(audio, waveform=torch.from_numpy(np.stack(channels)).float())


def exact_rate(rate: Fraction) -> Fraction:
    """Undo the rounding of broadcast rates: floats and some containers turn 30000/1001 into 29.97."""
    broadcast = Fraction(round(rate * Fraction(1001, 1000)) * 1000, 1001)
    return broadcast if abs(rate - broadcast) < RATE_ROUNDING else Fraction(rate).limit_denominator(1001)
