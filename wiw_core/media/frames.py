"""The ways in which a clip's frames are kept."""

import torch
from torch import Tensor

from .video_reader import FileFrames


class HeldFrames:
    """Frames [T, H, W, 3] whose last one repeats, without a copy, up to `length`."""

    def __init__(self, frames: "Frames", length: int) -> None:
        self._frames = frames
        self.shape: torch.Size = torch.Size((length, *frames.shape[1:]))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, frames: Tensor) -> Tensor:
        return self._frames[frames.clamp(max=len(self._frames) - 1)]


Frames = Tensor | FileFrames | HeldFrames
