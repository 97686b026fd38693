"""Change when a path's frames play. Each effect gives positions among the old frames, and the new frames it covers."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..limits import require_within_limits


class Retiming(NamedTuple):
    positions: Tensor  # for each new frame, a position among the old ones
    span: range  # of the new frames, from the effect's first to its last


def _spliced(frames: int, span: range, middle: Tensor) -> Retiming:
    require_within_limits("The retimed shot", frames - len(span) + len(middle), (1, 1))
    positions = torch.cat((torch.arange(span.start), middle.double(), torch.arange(span.stop, frames)))
    return Retiming(positions, range(span.start, span.start + len(middle)))


def frame_range(frames: int, first: int, last: int) -> range:
    """The frames from `first` to `last`, both included. Negative numbers count from the end."""
    start, end = (each + frames if each < 0 else each for each in (first, last))
    if not 0 <= start <= end < frames:
        raise ValueError(f"Frames {first} to {last} are not a range within the shot's 0 to {frames - 1}.")
    return range(start, end + 1)


def freeze(frames: int, at_frame: int, extra_frames: int) -> Retiming:
    span = frame_range(frames, at_frame, at_frame)
    return _spliced(frames, span, torch.full((extra_frames + 1,), span.start))


def ramp(frames: int, first_frame: int, last_frame: int, from_speed: float, to_speed: float) -> Retiming:
    """The speed changes steadily. It is adjusted slightly, so that the range still ends exactly on its last frame."""
    span = frame_range(frames, first_frame, last_frame)
    if min(from_speed, to_speed) < 0 or from_speed + to_speed == 0:
        raise ValueError("A speed cannot be negative, and not both can be 0. Use reverse or freeze.")
    steps = max(len(span) > 1, round(2 * (len(span) - 1) / (from_speed + to_speed)))
    require_within_limits("The retimed shot", steps, (1, 1))
    fraction = torch.linspace(0, 1, steps + 1, dtype=torch.float64)
    covered = fraction * (2 * from_speed + fraction * (to_speed - from_speed)) / (from_speed + to_speed)
    return _spliced(frames, span, (span.start + (len(span) - 1) * covered).round(decimals=6))


def change_speed(frames: int, first_frame: int, last_frame: int, speed: float) -> Retiming:
    return ramp(frames, first_frame, last_frame, speed, speed)


def reverse(frames: int, first_frame: int, last_frame: int) -> Retiming:
    span = frame_range(frames, first_frame, last_frame)
    return _spliced(frames, span, torch.tensor(span[::-1]))


def frozen_frames(time: Tensor) -> Tensor:
    """Which frames show the same moment as a neighbour."""
    same = time.diff() == 0
    return torch.cat((same, same.new_zeros(1))) | torch.cat((same.new_zeros(1), same))
