"""Find the pixels that are unreliable where an object slides over its background, and draw its unseen side.

The pixels along an outline hold the colours of both sides, and their depth is the least certain. The object's side,
which the source never saw, must hide what lies behind it. None of this matters to a camera that only turns.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.reprojection import transfer
from .raster import OCCLUDER_BIAS, DepthBuffer, runs
from .surface import RAMP_RADIUS, Surface

MIN_SLIDE = 1.5  # target pixels that two surfaces must slide past each other before their outline is unreliable
WIDE_GAP = 24  # target pixels; beside a gap wider than this, one more pixel of background is dropped
FLAT_THICKNESS = 0.75  # a flat-fronted object is taken to be this deep, as a fraction of its width
# Factors on an outline's error where it covers and where it uncovers background. Only the first hides real pixels.
ERROR_CLOSING, ERROR_OPENING = 1.5, 0.3
MAX_TRIM = 3  # source pixels that may be cut from an object's rim
SHRUNK_REACH = 0.45  # target pixels: a source pixel reaches just over a half when the picture keeps its size
GUARD = 0.5  # the background that is dropped round a silhouette, as a fraction of its likely error
# Each pair is a fraction along a run of pixels, and a circle's diameter over its chord at that fraction. The second
# probe is near the outline, so it stays within an object that touches a larger one.
CHORDS = ((1 / 2, 1.0), (1 / 6, 1.34))
MIN_ROUNDNESS = 0.5  # the roundness from which a part of a run is taken for an object of its own
MAX_COVERED = 16  # source pixels for which the background is taken to go on behind an object
SIDE_STEP = 3  # target pixels between the samples of an unseen side
MAX_SIDE_SAMPLES = 256  # bounds the work for a side that passes close to the lens
MAX_TRIM_FRACTION = 0.25  # of an object's width, so that thin things are never trimmed away
MIN_BULGE = 1.005  # the middle of a round part must be this many times nearer than its end, which noise is not
ROUND_WIDTH_OVER_DEPTH = 3  # seen from the side, a round object hides a third of its width behind its outline
COVERED_DEPTH = 4  # the side of what an object covers is taken to be this many times as deep as it is wide
CUT_OVER_WIDTH = 1.0  # an object that the border cuts is taken to go on outside by this much of the cut's length
MAX_CUT_REACH = 0.12  # and by no more than this fraction of the frame's longer side
CUT_SPREAD = 0.6  # it widens by this fraction on the way, as a ball does
MIN_CUT_STEP = 1.15  # it is this many times nearer than what is beside it on the border


Projected = tuple[Tensor, Tensor, Tensor]  # u, v and inverse depth in the target


class Outlines(NamedTuple):
    """One entry for each pair of neighbouring pixels on different surfaces. Pixels are flat indices."""

    front: Tensor  # the pixel on the nearer surface
    outwards: Tensor  # what to add to get the one behind
    width: Tensor  # of the nearer surface, in pixels
    roundness: Tensor  # how far its middle bulges: 0 for a flat front, 1 for a ball


def _breaks(edges: Tensor) -> Tensor:
    """Sorted flat indices of the edges along the last axis, with both ends of every line counting as one."""
    edges = edges.clone(memory_format=torch.contiguous_format)
    edges[..., 0] = edges[..., -1] = True
    return edges.flatten().nonzero()[:, 0]


def find_outlines(surface: Surface, focal: Tensor) -> Outlines:
    """An object's width is the shortest of a few runs of joined pixels: inwards from its outline, and across that."""
    height, width = surface.inverse_depth.shape[1:]
    inverse_depth = surface.inverse_depth.flatten()
    breaks = [_breaks(surface.edges[0]), _breaks(surface.edges[1].mT)]
    layouts = ((width, height, 1, width), (height, width, width, 1))
    found = []
    for along, across, (length, lines, stride, line_stride) in zip(breaks, breaks[::-1], layouts):
        position = along % (length + 1)
        entry = ((position > 0) & (position < length)).nonzero()[:, 0]
        position, line = position[entry], along[entry] // (length + 1)
        frame, line = line // lines, line % lines
        after = frame * height * width + position * stride + line * line_stride
        inwards = torch.where(inverse_depth[after] > inverse_depth[after - stride], 1, -1)
        front, run = after - stride * (inwards < 0), (along[entry + inwards] - along[entry]).abs()
        extent = run
        for fraction, widening in CHORDS:
            inside = position - (inwards < 0).long() + inwards * (run * fraction).long()
            crossing = torch.searchsorted(across, (frame * length + inside) * (lines + 1) + line, right=True)
            extent = extent.minimum(((across[crossing] - across[crossing - 1]) * widening).long())
        whole, roundness = extent, torch.zeros_like(focal[frame])
        for span in (whole, whole * 2 // 3, whole // 3):
            middle, end = (
                inverse_depth[front + inwards * stride * steps.clamp(min=0)] for steps in (span // 2, span - 1)
            )
            rounder = 2 * (2 * middle / (inverse_depth[front] + end) - 1) * focal[frame] / span.clamp(min=1)
            # A round thing that touches another is round over only a part of the run, and falls away at both its ends.
            part = (
                (rounder > roundness.clamp(min=MIN_ROUNDNESS)) & (span > 2 * RAMP_RADIUS) & (middle > end * MIN_BULGE)
            )
            better = part | (span is whole)
            extent, roundness = span.where(better, extent), rounder.where(better, roundness)
        found.append((front, -inwards * stride, extent, roundness))
    return Outlines(*(torch.cat(parts) for parts in zip(*found)))


def _draw_strips(
    buffer: DepthBuffer, start: Projected, end: Projected, reaches: tuple[Tensor, Tensor], frame: Tensor, wanted: Tensor
) -> None:
    """Straight strips in the target that hide what is behind them and show nothing."""
    (u, v, inverse_depth), (end_u, end_v, end_inverse_depth) = start, end
    du, dv = end_u - u, end_v - v
    counts = (torch.hypot(du, dv) / SIDE_STEP).ceil().clamp(1, MAX_SIDE_SAMPLES).int() * (
        wanted & (end_inverse_depth > 0)
    )
    strip, step = runs(counts)
    fraction, half = (step + 0.5) / counts[strip], 0.5 / counts.clamp(min=1)
    buffer.draw(
        u[strip] + fraction * du[strip],
        v[strip] + fraction * dv[strip],
        (reaches[0] + half * du.abs())[strip],
        (reaches[1] + half * dv.abs())[strip],
        OCCLUDER_BIAS * inverse_depth[strip].lerp(end_inverse_depth[strip], fraction),
        frame[strip].int(),
        hides_only=True,
    )


def resolve_outlines(
    surface: Surface, matrix: Tensor, focal: Tensor, reaches: tuple[Tensor, Tensor], buffer: DepthBuffer
) -> Tensor:
    """Draw the unseen sides of objects into `buffer`, and return the source pixels that are no evidence.

    `reaches` are the half sizes of the source's pixels in the target, and `focal` [N] the source's focal length.
    """
    height, width = surface.inverse_depth.shape[1:]
    front, outwards, extent, roundness = find_outlines(surface, focal)
    near, far = surface.inverse_depth.take(front), surface.inverse_depth.take(front + outwards)
    frame = front // (height * width)
    x, y, matrix, focal = front % width + 0.5, front // width % height + 0.5, matrix[..., frame], focal[frame]
    reach_u, reach_v = (reach.take(front) for reach in reaches)

    def projected(inverse_depth: Tensor, along: Tensor | int = 0) -> Projected:
        u, v, scale = transfer(matrix, x + along, y, inverse_depth)
        return u, v, inverse_depth * scale

    (u, v, _), (behind_u, behind_v, _) = projected(near), projected(far)
    gap = torch.where(outwards.abs() == 1, behind_u - u, behind_v - v) * outwards.sign()
    sliding = (torch.hypot(behind_u - u, behind_v - v) > MIN_SLIDE) & (reach_u >= 0)
    # Target pixels moved for each source pixel's length of depth: about the sine of the angle between the two views.
    nudged_u, nudged_v, _ = projected(near / (1 + 1 / focal))
    parallax = torch.hypot(nudged_u - u, nudged_v - v)

    # A round object's outline is already at its widest, so its back shows only as the view swings round it.
    flatness = (1 - roundness).clamp(0, 1)
    thickness = extent * (FLAT_THICKNESS * flatness**2 + parallax.clamp(max=1) / ROUND_WIDTH_OVER_DEPTH)
    back = torch.maximum(far, near / (1 + thickness / focal))
    # The last b pixels of a round object of width w span about √(w b) in depth, and parallax turns that into error.
    blur = torch.where(surface.guessed.take(front), RAMP_RADIUS, 1)
    error = torch.where(gap < -MIN_SLIDE, ERROR_CLOSING, ERROR_OPENING) * parallax * (extent * blur).sqrt()
    error = error.minimum(extent * MAX_TRIM_FRACTION).clamp(max=MAX_TRIM) * sliding

    guarded = (reach_u + GUARD * error, reach_v + GUARD * error)
    _draw_strips(buffer, projected(near), projected(back), guarded, frame, sliding)
    # What a thin object covers goes on behind it, and may end there with a side of its own.
    span = extent.clamp(max=MAX_COVERED)
    under = (projected(far, outwards), projected(far / (1 + COVERED_DEPTH * span / focal), -outwards * span))
    _draw_strips(buffer, *under, (reach_u, reach_v), frame, sliding & (outwards.abs() == 1))
    # Where the picture shrinks, a target pixel on the rim takes in background that is no longer beside it.
    is_mixed = sliding & (reach_u < SHRUNK_REACH) & (reach_v < SHRUNK_REACH) & (extent * MAX_TRIM_FRACTION >= 1)
    trimmed, inwards = runs(error.int().maximum(is_mixed.int()))
    # A network's outline is often a pixel or two inside the object's, which leaves its colours on the background.
    spoilt, beyond = runs(
        ((gap > MIN_SLIDE).int() + (gap > WIDE_GAP) * (surface.guessed.take(front) | surface.is_estimated)).int()
    )
    behind = (front[spoilt] + (1 + beyond) * outwards[spoilt]).clamp(0, surface.inverse_depth.numel() - 1)
    return torch.cat((behind, front[trimmed] - inwards * outwards[trimmed]))


def continue_past_border(surface: Surface, matrix: Tensor, reaches: tuple[Tensor, Tensor], buffer: DepthBuffer) -> None:
    """Draw the rest of each object that the frame's border cuts, which hides background once the camera pulls back."""
    count, height, width = surface.inverse_depth.shape
    pixels = torch.arange(surface.inverse_depth.numel(), device=matrix.device).view(count, height, width)
    borders = (
        (pixels[:, [0, -1]], surface.edges[0][:, [0, -1]], (0, 1)),
        (pixels[..., [0, -1]].mT, surface.edges[1][..., [0, -1]].mT, (1, 0)),
    )
    for border, edges, (along_x, along_y) in borders:  # each is [N, 2, length], and its edges are one longer
        length, inverse_depth = border.shape[2], surface.inverse_depth.take(border)
        position = torch.arange(length + 1, device=matrix.device)
        first = (position * edges).cummax(2).values[..., :-1]
        last = position.where(edges, length).flip(2).cummin(2).values.flip(2)[..., 1:] - 1
        ends, beside = (
            torch.stack([inverse_depth.gather(2, each.clamp(0, length - 1)) for each in pair])
            for pair in ((first, last), (first - 1, last + 1))
        )
        # Far along from its outline, a run has more likely become the floor or a wall.
        reach = (CUT_OVER_WIDTH * (last - first + 1)).clamp(max=MAX_CUT_REACH * max(width, height))
        from_ends = torch.stack((position[:-1] - first, last - position[:-1]))
        is_cut = ((ends > MIN_CUT_STEP * beside) & (from_ends <= 2 * reach)).any(0)
        pixel, inverse_depth = border[is_cut], inverse_depth[is_cut]
        outwards = (reach * reach.new_tensor([[-1], [1]]))[is_cut]
        frame, x, y = pixel // (height * width), pixel % width + 0.5, pixel // width % height + 0.5

        sideways = (CUT_SPREAD * (from_ends[0].minimum(reach) - from_ends[1].minimum(reach)) / 2)[is_cut]
        start, end = (
            transfer(
                matrix[..., frame],
                x + along_x * out + along_y * side,
                y + along_y * out + along_x * side,
                inverse_depth,
            )
            for out, side in ((outwards.sign(), 0), (outwards, sideways))
        )
        reach_u, reach_v = ((1 + CUT_SPREAD) * each.take(pixel) for each in reaches)
        strips = ((u, v, inverse_depth * scale) for u, v, scale in (start, end))
        _draw_strips(buffer, next(strips), next(strips), (reach_u, reach_v), frame, reach_u >= 0)
