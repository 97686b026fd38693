"""Paper eq. 2: find, for each target pixel, the place in a source frame that it sees.

Each source pixel is a small patch of surface. It is projected with its Jacobian, so patches tile the target
without cracks at any magnification, and never join across a depth edge.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.poses import between
from ..grid import Size
from ..images import pick, pixel_centres
from .raster import NOTHING, cover, nearest
from .surface import Surface, sides

OVERLAP = 0.51  # half a patch, and a little so that rounding opens no crack
LARGEST_REACH = 48  # target pixels; a patch larger than this is touching the lens
SHARP_AREA = 2.0  # target pixels that a source pixel can cover before its support falls
LEAST_SUPPORT = 0.25


class Lookup(NamedTuple):
    """Maps [N, H, W] over the target's pixels."""

    u: Tensor  # source position, as shares of its width and height
    v: Tensor
    nearness: Tensor  # inverse depth in the target
    support: Tensor


def _matrices(intrinsics: Tensor) -> Tensor:
    matrix = torch.eye(3, dtype=torch.float64).repeat(len(intrinsics), 1, 1)
    matrix[:, [0, 1, 0, 1], [0, 1, 2, 2]] = intrinsics.double()
    return matrix


def transfer_matrix(source: Camera, target: Camera) -> Tensor:
    """[N, 3, 4], taking a source (u, v, 1, nearness) to a multiple of the target's (u, v, 1). Sky needs no care."""
    move = between(target.c2w, source.c2w)[:, :3]
    move[:, :, :3] = move[:, :, :3] @ _matrices(source.intrinsics).inverse()
    return (_matrices(target.intrinsics) @ move).float()


def reproject(surface: Surface, source: Camera, target: Camera, size: Size) -> Lookup:
    """Visibility is solved at `target.size`, and the lookup is given at `size`, which may be finer."""
    device = surface.nearness.device
    matrix = transfer_matrix(source, target).to(device).permute(1, 2, 0)[..., None, None]
    x, y = pixel_centres(source.size, device)
    u, v, z = (torch.addcmul(row[0] * x + row[2], row[3], surface.nearness).add_(row[1] * y) for row in matrix)
    ahead = z > 1e-3
    scale = z.clamp_(min=1e-3).reciprocal_()
    u, v, nearness = u.mul_(scale), v.mul_(scale), surface.nearness * scale

    # How each target coordinate changes along source x and y, on both sides of the pixel, following the surface.
    jacobian, reaches = [], []
    for row, position in zip(matrix, (u, v)):
        by_x, by_y, by_nearness = (
            torch.addcmul(row[i], position, matrix[2, i], value=-1).mul_(scale) for i in (0, 1, 3)
        )
        reach = torch.zeros_like(position)
        for flat, steps, axis in zip((by_x, by_y), surface.steps, (2, 1)):
            before, after = (torch.addcmul(flat, by_nearness, step) for step in sides(steps, axis))
            jacobian.append(before.lerp(after, 0.5))
            reach += torch.maximum(before.abs_(), after.abs_())
        reaches.append(reach.mul_(OVERLAP))
    ux, uy, vx, vy = jacobian
    area = (ux * vy).addcmul_(uy, vx, value=-1)
    drawn = ahead & (torch.maximum(*reaches) < LARGEST_REACH)
    facing = area > 0

    frames = len(source)
    frame = torch.arange(frames, device=device, dtype=torch.int32)[:, None, None]
    owner, pixel = cover(u, v, torch.where(drawn, reaches[0], -1), reaches[1], frame, target.size)
    # The back of a surface hides what is behind it, but loses to a front at about the same depth.
    rank = torch.where(facing, nearness, nearness * 0.97)
    winner = pick(nearest(owner, pixel, rank.flatten().index_select(0, owner), frames, target.size), size)

    support = (SHARP_AREA / area).clamp_(LEAST_SUPPORT, 1).mul_(surface.trust).mul_(facing)
    area = area.clamp_(min=1e-3)
    patch = winner.clamp(min=0).flatten()
    u, v, ux, uy, vx, vy, area, nearness, support, x, y = (
        values.flatten().index_select(0, patch).view(winner.shape)
        for values in (u, v, ux, uy, vx, vy, area, nearness, support, x.expand_as(u), y.expand_as(u))
    )
    centre_u, centre_v = pixel_centres(size, device)
    du, dv = centre_u * (target.size[0] / size[0]) - u, centre_v * (target.size[1] / size[1]) - v
    x += (vy * du).addcmul_(uy, dv, value=-1).div_(area).clamp_(-1, 1)
    y += (ux * dv).addcmul_(vx, du, value=-1).div_(area).clamp_(-1, 1)
    return Lookup(x.div_(source.size[0]), y.div_(source.size[1]), nearness, support.mul_(winner != NOTHING))
