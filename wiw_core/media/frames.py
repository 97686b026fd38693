"""The ways in which a clip's frames are kept."""

import abc

import torch
from torch import Tensor

from ..grid import Size
from ..images import resize
from .footage import FileFrames

FRAMES_RESIZED_AT_ONCE = 4  # so that few frames are ever held at their full size


class ComputedFrames(abc.ABC):
    """Frames [T, H, W, C] that are made when they are read, at the size that the reader wants."""

    shape: torch.Size

    @abc.abstractmethod
    def read(self, frames: Tensor, size: Size, device: torch.device | str) -> Tensor: ...

    @property
    def unedited(self) -> "Frames":
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, frames: Tensor) -> Tensor:
        return self.read(frames, (self.shape[2], self.shape[1]), "cpu")


class HeldFrames(ComputedFrames):
    """Frames whose last one repeats, without a copy, up to `length`."""

    def __init__(self, frames: "Frames", length: int) -> None:
        self._frames = frames
        self.shape = torch.Size((length, *frames.shape[1:]))

    def read(self, frames: Tensor, size: Size, device: torch.device | str) -> Tensor:
        return read_frames(self._frames, frames.clamp(max=len(self._frames) - 1), size, device)

    @property
    def unedited(self) -> "Frames":
        return HeldFrames(unedited(self._frames), len(self))


Frames = Tensor | FileFrames | ComputedFrames


def read_frames(clip: Frames, frames: Tensor, size: Size, device: torch.device | str = "cpu") -> Tensor:
    """Those frames [n, H, W, C] at `size`, as bytes if that is how they are held."""
    if isinstance(clip, ComputedFrames):
        return clip.read(frames, size, device)
    return torch.cat([resize(clip[part].to(device), size) for part in frames.split(FRAMES_RESIZED_AT_ONCE)])


def unedited(clip: Frames) -> Frames:
    """The frames as they were filmed. Motion is measured on these, because painted pixels do not move as things do."""
    return clip.unedited if isinstance(clip, ComputedFrames) else clip
