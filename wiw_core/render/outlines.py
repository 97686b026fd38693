"""The outlines of objects in a depth map, and how wide the objects are there."""

from typing import NamedTuple

import torch
from torch import Tensor

from .surface import Surface


class Outlines(NamedTuple):
    """One entry for each pair of neighbouring pixels on different surfaces. Pixels are flat indices."""

    front: Tensor  # the pixel on the nearer surface
    outwards: Tensor  # what to add to get the one behind
    width: Tensor  # of the nearer surface, in pixels


def _breaks(edges: Tensor) -> Tensor:
    """Sorted flat indices of the edges along the last axis, with both ends of every line counting as one."""
    edges = edges.clone(memory_format=torch.contiguous_format)
    edges[..., 0] = edges[..., -1] = True
    return edges.flatten().nonzero()[:, 0]


def find_outlines(surface: Surface) -> Outlines:
    """An object's width is the shorter of two runs of joined pixels: inwards from its outline, and across that."""
    height, width = surface.nearness.shape[1:]
    nearness = surface.nearness.flatten()
    breaks = [_breaks(surface.edges[0]), _breaks(surface.edges[1].mT)]
    found = []
    for along, across, (length, lines, stride) in zip(
        breaks, breaks[::-1], ((width, height, 1), (height, width, width))
    ):
        place = along % (length + 1)
        entry = ((place > 0) & (place < length)).nonzero()[:, 0]
        place, line = place[entry], along[entry] // (length + 1)
        frame, line = line // lines, line % lines
        after = frame * height * width + place * stride + line * (width if stride == 1 else 1)
        inwards = torch.where(nearness[after] > nearness[after - stride], 1, -1)
        run = (along[entry + inwards] - along[entry]).abs()
        middle = place + (inwards * run - (inwards < 0).long()) // 2
        crossing = torch.searchsorted(
            across, (frame * length + middle.clamp(0, length - 1)) * (lines + 1) + line, right=True
        )
        front = torch.where(inwards > 0, after, after - stride)
        found.append((front, -inwards * stride, torch.minimum(run, across[crossing] - across[crossing - 1])))
    return Outlines(*(torch.cat(parts) for parts in zip(*found)))
