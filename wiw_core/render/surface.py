"""Prepare depth maps for warping: fill what is unknown, make soft edges sharp, and find where surfaces part."""

import itertools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..grid import Size
from ..images import dilate, erode, pick, stretch
from .fill import fill_from_behind

# Slopes and steps are fractions of the inverse depth.
EDGE = 0.03  # a step that exceeds the surface's own slope by this much separates two surfaces
BANDING = 0.015  # as a fraction of the frame's mean inverse depth: smaller steps are the rounding of 8-bit depth
BLURRED = 0.12  # a depth map counts as blurred when this fraction of its steep steps continues for a second pixel
# A network's edges can be nearly sharp. Sensors and stereo stay below the first of these, and renders below the second.
ESTIMATED_BLUR, KNOWN_ESTIMATED_BLUR = 0.065, 0.04
RIDGE = 0.008  # the slope at the middle of a blurred edge
RAMP = 0.004  # the slope at the foot of a blurred edge
NOISE = 0.05  # the largest step that can be noise in a soft map
# Pixels between the neighbours that each pass averages; the last pass smooths what the wide ones leave.
DENOISE_OFFSETS = (1, 2, 3, 1)
RAMP_RADIUS = 4  # pixels that a network's blur reaches on each side of an edge
MIN_BLURRED_AREA = 0.002  # the fraction of a frame that lies on blurred edges, if its depth is estimated
DIFFUSION = 0.3  # the fraction of their difference by which two neighbours approach; near 1/3 is a three-pixel mean
ENLARGED_EDGE = 4 * EDGE  # the range within 3x3 pixels that marks an edge; a slope adds up over several steps there

AXES = (2, 1)  # of maps [N, H, W]: along x, then along y


class Surface(NamedTuple):
    inverse_depth: Tensor  # [N, H, W]; 0 is sky
    filled: Tensor  # [N, H, W]: the depth was unknown
    guessed: Tensor  # [N, H, W]: it was unknown, or taken off a blurred edge
    is_estimated: bool  # the depth is a network's, and not measured or rendered
    steps: list[Tensor]  # for each of AXES, the change from the pixel before; one longer, and 0 at borders and edges
    edges: list[Tensor]  # for each of AXES, where those steps part two surfaces


def _padded(maps: Tensor, axis: int) -> Tensor:
    return F.pad(maps, (1, 1) if axis == 2 else (0, 0, 1, 1))


