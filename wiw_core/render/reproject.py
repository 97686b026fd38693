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
from ..images import pick, pixel_centres, size_of
from .outlines import Outlines
from .raster import NOTHING, DepthBuffer, runs
from .surface import AXES, RAMP_RADIUS, Surface, sides

OVERLAP = 0.51  # half a patch, and a little so that rounding opens no crack
LARGEST_REACH = 48  # target pixels; a patch larger than this is touching the lens
SHARP_AREA = 2.0  # target pixels that a source pixel can cover before its support falls
LEAST_SUPPORT = 0.25
FILLED_DOUBT = 0.5  # support lost where depth was unknown
GUESSED_DOUBT = 0.25  # and where it was guessed, once the camera travels
SLIDE = 1.5  # target pixels that two surfaces must slide past each other before their outline is doubted
DOUBT_CLOSING, DOUBT_OPENING = 1.5, 0.3  # an outline that is too near spills over what it covers, not what it uncovers
MOST_TRIM = 3  # source pixels
THICKNESS = 0.75  # an object is taken to be this deep, as a share of its width
GUARD = 0.5  # background given up around a silhouette, as a share of its likely error
SIDE_STEP = 3  # target pixels between the samples of an unseen side
YIELDING = 0.97  # what only hides things loses to a real surface at about its own depth


class Lookup(NamedTuple):
    """Maps [N, H, W] over the target's pixels."""

    u: Tensor  # source position, as shares of its width and height
    v: Tensor
    nearness: Tensor  # inverse depth in the target of what is there, even if it only hides; NOTHING where nothing is
    support: Tensor


class Patches(NamedTuple):
    """Maps [N, H, W] over the source's pixels: where each lands, in the target's pixels."""

    u: Tensor
    v: Tensor
    nearness: Tensor
    reach_u: Tensor  # negative for a patch that is not drawn
    reach_v: Tensor
    jacobian: list[Tensor]  # du/dx, du/dy, dv/dx, dv/dy
    area: Tensor  # negative when seen from behind


def _matrices(intrinsics: Tensor) -> Tensor:
    matrix = torch.eye(3, dtype=torch.float64).repeat(len(intrinsics), 1, 1)
    matrix[:, [0, 1, 0, 1], [0, 1, 2, 2]] = intrinsics.double()
    return matrix


def transfer_matrix(source: Camera, target: Camera) -> Tensor:
    """[N, 3, 4], taking a source (u, v, 1, nearness) to a multiple of the target's (u, v, 1). Sky needs no care."""
    move = between(target.c2w, source.c2w)[:, :3]
    move[:, :, :3] = move[:, :, :3] @ _matrices(source.intrinsics).inverse()
    return (_matrices(target.intrinsics) @ move).float()


