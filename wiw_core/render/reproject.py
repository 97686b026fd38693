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
from .fragments import torn_off
from .outlines import MIN_SLIDE, continue_past_border, resolve_outlines
from .raster import NOTHING, OCCLUDER_BIAS, DepthBuffer
from .surface import AXES, Surface, pushed_back, sides
from .trust import MIN_SUPPORT, DepthError

OVERLAP = 0.51  # half a patch, and a little so that rounding opens no crack
MAX_REACH = 48  # target pixels; a patch larger than this is touching the lens
SHARP_AREA = 2.0  # target pixels that a source pixel can cover before its support falls
FILLED_PENALTY = 0.625  # the fraction of its support that a pixel of unknown depth loses, once the camera has travelled
BORDER_SLACK = 0.1  # source pixels by which a lookup may fall outside the frame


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
    travel = matrix[:2, 3].norm(dim=0) * surface.inverse_depth.mean((1, 2))
    return 1 - FILLED_PENALTY * (travel / MIN_SLIDE).clamp(max=1)[:, None, None] * surface.filled


def _parallax(surface: Surface, matrix: Tensor) -> Tensor:
    """The target pixels that each source pixel moves for each unit of its inverse depth."""
    matrix, centres = matrix[..., None, None], pixel_centres(size_of(surface.inverse_depth), matrix.device)
    *position, scale = transfer(matrix, *centres, surface.inverse_depth)
    along_u, along_v = (torch.addcmul(row[3], each, matrix[2, 3], value=-1) for row, each in zip(matrix, position))
    return along_u.square_().addcmul_(along_v, along_v).sqrt_().mul_(scale)


def reproject(surface: Surface, source: Camera, target: Camera, size: Size, error: DepthError | None) -> Lookup:
    """Visibility is solved at `target.size`, and the lookup is given at `size`, which may be finer.

    With no `error`, the surface's depth is trusted at any parallax.
    """
    device = surface.inverse_depth.device
    matrix = transfer_matrix(source, target, device)
    most_support = torch.ones_like(surface.inverse_depth)
    if surface.is_estimated:
        parallax = _parallax(surface, matrix)
        if error is not None:
            most_support = error.trust(parallax * (size[0] / target.size[0]))
        if (torn := torn_off(surface.inverse_depth, parallax)).any():
            surface, most_support = pushed_back(surface, torn), most_support.masked_fill_(torn, 0)
    patches = _project(surface, matrix)
    facing = (patches.area > 0).float()
    buffer = DepthBuffer(len(source), target.size, device)
    frame = torch.arange(len(source), device=device, dtype=torch.int32)[:, None, None]
    rank = patches.inverse_depth * (OCCLUDER_BIAS + (1 - OCCLUDER_BIAS) * facing)
    buffer.draw(patches.u, patches.v, patches.reach_u, patches.reach_v, rank, frame)
    unreliable = resolve_outlines(
        surface, matrix, source.intrinsics[:, 0].to(device), (patches.reach_u, patches.reach_v), buffer
    )
    # These hide only the frame's own pixels. Other frames may have seen how the objects really go on.
    outside = DepthBuffer(len(source), target.size, device)
    continue_past_border(surface, matrix, (patches.reach_u, patches.reach_v), outside)

    area = patches.area.clamp_(min=1e-3)
    support = (SHARP_AREA / area).clamp_(MIN_SUPPORT, 1).mul_(_depth_confidence(surface, matrix)).mul_(facing)
    support.clamp_(max=most_support).view(-1)[unreliable] = 0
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
    support = pick(support.mul_((winner != NOTHING) & (outside.result()[1] <= inverse_depth)), size)
    for position, length in zip((x, y), source.size):  # a patch's rectangle reaches past a slanted border
        support.masked_fill_((position - 0.5).abs_() > 0.5 + BORDER_SLACK / length, 0)
    return Lookup(x, y, pick(inverse_depth, size), support)
