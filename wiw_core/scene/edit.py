"""An edit of a scene's first frame, and where the old content is in every frame."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..checks import require_shape
from ..grid import Size
from ..images import dilate, pick, resize, sample, size_of
from ..media.flow import uv_grid


@dataclass(frozen=True, eq=False)
class Edit:
    image: Tensor  # [1, H, W, 3]: the first frame as edited, with none of the old content left in it
    masks: Tensor  # [T, h, w]: the old content, and the place of the new
    shape: Tensor  # [1, h, w]: the edit in the first frame, without the margin that `masks` has
    places: Tensor  # [T, 3]: its centre as shares of the frame, and its scale
    carry: float = 0.0  # the support of the edit where it is carried along
    removal: bool = False  # nothing new stands there, so what other frames saw behind it is evidence

    def __post_init__(self) -> None:
        require_shape("An edited frame", self.image.shape, (1, "H", "W", 3))
        require_shape("An edit's masks", self.masks.shape, ("T", "H", "W"))
        require_shape("An edit's places", self.places.shape, (len(self.masks), 3))

    def region(self, frames: Tensor, size: Size, device: torch.device | str) -> Tensor:
        """[n, H, W], with a margin for the old colours that resampling spreads."""
        return dilate(pick(self.masks[frames].to(device), size), 2)

    def carried(self, maps: Tensor, frames: Tensor, size: Size) -> Tensor:
        """Maps [1, H, W, C] of the first frame, moved and scaled to where the edit is in those frames."""
        now = self.places[frames].to(maps.device)[:, None, None]
        origin = self.places[0, :2].to(maps.device) + (uv_grid(size, maps.device) - now[..., :2]) / now[..., 2:]
        return sample(maps.expand(len(frames), -1, -1, -1), origin[..., 0], origin[..., 1])

    def painted(self, colours: Tensor, frames: Tensor) -> Tensor:
        """`colours` [n, H, W, 3] of those frames, with the edit carried over the old content."""
        size, device = size_of(colours), colours.device
        carried = self.carried(resize(self.image.to(device), size), frames, size)
        return torch.where(self.region(frames, size, device)[..., None], carried, colours)
