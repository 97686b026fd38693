"""Prepare depth maps for warping: fill what is unknown, and make soft edges sharp."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..grid import Size
from ..images import dilate, erode, pick, size_of, stretch
from .fill import fill_from_behind

EDGE = 0.03  # a step in inverse depth of this share, beyond the surface's own slope, parts two surfaces
RAMP = 0.004  # the gentlest slope, as a share a pixel, that can be part of a blurred edge
RAMP_RADIUS = 4  # pixels that a network's blur reaches on each side of an edge
FILLED_TRUST = 0.4  # support of pixels whose depth was unknown


class Surface(NamedTuple):
    """Maps [N, H, W]."""

    nearness: Tensor  # inverse depth; 0 is sky
    trust: Tensor  # 0 to 1
    steps: tuple[Tensor, Tensor]  # change in nearness to the left neighbour [N, H, W + 1] and the upper [N, H + 1, W]


def _differences(maps: Tensor, axis: int) -> Tensor:
    """Between each pixel and the one before it along `axis`, with a zero at both borders."""
    return F.pad(maps.diff(dim=axis), (1, 1) if axis == 2 else (0, 0, 1, 1))


def sides(steps: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """For each pixel, the step that leads to it and the step that leaves it."""
    length = steps.shape[axis] - 1
    return steps.narrow(axis, 0, length), steps.narrow(axis, 1, length)


def gentler(first: Tensor, second: Tensor) -> Tensor:
    """The smaller of two slopes, or 0 if they disagree in sign (minmod)."""
    return first.clamp(second.clamp(max=0), second.clamp(min=0))


def sharpen(nearness: Tensor, radius: int) -> Tensor:
    """Move each pixel on a blurred edge to the surface that it is closer to. Planes and sharp edges stay as they are."""
    slope = sum(gentler(*sides(_differences(nearness, axis), axis)).abs_() for axis in (1, 2))
    assert isinstance(slope, Tensor)
    low, high = erode(nearness, radius), dilate(nearness, radius)
    ramp = (
        (slope > RAMP * nearness)
        & (high - low > 2 * EDGE * high)
        & (dilate(slope, radius) * radius > 0.75 * (high - low))
    )
    return torch.where(ramp, torch.where(2 * nearness > low + high, high, low), nearness)


def _joined_steps(nearness: Tensor, axis: int) -> Tensor:
    """Differences along `axis`, with 0 between pixels of different surfaces."""
    steps = _differences(nearness, axis)
    inner = steps.narrow(axis, 1, steps.shape[axis] - 2)
    before, after = (steps.narrow(axis, start, inner.shape[axis]) for start in (0, 2))
    # A plane is linear in inverse depth, so however steep it is, its step equals the one before and after.
    surprise = (inner - gentler(inner, gentler(before, after))).abs_()
    inner.mul_(surprise <= EDGE * torch.maximum(*sides(nearness, axis)))
    return steps


def prepare(depth: Tensor, size: Size) -> Surface:
    """From z-depth [N, h, w], in which anything but a positive number is unknown."""
    enlargement = size[0] / depth.shape[2]
    depth = depth.float() if enlargement > 1 else pick(depth, size).float()
    known = depth > 0
    nearness, trust = depth.reciprocal(), torch.ones_like(depth)
    if not known.all():
        nearness.masked_fill_(~known, 0)
        nearness = fill_from_behind(nearness[..., None], known, nearness)[..., 0]
        trust.masked_fill_(~known, FILLED_TRUST)
    radius = RAMP_RADIUS if size_of(depth) == size else round(RAMP_RADIUS * max(1, enlargement))
    nearness = sharpen(stretch(nearness, size), radius)
    return Surface(nearness, pick(trust, size), (_joined_steps(nearness, 2), _joined_steps(nearness, 1)))
