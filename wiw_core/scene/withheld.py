"""The part of each frame that no longer shows what was filmed."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from ..checks import require_shape
from ..grid import Size
from ..images import dilate, pick
from ..media.frames import Frames, read_frames

RESAMPLING_MARGIN = 2  # pixels over which a bicubic resize spreads the old colours


@dataclass(frozen=True, eq=False)
class Withheld:
    """In a scene that is longer than `masks`, the last frame of `masks` and of `coverage` holds."""

    masks: Tensor  # [T, h, w], true on the old content and on the place of the new
    support: float = 0.0  # the support that the new content gives, from 0 to 1
    coverage: Frames | None = None  # [T, h, w, 1], over 0.5 on the new content. By default it fills the region
    vacant: bool = False  # nothing stands there, so the scene's depth there is void and the background shows

    def __post_init__(self) -> None:
        require_shape("The withheld masks", self.masks.shape, ("T", "H", "W"))

    @functools.cached_property
    def is_empty(self) -> bool:
        return not self.masks.any()

    @property
    def shows_background(self) -> bool:
        """False if something of unknown outline stands in the region, so that any pixel of it may be covered."""
        return self.vacant or self.support > 0

    def masks_at(self, frames: Tensor) -> Tensor:
        return self.masks[frames.clamp(max=len(self.masks) - 1)]

    def region(self, frames: Tensor, size: Size, device: torch.device | str) -> Tensor:
        """[n, H, W]: the masks of those frames at `size`, with a margin for resampling."""
        if self.is_empty:
            return torch.zeros(len(frames), *size[::-1], dtype=torch.bool, device=device)
        return dilate(pick(self.masks_at(frames).to(device), size), RESAMPLING_MARGIN)

    def coverage_at(self, frames: Tensor, size: Size, device: torch.device | str) -> Tensor:
        """[n, H, W, 1], over 0.5 where those frames show new content."""
        if self.coverage is None:
            return self.region(frames, size, device)[..., None].float()
        return read_frames(self.coverage, frames.clamp(max=len(self.coverage) - 1), size, device)

    def without_evidence(self) -> "Withheld":
        """The same region, with no support from its new content or from the background behind it."""
        return Withheld(self.masks)


NOTHING_WITHHELD = Withheld(torch.zeros(1, 1, 1, dtype=torch.bool))
