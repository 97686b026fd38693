"""Decide by depth which pixels a rendered body gives evidence for, and which the warp does (paper 3.3)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.camera import Camera, lift
from ..camera.poses import transform
from ..grid import WORKING_PIXELS
from ..images import dilate, pixel_centres
from ..render.fill import filled
from ..render.view import Picture
from ..render.warp import feather

# The warp of a person lies within this fraction of their bulk (19 cm for an adult), allowing for clothes and noise.
THICKNESS = 0.14
BAND_PIXELS = 8  # background this near a body is dropped; half a token at the working size
FULL_BAND_DEGREES = 10.0  # the angle between the two views at which that band has its full width


class Origins(NamedTuple):
    """Maps [1, H, W] over a warp."""

    person: Tensor  # its colour came from a person's pixels in the source
    misplaced: Tensor  # it came from there, but at a depth that is not the person's


def _band(body: Picture, camera: Camera, source: Camera) -> int:
    """Errors of depth at an outline show in proportion to the angle between the two views of the body."""
    covered = body.support[0] > 0
    points = lift(*pixel_centres(camera.size, covered.device), body.depth[0], camera.intrinsics[0].to(covered.device))
    centre = transform(camera.c2w[0], points[covered].mean(0, keepdim=True).cpu())
    cosine = float(torch.cosine_similarity(centre - camera.c2w[:, :3, 3], centre - source.c2w[:, :3, 3]).clamp(-1, 1))
    full = BAND_PIXELS * (camera.size[0] * camera.size[1] / WORKING_PIXELS) ** 0.5
    return round(full * min(1.0, math.degrees(math.acos(cosine)) / FULL_BAND_DEGREES))


def order(
    body: Picture, warp: Picture, camera: Camera, source: Camera, margin: float, origins: Origins | None = None
) -> tuple[Picture, Picture]:
    """One frame of the body without what the scene hides, and of the warp without what the body makes unreliable.

    Without `origins`, whatever of the warp is within `margin` of the body is taken for the person.
    """
    covered, warped = body.support > 0, warp.support > 0
    gap = warp.depth - body.depth
    origins = origins or Origins(covered & (gap.abs() < margin), torch.zeros_like(covered))
    person, unreliable = origins.person, origins.misplaced
    if covered.any():
        around = dilate(torch.where(covered, 1 / body.depth, 0), _band(body, camera, source))
        unreliable = unreliable | (warp.depth > 1 / around + margin) | (covered & ~person & (gap > 0))
    kept = warp.only(~unreliable)
    support = kept.support.minimum(feather((kept.support > 0).float()))
    return body.only(~(warped & ~person & (gap < -margin))), kept._replace(support=support)


def merged(body: Picture, warp: Picture) -> Tensor:
    """Both as colours [1, H, W, 3] with no holes, for a draft. The clip's own pixels win where the warp is sure."""
    covered = body.support > 0
    behind = filled(warp.only(~dilate(covered, 3)))  # so that no hole is filled with the person's own rim
    behind = warp.rgb.where(warp.support[..., None] > 0, behind)
    return torch.where(covered[..., None], body.rgb.lerp(warp.rgb, warp.support[..., None] ** 4), behind)
