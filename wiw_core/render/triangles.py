"""A z-buffered triangle rasteriser in plain torch.

Edges are planes through the eye, so triangles that reach behind the camera need no clipping, and weights are
perspective-correct. Each row of each triangle is solved for its span, so no pixel outside a triangle is visited.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..grid import Size
from .raster import NOTHING, DepthBuffer, in_batches, runs


class Raster(NamedTuple):
    face: Tensor  # [H, W], NOTHING where none
    inverse_depth: Tensor  # [H, W], NOTHING where none

    @property
    def covered(self) -> Tensor:
        return self.face != NOTHING


def _in_pixels(vertices: Tensor, intrinsics: Tensor) -> Tensor:
    """(u z, v z, z) in fp64, with pixel centres at whole numbers."""
    points, intrinsics = vertices.double(), intrinsics.to(vertices.device, torch.float64)
    return torch.cat((points[:, :2] * intrinsics[:2] + points[:, 2:] * (intrinsics[2:] - 0.5), points[:, 2:]), dim=1)


def _edges(corners: Tensor) -> Tensor:
    """[F, 3, 3]. Row i times (u, v, 1) is corner i's weight, times the inverse depth there."""
    planes = torch.linalg.cross(corners.roll(-1, 1), corners.roll(1, 1))
    return planes / (planes[:, 0] * corners[:, 0]).sum(1)[:, None, None]


def _spans(edges: Tensor, row: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The first pixel of that row within all three edges, and how many are."""
    slope, level = edges[..., 0], edges[..., 1] * row[:, None] + edges[..., 2]
    crossing = -level / slope
    first = crossing.where(slope > 0, 0).amax(1).sub_(1e-9).ceil_().clamp_(0, width)
    last = crossing.where(slope < 0, width).amin(1).add_(1e-9).floor_().clamp_(-1, width - 1)
    return first, ((last - first + 1).clamp_(min=0) * ((slope != 0) | (level >= 0)).all(1)).int()


def rasterise(vertices: Tensor, faces: Tensor, intrinsics: Tensor, size: Size) -> Raster:
    """The nearest face at each pixel's centre, from either side. `vertices` [V, 3] are in the camera's axes."""
    (width, height), points = size, _in_pixels(vertices, intrinsics)
    ahead, bounds = points[:, 2] > 0, points.new_tensor([width - 1, height - 1])
    uv, whole = (points[:, :2] / points[:, 2:])[faces], ahead[faces].all(1, keepdim=True)
    low = uv.amin(1).where(whole, 0).sub_(1e-9).ceil_().clamp_(min=0)
    high = uv.amax(1).where(whole, bounds).add_(1e-9).floor_().minimum(bounds)
    drawn = ((low <= high).all(1) & ahead[faces].any(1)).nonzero()[:, 0]
    edges = _edges(points[faces[drawn]])
    heights = ((high - low + 1)[drawn, 1] * edges.flatten(1).sum(1).isfinite()).int()

    buffer = DepthBuffer(1, size, vertices.device)
    for part in in_batches(heights):
        owner, row = runs(heights[part])
        face, planes = drawn[part][owner], edges[part][owner]
        row = row + low[face, 1]
        first, counts = _spans(planes, row, width)
        along, down, level = planes.sum(1).unbind(1)
        at_first, along, start = (
            (along * first + down * row + level).float(),
            along.float(),
            (row * width + first).int(),
        )
        for some in in_batches(counts):
            span, step = runs(counts[some])
            inverse_depth = at_first[some].index_select(0, span).addcmul_(along[some].index_select(0, span), step)
            buffer.put(
                step.add_(start[some].index_select(0, span)), inverse_depth.abs_(), face[some].index_select(0, span)
            )
    return Raster(*(maps[0] for maps in buffer.result()))


def corner_weights(vertices: Tensor, faces: Tensor, intrinsics: Tensor, raster: Raster) -> tuple[Tensor, Tensor]:
    """For each covered pixel in reading order: its face [P], and the weights [P, 3] of that face's corners."""
    row, column = raster.covered.nonzero().unbind(1)
    face = raster.face[row, column].long()
    seen = torch.zeros(len(faces), dtype=torch.bool, device=face.device).index_fill_(0, face, True)
    edges = _edges(_in_pixels(vertices, intrinsics)[faces[seen]]).index_select(0, (seen.cumsum(0) - 1)[face])
    weights = (edges[..., 0] * column[:, None]).addcmul_(edges[..., 1], row[:, None]).add_(edges[..., 2])
    weights = weights.float().clamp_(min=1e-20)
    return face, weights.div_(weights.sum(1, keepdim=True))