def sides(steps: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """For each pixel, the step that leads to it and the step that leaves it."""
    length = steps.shape[axis] - 1
    return steps.narrow(axis, 0, length), steps.narrow(axis, 1, length)


def _minmod(first: Tensor, second: Tensor) -> Tensor:
    """The smaller of two slopes, or 0 if they disagree in sign."""
    return first.clamp(second.clamp(max=0), second.clamp(min=0))


def _slopes(inverse_depth: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Steps between pixels, and the slope that each pixel has on both its sides."""
    steps = _padded(inverse_depth.diff(dim=axis), axis)
    return steps, _minmod(*sides(steps, axis))


def _denoised(inverse_depth: Tensor) -> Tensor:
    """Average out noise, banding and a codec's ringing, which parallax would turn into ragged outlines.

    Only neighbours on the same surface count, so edges stay sharp.
    """
    limit, inverse_depth = NOISE * inverse_depth, inverse_depth.clone()
    for offset, axis in itertools.product(DENOISE_OFFSETS, AXES):
        if (length := inverse_depth.shape[axis] - offset) > 0:
            before, after = inverse_depth.narrow(axis, 0, length), inverse_depth.narrow(axis, offset, length)
            flow = after - before
            flow.mul_(flow.abs() < limit.narrow(axis, 0, length))
            before.add_(flow, alpha=DIFFUSION), after.sub_(flow, alpha=DIFFUSION)
    return inverse_depth


def _steepness(inverse_depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each pixel's largest step and its slope, and for each frame the fraction of its steep steps that continues."""
    steps, slopes = zip(*(_slopes(inverse_depth, axis) for axis in AXES))
    steepest = torch.maximum(*(torch.maximum(*sides(each.abs_(), axis)) for each, axis in zip(steps, AXES)))
    slope = torch.maximum(slopes[0].abs_(), slopes[1].abs_())
    # Blur belongs to the whole map. The sky's outline is left out, since it is often cut in afterwards.
    weight = steepest * (erode(inverse_depth, 1) > 0)
    return steepest, slope, (weight * slope).sum((1, 2)) / (weight * steepest).sum((1, 2))


def looks_estimated(depth: Tensor) -> bool:
    """Whether z-depth [N, h, w] has a network's blurred edges. Bare planes have no edges, and so count as exact."""
    inverse_depth = depth.float().reciprocal().where(depth > 0, 0)
    steepest, slope, blur = _steepness(inverse_depth)
    bends = (steepest - slope > RIDGE * inverse_depth) & (erode(inverse_depth, 1) > 0)
    return bool(blur.nanmean() > ESTIMATED_BLUR and bends.sum() > MIN_BLURRED_AREA * bends.numel())


def sharpen(inverse_depth: Tensor, radius: int, min_blur: float) -> tuple[Tensor, Tensor]:
    """Give each pixel on a blurred edge the depth of the surface on its side, and say which pixels those were.

    A blurred edge is a narrow ridge in the slope. A steep plane is a wide one, and a sharp edge is a single step.
    """
    steepest, slope, blur = _steepness(inverse_depth)
    blurred = blur > min_blur
    if not blurred.any():
        return inverse_depth, torch.zeros_like(inverse_depth, dtype=torch.bool)
    plane = dilate(erode(slope, radius + 2), radius + 2)
    ridge = (slope - plane > RIDGE * inverse_depth) & blurred[:, None, None]
    # The nearer half of a ramp bulges above its surroundings, and the farther half sags. A plane does neither.
    around = F.pad(inverse_depth, (2, 2, 2, 2), mode="replicate")
    bulge = (4 * inverse_depth).sub_(around[:, 4:, 2:-2]).sub_(around[:, :-4, 2:-2])
    bulge.sub_(around[:, 2:-2, 4:]).sub_(around[:, 2:-2, :-4])
    steep = (slope - plane > RAMP * inverse_depth) | (steepest - plane > EDGE * inverse_depth)
    ramp = dilate(ridge, radius) & steep & dilate(bulge.abs() > slope / 2, 1)
    upper = bulge > 1e-3 * slope
    rising, falling = (ramp & upper).float(), (ramp & ~upper).float()
    for _ in range(radius):
        inverse_depth = inverse_depth.lerp(dilate(inverse_depth, 1), rising).lerp_(erode(inverse_depth, 1), falling)
    return torch.where(blurred[:, None, None], _denoised(inverse_depth), inverse_depth), ramp


def _parted(inverse_depth: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """A surface's `steps` and `edges`."""
    floor = BANDING * inverse_depth.mean((1, 2), keepdim=True)
    joined, edges = [], []
    for axis in AXES:
        # A plane is linear in inverse depth, so however steep it is, its steps last.
        steps, slope = _slopes(inverse_depth, axis)
        lasting = _padded(_minmod(*sides(slope, axis)), axis)
        allowed = _padded(torch.maximum(*sides(inverse_depth, axis)), axis).mul_(EDGE).clamp_(min=floor)
        edges.append(lasting.sub_(steps).abs_() > allowed)
        joined.append(steps.masked_fill_(edges[-1], 0))
    return joined, edges


def pushed_back(surface: Surface, region: Tensor) -> Surface:
    """The surface with `region` [N, H, W] at the depth of what lies behind it."""
    inverse_depth = fill_from_behind(surface.inverse_depth[..., None], ~region, surface.inverse_depth)[..., 0]
    steps, edges = _parted(inverse_depth := inverse_depth.contiguous())
    return surface._replace(inverse_depth=inverse_depth, steps=steps, edges=edges)


def prepare(depth: Tensor, size: Size, is_estimated: bool = False) -> Surface:
    """From z-depth [N, h, w], in which anything but a positive number is unknown."""
    enlargement = max(1.0, size[0] / depth.shape[2])
    depth = (depth if enlargement > 1 else pick(depth, size)).float()
    known = depth > 0
    inverse_depth = depth.reciprocal()
    if not known.all():
        inverse_depth.masked_fill_(~known, 0)
        inverse_depth = fill_from_behind(inverse_depth[..., None], known, inverse_depth)[..., 0]
    inverse_depth, guessed = sharpen(inverse_depth, RAMP_RADIUS, KNOWN_ESTIMATED_BLUR if is_estimated else BLURRED)
    if enlargement > 1:  # a bilinear blend gives smooth outlines, so long as no value stays between two surfaces
        low, high, inverse_depth = (
            pick(erode(inverse_depth, 1), size),
            pick(dilate(inverse_depth, 1), size),
            stretch(inverse_depth, size),
        )
        inverse_depth = torch.where(
            high - low > ENLARGED_EDGE * high, torch.where(2 * inverse_depth > low + high, high, low), inverse_depth
        )

    return Surface(
        inverse_depth, pick(~known, size), pick(guessed | ~known, size), is_estimated, *_parted(inverse_depth)
    )
