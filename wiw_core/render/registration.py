"""Fit key frames to the frame that borrows from them, place by place: in position and in exposure.

Cameras and depth are never exact, and light changes unevenly. Both are measured where the two frames see the same
still surface, and carried from there into what the frame cannot see.
"""

from typing import NamedTuple

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera.camera import Camera
from ..camera.reprojection import pixel_index, transfer, transfer_matrix
from ..grid import Size
from ..images import as_bytes, dilate, erode, pixel_centres, sample, size_of, stretch
from ..media.flow import MIN_SIDE, uv_grid
from .motion import BLACK_OFFSET, COLOUR_MARGIN, DEPTH_MARGIN, GAIN_RANGE, OUTLINE_MARGIN, Thumbnail

BLOCK = 4  # cells of a thumbnail along each side of the blocks in which corrections are kept
FALLBACK = 0.1  # the weight of a coarser level of the pyramid against a block that is wholly measured
MIN_TEXTURE = 0.02  # the range of colours round a cell from which its flow counts in full
# A shift fades in as the fraction of the mismatch that it removes rises from the first of these to the second.
MIN_BENEFIT, FULL_BENEFIT = 0.1, 0.25
NOISE = 0.005  # a mismatch this small is not worth a shift
MAX_RELIGHTING = 3  # times COLOUR_MARGIN: the difference at which a cell counts a quarter towards the gain
MAX_VIGNETTE, VIGNETTE_RIDGE = 0.7, 5.0  # one stop at most, and none unless many cells have moved across the frame
DISPUTE = 0.2  # the fraction of 3x3 cells that must differ in colour to mark something that has moved
DISPUTE_RADIUS = 2  # cells by which that mark is widened, since a thing matches its background in places


class Registration(NamedTuple):
    """Maps over the borrowing frame, for each of n keys."""

    corrections: Tensor  # [n, 5, h', w']: where the key really shows each place, as a shift in uv, and its gain in RGB
    vignette: Tensor  # the logarithm of the brightness in the lens's corners over that at its centre
    disputed: Tensor  # [n, h, w]: the two frames show different things
    compared: Tensor  # [n, h, w]: by their depths, they should show the same

    def corrected(self, key: Tensor, in_frame: Tensor, in_key: Tensor) -> tuple[Tensor, Tensor]:
        """Where those keys [P] really show points, and how much brighter than the frame would, [2, P] and [P, 3].

        The points' positions [2, P] are in uv. Outside the frame, the corrections at its border hold.
        """
        count, channels, height, width = self.corrections.shape
        # The keys' maps are read as one tall picture, in which no position goes past its own map's first or last row.
        row = key * height + (in_frame[1] * height).clamp(0.5, height - 0.5)
        tall = self.corrections.permute(0, 2, 3, 1).reshape(1, count * height, width, channels)
        shift, gain = sample(tall, in_frame[0][None, None], row[None, None] / (count * height))[0, 0].split((2, 3), 1)
        in_key = in_key + shift.T
        there, here = (_off_centre(uv.clamp(0, 1), size_of(self.disputed)) for uv in (in_key, in_frame))
        return in_key, gain * (self.vignette * (there - here)).exp()[:, None]


def _spread(values: Tensor, weights: Tensor, default: Tensor | float) -> Tensor:
    """Smooth means of `values` [n, C, h, w] in blocks. A block with little weight takes its surroundings' mean."""
    levels = [F.avg_pool2d(torch.cat((values * weights[:, None], weights[:, None]), 1), BLOCK, ceil_mode=True)]
    while min(levels[-1].shape[2:]) > 2:
        levels.append(F.avg_pool2d(levels[-1], 2, ceil_mode=True))
    means = torch.zeros_like(levels[-1][:, :-1]) + default
    for level in reversed(levels):
        sums = F.avg_pool2d(level, 3, 1, 1, count_include_pad=False)
        means = (sums[:, :-1] + FALLBACK * F.interpolate(means, level.shape[2:], mode="bilinear")) / (
            sums[:, -1:] + FALLBACK
        )
    return means


def _flow(own: Tensor, others: Tensor) -> Tensor:
    """From planes [1, 3, h, w] to each of [n, 3, h, w], as [n, 2, h, w] in cells."""
    if min(own.shape[2:]) < MIN_SIDE:
        return torch.zeros_like(others[:, :2])
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    solver.setFinestScale(0)
    first, *rest = as_bytes(torch.cat((own, others)).mean(1)).cpu().numpy()
    flows = [torch.from_numpy(solver.calc(first, each, None)) for each in rest]  # type: ignore[call-overload]
    return torch.stack(flows).to(own.device).permute(0, 3, 1, 2)


def _enlarged(blocks: Tensor, size: Size) -> Tensor:
    return stretch(blocks.flatten(0, 1), size).unflatten(0, blocks.shape[:2])


def _off_centre(uv: Tensor, size: Size) -> Tensor:
    """The squared distance from the frame's centre, which is 1 in its corners, for positions [2, ...] in uv."""
    across, down = (uv[0] - 0.5) * size[0], (uv[1] - 0.5) * size[1]
    return 4 * (across.square() + down.square()) / (size[0] ** 2 + size[1] ** 2)