def transfer(matrix: Tensor, x: Tensor, y: Tensor, nearness: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Target u, v and depth ratio (source over target; 0 behind the camera). `matrix` [3, 4, ...] broadcasts."""
    u, v, z = (torch.addcmul(row[0] * x + row[2], row[3], nearness).add_(row[1] * y) for row in matrix)
    scale = torch.threshold_(z, 1e-3, torch.inf).reciprocal_()
    return u.mul_(scale), v.mul_(scale), scale


def _project(surface: Surface, matrix: Tensor) -> Patches:
    matrix = matrix.permute(1, 2, 0)[..., None, None]
    u, v, scale = transfer(matrix, *pixel_centres(size_of(surface.nearness), matrix.device), surface.nearness)
    # How each target coordinate changes along source x and y, on both sides of the pixel, following the surface.
    jacobian, reaches = [], []
    for row, position in zip(matrix, (u, v)):
        *flat, by_nearness = (torch.addcmul(row[i], position, matrix[2, i], value=-1).mul_(scale) for i in (0, 1, 3))
        spans = []
        for level, steps, axis in zip(flat, surface.steps, AXES):
            before, after = (torch.addcmul(level, by_nearness, step) for step in sides(steps, axis))
            jacobian.append(before.lerp(after, 0.5))
            spans.append(torch.maximum(before.abs_(), after.abs_(), out=before))
        reaches.append(spans[0].add_(spans[1]).mul_(OVERLAP))
    area = (jacobian[0] * jacobian[3]).addcmul_(jacobian[1], jacobian[2], value=-1)
    reaches[0].masked_fill_((scale == 0) | (torch.maximum(*reaches) > LARGEST_REACH), -1)
    return Patches(u, v, scale.mul_(surface.nearness), reaches[0], reaches[1], jacobian, area)


def _doubt_outlines(
    surface: Surface, outlines: Outlines, patches: Patches, matrix: Tensor, focal: Tensor, buffer: DepthBuffer
) -> Tensor:
    """Draw the unseen sides of objects into `buffer`, and return the source pixels that are no evidence.

    Where an object slides over its background, the pixels along its outline hold the colours of both. Its side,
    which the source never saw, must hide what lies behind it. Neither matters to a camera that only turns.
    """
    height, width = surface.nearness.shape[1:]
    front, outwards, extent = outlines
    near, far = surface.nearness.take(front), surface.nearness.take(front + outwards)
    frame = front // (height * width)
    x, y, matrix = front % width + 0.5, front // width % height + 0.5, matrix[frame].permute(1, 2, 0)
    u, v, nearness, reach_u, reach_v = (values.take(front) for values in patches[:5])
    behind_u, behind_v, _ = transfer(matrix, x, y, far)
    gap = torch.where(outwards.abs() == 1, behind_u - u, behind_v - v) * outwards.sign()
    sliding = torch.hypot(behind_u - u, behind_v - v) > SLIDE

    back = torch.maximum(far, near / (1 + THICKNESS * extent / focal[frame]))
    back_u, back_v, scale = transfer(matrix, x, y, back)
    du, dv = back_u - u, back_v - v
    # The last b pixels of a round object of width w span about √(w b) in depth, and parallax turns that into error.
    parallax = torch.hypot(du, dv) / (near / back.clamp(min=1e-12) - 1).clamp(min=1e-6) / focal[frame]
    blur = torch.where(surface.guessed.take(front), RAMP_RADIUS, 1)
    error = (torch.where(gap < -SLIDE, DOUBT_CLOSING, DOUBT_OPENING) * parallax * (extent * blur).sqrt()).nan_to_num(
        0
    ).minimum(extent / 4).clamp(max=MOST_TRIM) * sliding
    counts = (torch.hypot(du, dv) / SIDE_STEP).ceil().clamp(1, 256).int() * (sliding & (reach_u >= 0) & (scale > 0))
    side, step = runs(counts)
    share, half = (step + 0.5) / counts[side], 0.5 / counts.clamp(min=1)
    buffer.draw(
        u[side] + share * du[side],
        v[side] + share * dv[side],
        (reach_u + GUARD * error + half * du.abs())[side],
        (reach_v + GUARD * error + half * dv.abs())[side],
        YIELDING * nearness[side].lerp((back * scale)[side], share),
        frame[side].int(),
        hides_only=True,
    )
    trimmed, inwards = runs(error.int())
    return torch.cat(((front + outwards)[gap > SLIDE], front[trimmed] - inwards * outwards[trimmed]))


def _trust(surface: Surface, matrix: Tensor) -> Tensor:
    parallax = matrix[:, :2, 3].norm(dim=1) * surface.nearness.mean((1, 2))
    guessing = GUESSED_DOUBT * (parallax / SLIDE).clamp(max=1)[:, None, None]
    return (1 - guessing * surface.guessed).mul_(1 - FILLED_DOUBT * surface.filled)


def reproject(surface: Surface, outlines: Outlines, source: Camera, target: Camera, size: Size) -> Lookup:
    """Visibility is solved at `target.size`, and the lookup is given at `size`, which may be finer."""
    device = surface.nearness.device
    matrix = transfer_matrix(source, target).to(device)
    patches = _project(surface, matrix)
    facing = (patches.area > 0).float()
    buffer = DepthBuffer(len(source), target.size, device)
    frame = torch.arange(len(source), device=device, dtype=torch.int32)[:, None, None]
    rank = patches.nearness * (YIELDING + (1 - YIELDING) * facing)
    buffer.draw(patches.u, patches.v, patches.reach_u, patches.reach_v, rank, frame)
    doubted = _doubt_outlines(surface, outlines, patches, matrix, source.intrinsics[:, 0].to(device), buffer)

    area = patches.area.clamp_(min=1e-3)
    support = (SHARP_AREA / area).clamp_(LEAST_SUPPORT, 1).mul_(_trust(surface, matrix)).mul_(facing)
    support.view(-1)[doubted] = 0
    winner, nearness = (pick(each, size) for each in buffer.result())
    patch = winner.clamp(min=0).flatten()
    x, y = pixel_centres(source.size, device)
    u, v, ux, uy, vx, vy, area, support, x, y = (
        values.expand_as(area).flatten().index_select(0, patch).view(winner.shape)
        for values in (patches.u, patches.v, *patches.jacobian, area, support, x, y)
    )
    centre_u, centre_v = pixel_centres(size, device)
    du, dv = u.sub_(centre_u * (target.size[0] / size[0])), v.sub_(centre_v * (target.size[1] / size[1]))
    x -= vy.mul_(du).addcmul_(uy, dv, value=-1).div_(area).clamp_(-1, 1)
    y -= ux.mul_(dv).addcmul_(vx, du, value=-1).div_(area).clamp_(-1, 1)
    return Lookup(x.div_(source.size[0]), y.div_(source.size[1]), nearness, support.mul_(winner != NOTHING))
