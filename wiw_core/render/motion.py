"""Tell what stands still from what moves, by comparing small copies of frames that see the same place."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.reprojection import pixel_index, transfer, transfer_matrix
from ..depth.objects import grow_over_object
from ..grid import Size
from ..images import dilate, erode, pick, pixel_centres, size_of

DEPTH_MARGIN = 0.07  # inverse depths that differ by less than this fraction are the same surface
COLOUR_MARGIN = 0.05  # a colour differs if it is this far outside the range of the other frame's nearby colours
SUBCELLS = 3  # values of depth along each side of a cell
OBJECT_CELLS = 16  # how many cells a moving region may grow over the object that it is part of
BLACK_OFFSET = 0.02  # added to both colours of a ratio, so that noise in the blacks does not set the exposure
GAIN_RANGE = (0.7, 1.4)  # half a stop each way; a larger ratio is more likely a mismatch than a change of exposure
SOLID_LEVEL = 0.8  # of the way from the back of an outline to its front, from which a cell lies on the nearer surface
OUTLINE_MARGIN = 4 * DEPTH_MARGIN  # the range of inverse depth round a cell that marks an outline and not a slope


class Thumbnail(NamedTuple):
    """Maps [n, h, w], with colours as [n, 3, h, w]."""

    inverse_depth: Tensor  # NaN where unknown
    colour: Tensor
    nearest: Tensor  # the extremes of each cell and its neighbours
    farthest: Tensor
    brightest: Tensor
    darkest: Tensor

    def picked(self, size: Size) -> "Thumbnail":
        """The same maps at a smaller size, by taking the nearest cell."""
        return Thumbnail(*(pick(maps.flatten(0, -3), size).view(*maps.shape[:-2], *size[::-1]) for maps in self))


def thumbnail(inverse_depth: Tensor, colour: Tensor) -> Thumbnail:
    """`inverse_depth` has SUBCELLS values along each side of a cell, so that its extremes miss no thin pole."""
    planes, size = colour.flatten(0, 1), size_of(colour[:, 0])
    depths = (
        pick(maps, size) for maps in (inverse_depth, dilate(inverse_depth, SUBCELLS), erode(inverse_depth, SUBCELLS))
    )
    extremes = (dilate(planes, 1).view_as(colour), erode(planes, 1).view_as(colour))
    return Thumbnail(next(depths), colour, next(depths), next(depths), *extremes)


def stack(thumbnails: list[Thumbnail]) -> Thumbnail:
    return Thumbnail(*(torch.cat(parts) for parts in zip(*thumbnails)))


class Comparison(NamedTuple):
    """What each of n other frames says of one frame's cells, [n, h, w]."""

    seen_through: Tensor
    agreed: Tensor
    disputed: Tensor  # the same surface, in another colour
    gain: Tensor  # [n, 3]: the other frame's exposure over this one's


def compare(own: Thumbnail, camera: Camera, others: Thumbnail, cameras: Camera) -> Comparison:
    device = own.inverse_depth.device
    matrix = transfer_matrix(camera, cameras, device)[..., None, None]
    u, v, scale = transfer(matrix, *pixel_centres(camera.size, device), own.inverse_depth.nan_to_num(0))
    index, inside = pixel_index(u, v, scale, cameras.size)
    index, expected = index.flatten(1), own.inverse_depth * scale
    nearest, farthest = (maps.flatten(1).gather(1, index).view_as(u) for maps in (others.nearest, others.farthest))
    colour, brightest, darkest = (
        maps.flatten(2).gather(2, index[:, None].expand(-1, 3, -1)).unflatten(2, u.shape[1:])
        for maps in (others.colour, others.brightest, others.darkest)
    )
    seen_through = inside & (nearest < expected * (1 - DEPTH_MARGIN))
    same = inside & ~seen_through & (farthest <= expected * (1 + DEPTH_MARGIN))
    ratios = ((colour[..., ::3, ::3] + BLACK_OFFSET) / (own.colour[..., ::3, ::3] + BLACK_OFFSET)).where(
        same[:, None, ::3, ::3], torch.nan
    )
    gain = ratios.flatten(2).nanmedian(2).values.nan_to_num(1).clamp(*GAIN_RANGE)
    exposed = own.colour * gain[..., None, None]
    differs = torch.maximum(exposed - brightest, darkest - exposed).amax(1) > COLOUR_MARGIN
    return Comparison(seen_through, same & ~differs, same & differs, gain)


def moving_cells(own: Thumbnail, found: Comparison, weights: Tensor) -> Tensor:
    """[1, h, w]. A thing has moved if any frame saw past it, or if the frames that see it mostly dispute its colour."""
    votes = ((found.disputed.float() - found.agreed.float()) * weights[:, None, None]).sum(0, keepdim=True)
    on_outline = own.nearest > own.farthest * (1 + OUTLINE_MARGIN)  # where a cell's colour is a mixture
    # A cell on a blurred edge floats between two surfaces, so other frames see past it though nothing has moved.
    # It counts only beside a solid cell that has, as on the side of a moving box.
    is_solid = ~on_outline | (own.inverse_depth > own.farthest.lerp(own.nearest, SOLID_LEVEL))
    seen_through = found.seen_through.any(0, keepdim=True)
    moving = (seen_through & dilate(seen_through & is_solid, 2)) | ((votes > 0) & ~on_outline)
    # The middle of a slow thing is never uncovered, so follow it in from its edges.
    return grow_over_object(moving, own.inverse_depth, OBJECT_CELLS, OBJECT_CELLS)
