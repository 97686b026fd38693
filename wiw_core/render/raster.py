"""A z-buffer for small rectangles, in plain torch."""

import itertools

import torch
from torch import Tensor

from ..grid import Size

NOTHING = -1
MAX_FRAGMENTS = 2**21  # pixels drawn in one batch, which bounds the memory used
# Scales the inverse depth of a shape that only hides others, so that a real surface at the same depth wins.
OCCLUDER_BIAS = 0.97


def runs(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For int32 counts [2, 0, 3]: the owners [0, 0, 2, 2, 2], and the positions [0, 1, 0, 1, 2] within each run."""
    owner = torch.repeat_interleave(counts)
    starts = counts.cumsum(0, dtype=torch.int32).sub_(counts)
    return owner, torch.arange(len(owner), device=counts.device, dtype=torch.int32).sub_(starts.index_select(0, owner))


def in_batches(counts: Tensor) -> list[slice]:
    """Consecutive parts of `counts` that each add up to about MAX_FRAGMENTS at most."""
    sizes = (counts.cumsum(0) // MAX_FRAGMENTS).unique_consecutive(return_counts=True)[1]
    return [slice(*ends) for ends in itertools.pairwise([0, *sizes.cumsum(0).tolist()])]


def _covered(centre: Tensor, reach: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The first pixel whose centre is within `reach` of `centre`, and how many are."""
    first = (centre - reach).sub_(0.5).ceil_().clamp_(0, length)
    count = (centre + reach).add_(0.5).floor_().clamp_(0, length).sub_(first).clamp_(min=0)
    return first.int(), count.int()


class DepthBuffer:
    """For each pixel of some frames, the nearest thing drawn over its centre."""

    def __init__(self, frames: int, size: Size, device: torch.device) -> None:
        self.size = size
        # Floats that are not negative sort like their bits, so one maximum over (bits, owner) is the whole depth test.
        self._keys = torch.full((frames, size[1], size[0]), -(2**32), device=device)

    def cover(self, u: Tensor, v: Tensor, reach_u: Tensor, reach_v: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
        """Every (rectangle, pixel) pair where the rectangle covers the pixel's centre, as flat indices.

        The arguments broadcast together. A rectangle with a negative reach covers nothing.
        """
        width, height = self.size
        (left, columns), (top, rows) = _covered(u, reach_u, width), _covered(v, reach_v, height)
        corner = top.add_(frame * height).mul_(width).add_(left).flatten()
        owner, within = runs(rows.mul_(columns).flatten())
        columns = columns.flatten().index_select(0, owner)
        row = (within + 0.5).div_(columns).int()
        return owner, corner.index_select(0, owner).add_(within).add_(row.mul_(width - columns))

    def put(self, pixel: Tensor, inverse_depth: Tensor, owner: Tensor | int) -> None:
        keys = (inverse_depth.view(torch.int32).long() << 32).add_(owner + 1)
        self._keys.view(-1).scatter_reduce_(0, pixel.long(), keys, "amax")

    def draw(
        self,
        u: Tensor,
        v: Tensor,
        reach_u: Tensor,
        reach_v: Tensor,
        inverse_depth: Tensor,
        frame: Tensor,
        hides_only: bool = False,
    ) -> None:
        owner, pixel = self.cover(u, v, reach_u, reach_v, frame)
        self.put(pixel, inverse_depth.flatten().index_select(0, owner), NOTHING if hides_only else owner)

    def result(self) -> tuple[Tensor, Tensor]:
        """Each pixel's owner and inverse depth, [frames, H, W]. Both are NOTHING where nothing was drawn."""
        owner, bits = self._keys.view(torch.int32).unflatten(2, (-1, 2)).unbind(3)
        return owner - 1, bits.contiguous().view(torch.float32).nan_to_num_(NOTHING)
