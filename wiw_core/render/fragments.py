"""Find the scraps that estimated depth tears off a surface, which would float in a new view."""

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor

from ..grid import WORKING_PIXELS
from ..images import dilate, erode
from .surface import AXES, sides

TEAR = 3.0  # target pixels by which parallax must part two neighbours to tear them
MIN_TEAR_STEP = 0.012  # as a fraction of the inverse depth, so that a wide orbit does not tear a floor row from row
MIN_AREA = 96  # pixels at the working size, which is under half a token
MAX_RIM = 2  # pixels by which a surface grows back over its torn rim


def small_parts(region: Tensor) -> Tensor:
    """The connected parts of `region` [N, H, W] that are smaller than MIN_AREA."""
    area, found = MIN_AREA * region[0].numel() / WORKING_PIXELS, []
    for frame in region.to("cpu", torch.uint8).contiguous().numpy():
        count, numbered = cv2.connectedComponents(frame, connectivity=4)
        labels = torch.from_numpy(numbered).flatten()
        found.append((labels.bincount(minlength=count) < area).index_select(0, labels))
    return torch.stack(found).view(region.shape).to(region.device) & region


def torn_off(inverse_depth: Tensor, parallax: Tensor) -> Tensor:
    """[N, H, W]: the pixels that land away from every sizeable surface, such as those on a blurred edge."""
    limit = torch.maximum(TEAR / parallax, MIN_TEAR_STEP * inverse_depth)
    kept = torch.ones_like(inverse_depth, dtype=torch.bool)
    for axis in AXES:
        steps = F.pad(inverse_depth.diff(dim=axis).abs_(), (1, 1) if axis == 2 else (0, 0, 1, 1))
        kept &= torch.maximum(*sides(steps, axis)) <= limit
    if kept.all():
        return ~kept
    kept &= ~small_parts(kept)
    # Beside an outline, the kept pixels nearby are those of the nearer surface, of the farther, or of both.
    highest = dilate(inverse_depth.where(kept, -torch.inf), MAX_RIM)
    lowest = erode(inverse_depth.where(kept, torch.inf), MAX_RIM)
    return ~kept & (torch.minimum(highest.sub_(inverse_depth).abs_(), lowest.sub_(inverse_depth).abs_()) > 2 * limit)
