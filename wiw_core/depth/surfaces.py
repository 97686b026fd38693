"""What the slant of a scene's surfaces says about its lens and about the offset that disparity has lost.

A patch of disparity is a plane, whose normal depends on both. Under the right pair, floors are level, walls and people
are upright, and round things are about as deep as they are wide. Under a wrong one they lean, stretch or flatten.
Positions and focal lengths are in lengths of the picture's longer side, from its centre.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

# These were chosen on the tuning set of benchmarks/shape.py.
SAMPLES, PATCH = 288, 6  # along the longer side, and along a patch's
LEVEL_NOISE = 0.001  # of 8-bit disparity
MAX_CURVE = 0.5  # a patch is a plane if it strays from one by less than this many samples' worth of its own slope
MAX_ROUGHNESS = 0.01  # beyond this it spans an edge, however steep it is
FARTHEST = 0.006  # disparity below which a perfectly flat patch is sky or clipped, and no surface
SAME_PLANE = 0.15  # slopes within this fraction of each other
REPEAT_DISCOUNT = 0.65  # n patches of one plane count as n^0.35, since they repeat one observation
PATCHES, INDEPENDENT_PATCHES = 128, 14  # how many are scored, and the most observations that they are worth together
OBSERVATIONS_PER_PLANE = 2  # after the first, which alone could be anything
# How often a surface is level, upright, turned any way, or squarely facing the lens, which says nothing about depth.
LEVEL, UPRIGHT, ANY_WAY, FACING = 0.15, 0.35, 0.3, 0.25
TILT = 0.04  # radians by which level and upright surfaces stray
FACING_SLOPE = 0.02
PITCHES = torch.arange(-20, 66, 5).deg2rad()  # of the camera, looking down
USUAL_PITCH, PITCH_SPREAD = 0.17, 0.3  # radians


class Patches(NamedTuple):
    x: Tensor
    y: Tensor
    disparity: Tensor
    slope_x: Tensor
    slope_y: Tensor
    slope_noise: Tensor


class Surfaces(NamedTuple):
    patches: Patches
    worth: float  # in independent observations


def _planes(disparity: np.ndarray) -> Tensor:
    """[patches, 6]: the fields of `Patches` for each patch of one map that is a plane."""
    extent = np.array(disparity.shape[::-1]) / max(disparity.shape)
    columns, rows = (extent * SAMPLES // PATCH).clip(1).astype(int).tolist()
    small = cv2.resize(disparity, (columns * PATCH, rows * PATCH), interpolation=cv2.INTER_AREA)
    cells = torch.from_numpy(small).view(rows, PATCH, columns, PATCH).transpose(1, 2)
    across = torch.arange(PATCH) - (PATCH - 1) / 2
    moment = PATCH * across.square().sum()
    mean = cells.mean((2, 3), keepdim=True)
    step_x, step_y = ((cells * offsets).sum((2, 3), keepdim=True) / moment for offsets in (across, across[:, None]))
    roughness = (cells - mean - step_x * across - step_y * across[:, None]).square().mean((2, 3)).sqrt()
    mean, step_x, step_y = (each[..., 0, 0] for each in (mean, step_x, step_y))
    is_plane = roughness < (1.5 * LEVEL_NOISE + MAX_CURVE * step_x.hypot(step_y)).clamp(max=MAX_ROUGHNESS)
    is_plane &= (mean > FARTHEST) | (roughness > 0)

    width, height = float(extent[0]) / columns, float(extent[1]) / rows
    x, y = (torch.arange(columns) - (columns - 1) / 2) * width, (torch.arange(rows) - (rows - 1) / 2) * height
    step_noise = 1.5 * roughness.clamp(min=LEVEL_NOISE) / moment.sqrt()  # rounding errors of neighbours are alike
    fields = x, y[:, None], mean, step_x * PATCH / width, step_y * PATCH / height, step_noise * PATCH / width
    return torch.stack(torch.broadcast_tensors(*fields), dim=-1)[is_plane]


def _repeats(patches: Patches) -> Tensor:
    """How many patches lie in the same plane as each one, itself included."""
    at_centre = patches.disparity - patches.slope_x * patches.x - patches.slope_y * patches.y
    planes = torch.stack((patches.slope_x, patches.slope_y, 3 * at_centre), dim=1)
    reach = SAME_PLANE * patches.slope_x.hypot(patches.slope_y) + 2 * patches.slope_noise
    return (torch.cdist(planes, planes) < reach[:, None]).sum(1).clamp(min=1)


def find_surfaces(disparities: Tensor) -> Surfaces | None:
    """A fair sample of the surfaces in maps [n, h, w], which are NaN where unknown. None if they have no surface."""
    found = [planes for each in disparities if len(planes := _planes(each.numpy()))]
    if not found:
        return None
    repeats = torch.cat([_repeats(Patches(*planes.T)) for planes in found])
    total, plane_count = (repeats**-REPEAT_DISCOUNT).cumsum(0), float((1 / repeats).sum()) / len(found)
    sample = torch.cat(found)[torch.searchsorted(total, (torch.arange(PATCHES) + 0.5) / PATCHES * total[-1])]
    worth = min(INDEPENDENT_PATCHES, OBSERVATIONS_PER_PLANE * (plane_count - 1))
    return Surfaces(Patches(*sample.T), worth) if worth > 0.5 else None


def surface_evidence(surfaces: Surfaces, focals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The log likelihood [focals, offsets] of the patches' slopes, over every pitch that the camera may have."""
    x, y, disparity, slope_x, slope_y, noise = surfaces.patches
    focal = torch.from_numpy(focals).float()[:, None, None]
    inverse_depth = disparity + torch.from_numpy(offsets).float()[:, None]
    along_z = inverse_depth - slope_x * x - slope_y * y
    normal = torch.stack(torch.broadcast_tensors(focal * slope_x, focal * slope_y, along_z), dim=-1)
    length = normal.norm(dim=-1).clamp(min=1e-6)
    # A surface fills more of the picture the more squarely it is seen, and `per_slope` turns a density of normals into
    # one of slopes. Without that, the flattest scene would always explain the slopes best.
    squareness = focal * inverse_depth / length / (x * x + y * y + focal * focal).sqrt()
    per_slope = focal * focal * inverse_depth / length**3
    variance = TILT**2 + (focal * noise / length) ** 2
    down = torch.stack((0 * PITCHES, PITCHES.cos(), PITCHES.sin()))
    cosine, spread = normal / length[..., None] @ down, variance[..., None]

    level = ((cosine.abs() - 1) / spread).exp() * (LEVEL * per_slope / (2 * math.pi * variance))[..., None]
    upright = (-cosine * cosine / (2 * spread)).exp()
    upright *= (UPRIGHT * per_slope * squareness / 2 * (2 * math.pi * variance).rsqrt())[..., None]
    facing_spread = 4 * noise**2 + FACING_SLOPE**2
    facing = FACING * facing_spread / math.pi / (facing_spread + slope_x**2 + slope_y**2) ** 2
    density = level + upright + (ANY_WAY * per_slope * squareness / math.pi + facing)[..., None]
    pitch_prior = -2 * (((PITCHES - USUAL_PITCH) / PITCH_SPREAD) ** 2 / 3).log1p()  # Student's t
    return (surfaces.worth * density.log().mean(2) + pitch_prior).logsumexp(-1).double().numpy()
