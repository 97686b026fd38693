"""Paper eq. 2: find, for each target pixel, the place in a source frame that it sees.

Each source pixel is a small patch of surface. It is projected with its Jacobian, so patches tile the target
without cracks at any magnification, and never join across a depth edge.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.reprojection import transfer, transfer_matrix
from ..grid import Size
from ..images import pick, pixel_centres, size_of
from .outlines import MIN_SLIDE, resolve_outlines
from .raster import NOTHING, OCCLUDER_BIAS, DepthBuffer
from .surface import AXES, Surface, sides

OVERLAP = 0.51  # half a patch, and a little so that rounding opens no crack
MAX_REACH = 48  # target pixels; a patch larger than this is touching the lens
SHARP_AREA = 2.0  # target pixels that a source pixel can cover before its support falls
MIN_SUPPORT = 0.25  # a magnified patch is blurred, but still shows the right colour
FILLED_PENALTY = 0.5  # the fraction of its support that a pixel loses if its depth was unknown
GUESSED_PENALTY = 0.25  # the fraction lost if its depth was guessed, once the camera has travelled


class Lookup(NamedTuple):
    """Maps [N, H, W] over the target's pixels."""

    u: Tensor  # source position, as fractions of its width and height
    v: Tensor
    inverse_depth: Tensor  # in the target, also of surfaces that only hide others; NOTHING where nothing was drawn
    support: Tensor


class Patches(NamedTuple):
    """Maps [N, H, W] over the source's pixels: where each lands, in the target's pixels."""

    u: Tensor
    v: Tensor
    inverse_depth: Tensor
    reach_u: Tensor  # negative for a patch that is not drawn
    reach_v: Tensor
    jacobian: list[Tensor]  # du/dx, du/dy, dv/dx, dv/dy
    area: Tensor  # negative when seen from behind


def _project(surface: Surface, matrix: Tensor) -> Patches:
    matrix = matrix[..., None, None]
    u, v, scale = transfer(matrix, *pixel_centres(size_of(surface.inverse_depth), matrix.device), surface.inverse_depth)
    # How each target coordinate changes along source x and y, on both sides of the pixel, following the surface.
    jacobian, reaches = [], []
    for row, position in zip(matrix, (u, v)):
        *flat, by_inverse_depth = (
            torch.addcmul(row[i], position, matrix[2, i], value=-1).mul_(scale) for i in (0, 1, 3)
        )
        spans = []
        for level, steps, axis in zip(flat, surface.steps, AXES):
            before, after = (torch.addcmul(level, by_inverse_depth, step) for step in sides(steps, axis))
            jacobian.append(before.lerp(after, 0.5))
            spans.append(torch.maximum(before.abs_(), after.abs_(), out=before))
        reaches.append(spans[0].add_(spans[1]).mul_(OVERLAP))
    area = (jacobian[0] * jacobian[3]).addcmul_(jacobian[1], jacobian[2], value=-1)
    reaches[0].masked_fill_((scale == 0) | (torch.maximum(*reaches) > MAX_REACH), -1)
    return Patches(u, v, scale.mul_(surface.inverse_depth), reaches[0], reaches[1], jacobian, area)


def _depth_confidence(surface: Surface, matrix: Tensor) -> Tensor:
    parallax = matrix[:2, 3].norm(dim=0) * surface.inverse_depth.mean((1, 2))
    guessing = GUESSED_PENALTY * (parallax / MIN_SLIDE).clamp(max=1)[:, None, None]
    return (1 - guessing * surface.guessed).mul_(1 - FILLED_PENALTY * surface.filled)


def reproject(surface: Surface, source: Camera, target: Camera, size: Size) -> Lookup:
    """Visibility is solved at `target.size`, and the lookup is given at `size`, which may be finer."""
    device = surface.inverse_depth.device
    matrix = transfer_matrix(source, target, device)
    patches = _project(surface, matrix)
    facing = (patches.area > 0).float()
    buffer = DepthBuffer(len(source), target.size, device)
    frame = torch.arange(len(source), device=device, dtype=torch.int32)[:, None, None]
    rank = patches.inverse_depth * (OCCLUDER_BIAS + (1 - OCCLUDER_BIAS) * facing)
    buffer.draw(patches.u, patches.v, patches.reach_u, patches.reach_v, rank, frame)
    unreliable = resolve_outlines(
        surface, matrix, source.intrinsics[:, 0].to(device), (patches.reach_u, patches.reach_v), buffer
    )

    area = patches.area.clamp_(min=1e-3)
    support = (SHARP_AREA / area).clamp_(MIN_SUPPORT, 1).mul_(_depth_confidence(surface, matrix)).mul_(facing)
    support.view(-1)[unreliable] = 0
    winner, inverse_depth = buffer.result()
    patch = winner.clamp(min=0).flatten()
    u, v, ux, uy, vx, vy, area, support, x, y = (
        values.expand_as(area).flatten().index_select(0, patch).view(winner.shape)
        for values in (patches.u, patches.v, *patches.jacobian, area, support, *pixel_centres(source.size, device))
    )
    centre_u, centre_v = pixel_centres(size, device)
    du = pick(u, size).sub_(centre_u * (target.size[0] / size[0]))
    dv = pick(v, size).sub_(centre_v * (target.size[1] / size[1]))

    def within_patch(centre: Tensor, by_u: Tensor, by_v: Tensor, length: int) -> Tensor:
        shift = pick(by_u / area, size).mul_(du).addcmul_(pick(by_v / area, size), dv).clamp_(-1, 1)
        return shift.add_(pick(centre, size)).div_(length)

    x, y = within_patch(x, -vy, uy, source.size[0]), within_patch(y, vx, -ux, source.size[1])
    return Lookup(x, y, pick(inverse_depth, size), pick(support.mul_(winner != NOTHING), size))
