"""Tell a camera on a tripod from one that moves."""

import numpy as np
from torch import Tensor

from ..camera.camera import Camera
from ..camera.poses import between
from .calibrate import frame_pairs
from .followed import on_border, surrounds
from .odometry import STILL_QUANTILE
from .points import MIN_POINTS, Tracked, inverse_depth_at, shared

STILL_PIXELS = 1.0  # at the tracking size: a camera that never moves the picture this far is on a tripod
PAIRS, MAX_GAP = 6, 24
MIN_MOVE, TOLERANCE = 2.0, 0.3  # poses explain a point that moves that many pixels if they miss by under this part
MIN_EXPLAINED = 0.1  # of the points
MAX_JITTER = 0.02  # of the picture's longer side: a network's poses do not stray farther on a tripod
MIN_ON_BORDER = 0.1  # with fewer of its points there, a picture has only a subject to track, against a plain backdrop


def is_still(clip: Tracked) -> bool:
    """Whether the camera is on a tripod: in every frame, many of the older points are where they were first seen.

    Fewer will do if they lie all round the others, which are then a large subject.
    """
    if clip.follows:
        return False
    born, first_uv = np.full(clip.id_count, -1), np.zeros((clip.id_count, 2))
    for number, (ids, uv) in enumerate(clip.tracks):
        new = born[ids] < 0
        born[ids[new]], first_uv[ids[new]] = number, uv[new]
        old = born[ids] <= number // 2
        still = np.linalg.norm(uv - first_uv[ids], axis=1)[old] <= STILL_PIXELS
        if len(still) < MIN_POINTS:
            return False
        if still.mean() < STILL_QUANTILE and (still.sum() < 2 * MIN_POINTS or not surrounds(still, uv[old], clip.size)):
            return False
    return True


def _reprojected(camera: Camera, uv: np.ndarray, inverse_depth: np.ndarray) -> np.ndarray:
    """Where still points that the first of two poses sees at `uv` are seen by the second."""
    lenses, move = camera.intrinsics.double().numpy(), between(camera.c2w[1], camera.c2w[0]).double().numpy()
    points = np.column_stack(((uv - lenses[0, 2:]) / lenses[0, :2], np.ones(len(uv)), inverse_depth)) @ move[:3].T
    return points[:, :2] / points[:, 2:].clip(1e-6) * lenses[1, :2] + lenses[1, 2:]


def poses_are_jitter(camera: Camera, depth: Tensor, clip: Tracked) -> bool:
    """Whether poses that came with the depth are only a network's noise on a tripod.

    Many points keep still in other shots too: those on a followed subject, and those far away. There the poses
    explain the points that do move, and any that they fail to explain are in front.
    """
    if not is_still(clip):
        return False
    camera, parts = camera.resized(clip.size), []
    for pair in frame_pairs(clip.tracks, PAIRS, MAX_GAP):
        uv = shared(*(clip.tracks[each] for each in pair))[1]
        inverse_depth = inverse_depth_at(depth[pair[0]], uv[0], clip.size)
        expected = _reprojected(camera[list(pair)], uv[0], inverse_depth)
        lengths = np.linalg.norm([uv[1] - uv[0], expected - uv[0], expected - uv[1]], axis=2)
        parts.append(np.vstack((lengths, inverse_depth, on_border(uv[0], clip.size)))[:, ~np.isnan(inverse_depth)])
    if not sum(part.size for part in parts):
        return True
    moved, expected_move, miss, inverse_depth, at_border = np.hstack(parts)
    if at_border.mean() < MIN_ON_BORDER and np.median(expected_move) > MAX_JITTER * max(clip.size):
        return False
    explained = (moved > MIN_MOVE) & (miss < TOLERANCE * moved)
    if explained.mean() < MIN_EXPLAINED:
        return True
    denied = (moved < STILL_PIXELS) & (expected_move > MIN_MOVE)
    return bool(
        denied.mean() > MIN_EXPLAINED and np.median(inverse_depth[denied]) < np.median(inverse_depth[explained])
    )
