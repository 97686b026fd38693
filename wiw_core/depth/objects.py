"""Follow a thing across a depth map, from a part of it to the whole."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..images import erode

STANDS_OUT = 1.14  # times the inverse depth of what is beside it in its row, which a floor never is
SAME_SURFACE = 0.965


def grow_over_object(seed: Tensor, inverse_depth: Tensor, steps: int, width: int) -> Tensor:
    """`seed` [N, h, w], spread `steps` pixels over things that stand in front of their surroundings.

    `inverse_depth` is inverse depth, NaN where unknown, and `width` how far to look for the surroundings.
    """
    behind = -F.max_pool1d(-inverse_depth.nan_to_num(torch.inf), 2 * width + 1, 1, width)
    stands_out = inverse_depth > behind * STANDS_OUT
    reached = seed & stands_out
    for _ in range(steps):
        reached = stands_out & (inverse_depth >= erode(inverse_depth.where(reached, torch.inf), 1) * SAME_SURFACE)
    return seed | reached