def _vignette(log_ratios: Tensor, farther_out: Tensor, weights: Tensor) -> Tensor:
    """The slope of log brightness against `_off_centre`, from maps [n, h, w] that compare keys with a frame."""
    centred = farther_out - (farther_out * weights).sum((1, 2), keepdim=True) / (weights.sum((1, 2), keepdim=True) + 1)
    fitted = (weights * centred * log_ratios).sum() / ((weights * centred.square()).sum() + VIGNETTE_RIDGE)
    return fitted.clamp(-MAX_VIGNETTE, 0)


def _exposure(own: Tensor, colour: Tensor, uv: Tensor, still: Tensor, gain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The lens's vignette, each key's gain in blocks without it, and the frame's colours in each key's light."""
    size = size_of(still)
    mismatch = (colour - own * gain).abs().amax(1) / COLOUR_MARGIN
    # Light changes smoothly. A difference that is large, or changes from cell to cell, is another thing altogether.
    roughness = dilate(mismatch, 1) - erode(mismatch, 1)
    weights = still / (1 + (mismatch / MAX_RELIGHTING).square() + (2 * roughness).square()).square()
    ratios = ((colour + BLACK_OFFSET) / (own + BLACK_OFFSET)).clamp(*GAIN_RANGE)
    there, here = (
        _off_centre(each, size) for each in (uv.clamp(0, 1).movedim(1, 0), uv_grid(size, own.device).movedim(3, 0))
    )
    vignette = _vignette(ratios.mean(1).log(), there - here, weights)
    there, here = ((vignette * each[:, None]).exp() for each in (there, here))
    gains = _spread(ratios * here / there, weights, gain)
    return vignette, gains, own * _enlarged(gains, size) * there / here


def register(
    own: Thumbnail, camera: Camera, keys: Thumbnail, cameras: Camera, gain: Tensor, lendable: Tensor
) -> Registration:
    """`gain` [n, 3] is each key's exposure over the frame's, as a whole. `lendable` [n, h, w] is where it is still."""
    size, gain = camera.size, gain[..., None, None]
    matrix = transfer_matrix(camera, cameras, gain.device)[..., None, None]
    (x, y), inverse_depth = pixel_centres(size, gain.device), own.inverse_depth.nan_to_num(0)

    def in_keys(shift: Tensor) -> tuple[Tensor, Tensor]:
        """The positions [n, 2, h, w] of the frame's cells, as uv, and the keys' colours there."""
        u, v, _ = transfer(matrix, x + shift[:, 0], y + shift[:, 1], inverse_depth)
        uv = torch.stack((u / size[0], v / size[1]), 1)
        return uv, F.grid_sample(keys.colour, uv.permute(0, 2, 3, 1) * 2 - 1, "bilinear", "border", False)

    u, v, scale = transfer(matrix, x, y, inverse_depth)
    index, inside = pixel_index(u, v, scale, size)
    nearest, farthest, lendable = (
        maps.flatten(1).gather(1, index.flatten(1)).view_as(u) for maps in (keys.nearest, keys.farthest, lendable)
    )
    expected = own.inverse_depth * scale
    compared = inside & (nearest >= expected * (1 - DEPTH_MARGIN)) & (farthest <= expected * (1 + DEPTH_MARGIN))
    compared &= (own.nearest <= own.farthest * (1 + OUTLINE_MARGIN)) & (nearest <= farthest * (1 + OUTLINE_MARGIN))
    still = (compared & lendable).float()

    uv, colour = in_keys(gain.new_zeros(1, 2, 1, 1))
    flow = _flow(own.colour, (colour / gain).where(inside[:, None], own.colour))
    texture = ((own.brightest - own.darkest).amax(1) / MIN_TEXTURE).clamp(max=1)
    shifted_uv, shifted = in_keys(_enlarged(_spread(flow, still * texture, 0), size))
    mismatches = torch.stack([(each / gain - own.colour).abs().mean(1) for each in (colour, shifted)], 1)
    before, after = _spread(mismatches, still, 0).split(1, 1)
    benefit = (((before - after) / (before + NOISE) - MIN_BENEFIT) / (FULL_BENEFIT - MIN_BENEFIT)).clamp(0, 1)
    shifts = F.avg_pool2d((shifted_uv - uv) * (scale > 0)[:, None], BLOCK, ceil_mode=True) * benefit
    colour = colour.lerp(shifted, _enlarged(benefit, size))

    vignette, gains, exposed = _exposure(own.colour, colour, uv, still, gain)
    # Resampling has blurred the keys. Unless the frame is blurred too, every thin line in it would be disputed.
    exposed = F.avg_pool2d(exposed, 3, 1, 1, count_include_pad=False)
    brightest, darkest = (extreme(colour.flatten(0, 1), 1).view_as(colour) for extreme in (dilate, erode))
    differs = compared & (torch.maximum(exposed - brightest, darkest - exposed).amax(1) > COLOUR_MARGIN)
    disputed = dilate(F.avg_pool2d(differs.float(), 3, 1, 1, count_include_pad=False) > DISPUTE, DISPUTE_RADIUS)
    return Registration(torch.cat((shifts, gains), 1), vignette, disputed, compared)
