"""Follow a thing across a depth map, from a part of it to the whole."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..images import erode

STANDS_OUT = 1.14  # an object has this many times the inverse depth of the farthest point near it in its row
SAME_SURFACE = 0.965  # a neighbour with less than this fraction of a pixel's inverse depth is behind an edge


def grow_over_object(seed: Tensor, inverse_depth: Tensor, steps: int, width: int) -> Tensor:
    """`seed` [N, h, w], spread `steps` pixels over things that stand in front of their surroundings.

    `inverse_depth` is NaN where unknown. The surroundings are `width` pixels to each side in the same row, so a level
    floor never stands out.
    """
    behind = -F.max_pool1d(-inverse_depth.nan_to_num(torch.inf), 2 * width + 1, 1, width)
    stands_out = inverse_depth > behind * STANDS_OUT
    reached = seed & stands_out
    for _ in range(steps):
        reached = stands_out & (inverse_depth >= erode(inverse_depth.where(reached, torch.inf), 1) * SAME_SURFACE)
    return seed | reached
