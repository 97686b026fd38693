"""A z-buffer for small rectangles, in plain torch."""

import torch
from torch import Tensor

from ..grid import Size

NOTHING = -1


def _covered(centre: Tensor, reach: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The first pixel whose centre is within `reach` of `centre`, and how many are."""
    first = (centre - reach).sub_(0.5).ceil_().clamp_(0, length)
    count = (centre + reach).add_(0.5).floor_().clamp_(0, length).sub_(first).clamp_(min=0)
    return first.int(), count.int()


def cover(u: Tensor, v: Tensor, reach_u: Tensor, reach_v: Tensor, frame: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """Every (rectangle, pixel) pair where the rectangle covers the pixel's centre, as flat indices.

    The arguments broadcast together. A rectangle with a negative reach covers nothing.
    """
    width, height = size
    (left, columns), (top, rows) = _covered(u, reach_u, width), _covered(v, reach_v, height)
    corner = ((top + frame * height) * width + left).flatten()
    counts, columns = (columns * rows).flatten(), columns.flatten()
    owner = counts.repeat_interleave()
    starts = counts.cumsum(0, dtype=torch.int32) - counts
    within = torch.arange(len(owner), device=u.device, dtype=torch.int32) - starts.index_select(0, owner)
    columns = columns.index_select(0, owner)
    row = ((within + 0.5) / columns).int()
    return owner, corner.index_select(0, owner) + within + row * (width - columns)


def nearest(owner: Tensor, pixel: Tensor, nearness: Tensor, frames: int, size: Size) -> Tensor:
    """[frames, H, W]: for each pixel, the `owner` of its sample with the most `nearness` (at least 0), or NOTHING."""
    # Non-negative floats sort like their bits, so one maximum over (bits, owner) is the whole depth test.
    keys = (nearness.view(torch.int32).long() << 32).add_(owner)
    best = keys.new_full((frames * size[1] * size[0],), NOTHING).scatter_reduce_(0, pixel.long(), keys, "amax")
    return best.int().view(frames, size[1], size[0])
