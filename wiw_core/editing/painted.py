"""Frames with an edited first frame painted over their withheld region."""

import dataclasses

import torch
from torch import Tensor

from ..grid import Size
from ..images import as_float, resize, sample
from ..media.flow import uv_grid
from ..media.frames import ComputedFrames, Frames, read_frames, unedited
from ..scene.scene import Scene
from ..scene.withheld import Withheld

UNMOVED = torch.tensor([0.5, 0.5, 1.0])  # a placement: the centre's u and v as fractions of the frame, and the scale


def _carry(maps: Tensor, placements: Tensor, frames: Tensor, size: Size) -> Tensor:
    """Maps [1, h, w, C] of the first frame, moved and scaled to their `placements` [T, 3] in those frames."""
    now = placements[frames].to(maps.device)[:, None, None]
    origin = placements[0, :2].to(maps.device) + (uv_grid(size, maps.device) - now[..., :2]) / now[..., 2:]
    return sample(maps.expand(len(frames), -1, -1, -1), origin[..., 0], origin[..., 1])


class CarriedMask(ComputedFrames):
    """A mask [1, h, w] of the first frame, at its placement in every frame."""

    def __init__(self, mask: Tensor, placements: Tensor) -> None:
        self._mask, self._placements = mask[..., None].float(), placements
        self.shape = torch.Size((len(placements), *self._mask.shape[1:]))

    def read(self, frames: Tensor, size: Size, device: torch.device | str) -> Tensor:
        return _carry(self._mask.to(device), self._placements, frames, size)


class PaintedFrames(ComputedFrames):
    """Each frame is painted after it is resized, so that no filter spreads the old colours out of the region."""

    def __init__(self, clip: Frames, image: Tensor, placements: Tensor, withheld: Withheld) -> None:
        self._clip, self._image, self._placements, self._withheld = clip, image, placements, withheld
        self.shape = torch.Size(clip.shape)

    def read(self, frames: Tensor, size: Size, device: torch.device | str) -> Tensor:
        carried = _carry(resize(self._image.to(device), size), self._placements, frames, size)
        filmed = as_float(read_frames(self._clip, frames, size, device))
        return torch.where(self._withheld.region(frames, size, device)[..., None], carried, filmed)

    @property
    def unedited(self) -> Frames:
        return unedited(self._clip)


def paint_over(scene: Scene, image: Tensor, withheld: Withheld, placements: Tensor | None = None) -> Scene:
    """`scene` with the edited first frame `image` [1, H, W, 3] in the withheld region of every frame.

    The depth stays as it is, because camera moves still pivot on the subject after it is removed.
    """
    placements = UNMOVED.expand(len(scene), 3) if placements is None else placements
    frames = PaintedFrames(scene.frames, image, placements, withheld)
    return dataclasses.replace(scene, frames=frames, withheld=withheld)
