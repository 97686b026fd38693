"""Carry pixels from one camera to another by their inverse depth, so that sky needs no special care."""

import torch
from torch import Tensor

from .camera import Camera
from .poses import between

MIN_DEPTH_RATIO = 1e-3  # target depth over source depth, below which a point counts as behind the target camera
EDGE_INSET = 0.01  # pixels, so that a position on the right or bottom edge rounds down to the last pixel


def _matrices(intrinsics: Tensor) -> Tensor:
    matrix = torch.eye(3, dtype=torch.float64).repeat(len(intrinsics), 1, 1)
    matrix[:, [0, 1, 0, 1], [0, 1, 2, 2]] = intrinsics.double()
    return matrix


def transfer_matrix(source: Camera, target: Camera, device: torch.device) -> Tensor:
    """[3, 4, N], taking a source (u, v, 1, inverse depth) to a multiple of the target's (u, v, 1).

    Either camera may have a single frame.
    """
    move = between(target.c2w, source.c2w)[:, :3]
    move[:, :, :3] = move[:, :, :3] @ _matrices(source.intrinsics).inverse()
    return (_matrices(target.intrinsics) @ move).float().permute(1, 2, 0).contiguous().to(device)


def transfer(matrix: Tensor, x: Tensor, y: Tensor, inverse_depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Target u, v and depth ratio (source over target; 0 behind the camera). `matrix` [3, 4, ...] broadcasts."""
    u, v, z = (torch.addcmul(row[0] * x + row[2], row[3], inverse_depth).add_(row[1] * y) for row in matrix)
    scale = torch.threshold_(z, MIN_DEPTH_RATIO, torch.inf).reciprocal_()
    return u.mul_(scale), v.mul_(scale), scale


def pixel_index(u: Tensor, v: Tensor, scale: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """For the results of `transfer`: each pixel's flat index, clamped to the frame, and whether it was inside."""
    column, row = u.clamp(0, size[0] - EDGE_INSET), v.clamp(0, size[1] - EDGE_INSET)
    return row.long().mul_(size[0]).add_(column.long()), (column == u) & (row == v) & (scale > 0)
