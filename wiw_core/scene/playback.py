"""What makes frames a video: their timing, their sound and how their colours are tagged."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from torch import Tensor

from ..checks import require_shape


@dataclass(frozen=True, eq=False)
class Audio:
    waveform: Tensor  # [channels, samples]; sample 0 is at the start of frame 0
    sample_rate: int

    def __post_init__(self) -> None:
        require_shape("A waveform", self.waveform.shape, ("channels", "samples"))


class ColourTags(NamedTuple):
    """FFmpeg's codes. The default is BT.709. They pass from source to output, so that both play alike."""

    matrix: int = 1
    primaries: int = 1
    transfer: int = 1
    deep: bool = False  # more than 8 bits


@dataclass(frozen=True, eq=False)
class Playback:
    frame_rate: Fraction = Fraction(24)
    audio: Audio | None = None
    starts: tuple[float, ...] | None = None  # each frame's start in seconds, when the rate is uneven
    colour: ColourTags = ColourTags()  # noqa: RUF009 (immutable)

    def start(self, frame: int) -> float:
        """When `frame` begins, in seconds. Past the last frame, the rate carries on."""
        if self.starts is None:
            return float(frame / self.frame_rate)
        known = min(frame, len(self.starts) - 1)
        return self.starts[known] + float((frame - known) / self.frame_rate)


def exact_rate(rate: Fraction) -> Fraction:
    """Undo the rounding of broadcast rates: floats and some containers turn 30000/1001 into 29.97."""
    broadcast = Fraction(round(rate * Fraction(1001, 1000)) * 1000, 1001)
    return broadcast if abs(rate - broadcast) < 5e-4 else Fraction(rate).limit_denominator(1001)
