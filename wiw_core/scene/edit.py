"""An edit of a scene's first frame, and where the old content is in every frame."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..checks import require_shape
from ..grid import Size
from ..images import dilate, pick, resize, sample, size_of, stretch
from .flow import places


@dataclass(frozen=True, eq=False)
class Edit:
    image: Tensor  # [1, H, W, 3]: the first frame as edited, with none of the old content left in it
    masks: Tensor  # [T, h, w]: the old content, and the place of the new
    origins: Tensor  # [T, h', w', 2]: how far away each place was in the first frame, as shares of the frame
    carry: float = 0.0  # the support of the edit where it is carried along
    removal: bool = False  # nothing new stands there, so what other frames saw behind it is evidence

    def __post_init__(self) -> None:
        require_shape("An edited frame", self.image.shape, (1, "H", "W", 3))
        require_shape("An edit's masks", self.masks.shape, ("T", "H", "W"))
        require_shape("An edit's origins", self.origins.shape, (len(self.masks), "H", "W", 2))

    def region(self, frames: Tensor, size: Size, device: torch.device | str) -> Tensor:
        """[n, H, W], with a margin for the old colours that resampling spreads."""
        return dilate(pick(self.masks[frames].to(device), size), 2)

    def painted(self, colours: Tensor, frames: Tensor) -> Tensor:
        """`colours` [n, H, W, 3] of those frames, with the edit carried over the old content."""
        size, device = size_of(colours), colours.device
        shifts = stretch(self.origins[frames].to(device).float().permute(0, 3, 1, 2).flatten(0, 1), size)
        origin = places(size, device) + shifts.unflatten(0, (-1, 2)).permute(0, 2, 3, 1)
        carried = sample(resize(self.image.to(device), size).expand_as(colours), origin[..., 0], origin[..., 1])
        return torch.where(self.region(frames, size, device)[..., None], carried, colours)
