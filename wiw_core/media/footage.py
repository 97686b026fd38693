"""A clip's frames with their playback. A large clip stays in its files."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..grid import Size
from ..images import as_float
from .boxes import Box
from .colour import ColourTags, to_srgb
from .playback import Playback

HELD_BYTES = 2**30  # a clip that decodes to more than this stays in its files


class FileFrames:
    """Frames [T, H, W, C] that are read when they are wanted, and index like a tensor."""

    def __init__(self, read: Callable[[int], Tensor], count: int, first: Tensor) -> None:
        """`read` gives one frame [H, W, C], and `first` is such a frame."""
        self._read, self._last = read, (-1, first)
        self.shape, self.dtype = torch.Size((count, *first.shape)), first.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def _frame(self, number: int) -> Tensor:
        if number != self._last[0]:
            self._last = number, self._read(number)
        return self._last[1]

    def __getitem__(self, index: Any) -> Tensor:
        frames, *rest = index if isinstance(index, tuple) else (index,)
        wanted, order = torch.arange(len(self))[frames].unique(return_inverse=True)
        stack = torch.empty(len(wanted), *self.shape[1:], dtype=self.dtype)
        for number, frame in enumerate(wanted.tolist()):
            stack[number] = self._frame(frame)
        return stack[order][(*[slice(None)] * order.ndim, *rest)]

    def cropped(self, box: Box) -> "FileFrames":
        def read(number: int) -> Tensor:
            return self._frame(number)[box.rows, box.columns]

        return FileFrames(read, len(self), self._last[1][box.rows, box.columns])


@dataclass(frozen=True, eq=False)
class Footage:
    frames: Tensor | FileFrames  # [T, H, W, 3] in sRGB: bytes, or floats in 0..1
    playback: Playback

    @property
    def size(self) -> Size:
        return self.frames.shape[2], self.frames.shape[1]

    def cropped(self, box: Box) -> "Footage":
        """That part of each frame, without a copy."""
        original = self.playback.original
        playback = dataclasses.replace(self.playback, original=None if original is None else original.cropped(box))
        if isinstance(self.frames, FileFrames):
            return Footage(self.frames.cropped(box), playback)
        return Footage(self.frames[:, box.rows, box.columns], playback)


def for_scene(stored: Tensor, tags: ColourTags) -> Tensor:
    """A frame [H, W, 3 or 4] as its file has it, in sRGB and without alpha: bytes, or half floats."""
    colours = stored[..., :3]
    if tags.is_linear or tags.is_mapped:
        return to_srgb(as_float(colours), tags).half()
    return colours.contiguous() if colours.dtype == torch.uint8 else colours.half()


def footage_of(
    read: Callable[[int], Tensor], count: int, first: Tensor, playback: Playback, held: Tensor | None
) -> Footage:
    """`read` gives frames as their file has them, such as `first`. `held` is all of them `for_scene`, if they fit."""
    tags = playback.colour
    if tags.is_linear or tags.is_mapped or first.shape[-1] == 4:
        playback = dataclasses.replace(playback, original=FileFrames(read, count, first))
    if held is not None:
        return Footage(held, playback)
    return Footage(FileFrames(lambda number: for_scene(read(number), tags), count, for_scene(first, tags)), playback)
