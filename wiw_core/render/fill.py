"""Fill holes from the background side. What a nearer object uncovers belongs to what lies behind it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..images import pick, size_of, stretch, within_area
from .view import Picture

FILL_PIXELS = 2**17  # large holes are filled at about this resolution, since their fill has no detail
INSET = 2  # pixels back from a hole's rim, where colours are still mixed with the occluder's
EMPTY_GREY = 0.5
ACROSS_POWER = 16  # of the two sides of a hole, one that is 15% nearer gets a tenth of the weight
OVERALL_POWER, MIN_DEPTH_RATIO = 3, 0.4  # between directions the preference is mild, because a floor slopes
BACKDROP_QUANTILE = 0.25  # the farthest quarter of a row is taken for its background
BLUR_CELLS = 100  # along the frame's longer side; the fill is blurred over about three of them


def _neighbours(known: Tensor, holes: Tensor) -> tuple[Tensor, Tensor]:
    """For each hole pixel, the flat index of the nearest known pixel in four directions and its distance, [4, holes].

    The distance is infinite where there is none.
    """
    height, width = known.shape[1:]
    indices, distances = [], []
    for lines, stride in ((known, 1), (known.mT, width)):
        length = lines.shape[2]
        line = holes // width if stride == 1 else holes // (height * width) * width + holes % width
        position = holes // stride % length
        # Each hole pixel lies between two neighbours in the sorted list of known pixels.
        marks = F.pad(lines.flatten().nonzero()[:, 0], (1, 1), value=-1)
        after = lines.flatten().cumsum(0)[line * length + position] + 1
        for found in (marks[after - 1], marks[after]):
            exists = (found >= 0) & (found // length == line)
            step = (found % length - position) * exists
            inset = (position + step + INSET * step.sign()).clamp(0, length - 1) - position
            indices.append(holes + stride * torch.where(known.flatten()[holes + stride * inset], inset, step))
            distances.append(torch.where(exists, step.abs(), torch.inf))
    return torch.stack(indices), torch.stack(distances)


def fill_from_behind(values: Tensor, known: Tensor, inverse_depth: Tensor) -> Tensor:
    """Fill `values` [N, H, W, C] where not `known` from the farthest of the surrounding pixels.

    `inverse_depth` is [N, H, W]. A frame with nothing known is left as it is.
    """
    table = torch.cat((values, inverse_depth[..., None]), dim=-1).flatten(0, 2)
    known = known.clone(memory_format=torch.contiguous_format)
    for _ in range(2):  # a hole with nothing in its row or column is reached the second time
        holes = (~known).flatten().nonzero()[:, 0]
        if not len(holes):
            break
        indices, distances = _neighbours(known, holes)
        found = table[indices]
        near = found[..., -1].masked_fill(distances.isinf(), torch.inf)
        # Compare across the hole, left with right and above with below, so that a floor's own slope does not count.
        farthest = near.view(2, 2, -1).amin(1).repeat_interleave(2, dim=0)
        across = ((farthest + 1e-12) / (near + 1e-12)) ** ACROSS_POWER
        overall = ((near.amin(0) + 1e-12) / (near + 1e-12)).clamp(min=MIN_DEPTH_RATIO) ** OVERALL_POWER
        weights = (across * overall / distances**2).nan_to_num(0)
        total = weights.sum(0)
        reached = total > 0
        table[holes[reached]] = ((found * weights[..., None]).sum(0) / total[:, None])[reached]
        known.view(-1)[holes[reached]] = True
    return table[:, :-1].view(values.shape)


def _with_backdrop(rgb: Tensor, known: Tensor, inverse_depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Add a column on each side with the row's far colour, so that near things are not smeared out to the border."""
    any_known = known.any(2, keepdim=True)
    far = inverse_depth.where(known, torch.nan).nanquantile(BACKDROP_QUANTILE, dim=2, keepdim=True).nan_to_num(0)
    behind = (known & (inverse_depth <= far))[..., None]
    colour = ((rgb * behind).sum(2, keepdim=True) / behind.sum(2, keepdim=True)).nan_to_num(EMPTY_GREY)
    rgb = rgb.masked_fill(~known[..., None], EMPTY_GREY)
    return (
        torch.cat((colour, rgb, colour), 2),
        torch.cat((any_known, known, any_known), 2),
        torch.cat((far, inverse_depth, far), 2),
    )


def _softened(rgb: Tensor, hole: Tensor, cell: int) -> Tensor:
    """Blur the fill's streaks, using filled pixels only."""
    planes = torch.cat((rgb * hole[..., None], hole[..., None].float()), dim=-1).permute(0, 3, 1, 2)
    coarse = F.avg_pool2d(F.avg_pool2d(planes, cell, ceil_mode=True), 3, 1, 1, count_include_pad=False)
    smooth = F.interpolate(coarse, rgb.shape[1:3], mode="bilinear").permute(0, 2, 3, 1)
    fraction = smooth[..., 3:]
    return rgb.lerp(smooth[..., :3] / fraction.clamp(min=1e-6), hole[..., None] * (2 * fraction).clamp(max=1))


def filled(picture: Picture) -> Tensor:
    """The picture's colours [n, H, W, 3] with no holes."""
    known = picture.support > 0
    if known.all():
        return picture.rgb
    size = size_of(known)
    small = within_area(size, FILL_PIXELS)
    rgb, seen, depth = (pick(tensor, small) for tensor in (picture.rgb, known, picture.depth))
    rgb = fill_from_behind(*_with_backdrop(rgb, seen, torch.where(seen, 1 / depth, 0)))[:, :, 1:-1]
    planes = _softened(rgb, ~seen, cell=max(1, max(small) // BLUR_CELLS)).permute(0, 3, 1, 2)
    fill = stretch(planes.flatten(0, 1), size).unflatten(0, (-1, 3)).permute(0, 2, 3, 1)
    return torch.where(known[..., None], picture.rgb, fill)
