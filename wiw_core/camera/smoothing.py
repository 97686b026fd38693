"""Take the shake out of a camera path."""

import dataclasses

import numpy as np
import torch
from scipy.linalg import solveh_banded
from torch import Tensor

from .camera import Camera
from .poses import between, from_rotvec, mean_pose, pose, to_rotvec

SMOOTH_SECONDS = 0.5


def _smooth(values: Tensor, frames: float) -> Tensor:
    """The curve nearest to `values` [N, C] with little acceleration (a Whittaker smoother).

    Motion with a period of 2π `frames` is halved. Unlike a blur, it keeps a steady move whole, right to the ends.
    """
    bends = np.zeros((3, len(values)))
    for offset, weights in enumerate(([0, 0, 1], [0, -2, -2], [1, 4, 1])):
        bends[offset] = np.convolve(np.ones(len(values) - 2), weights)
    bends *= frames**4
    bends[2] += 1
    return torch.from_numpy(solveh_banded(bends, values.double().numpy()))


def smooth_camera(camera: Camera, frames: float) -> Camera:
    """Keep the path's slow moves, and lose those shorter than a few times `frames`."""
    if len(camera) < 3:
        return camera
    rotation, position = camera.c2w[:, :3, :3].double(), _smooth(camera.c2w[:, :3, 3], frames)
    # Smooth the accumulated turn, which has no limit, and then once more what the order of the turns leaves over.
    for _ in range(3):
        steps = to_rotvec(between(rotation[:-1], rotation[1:]))
        turned = torch.cat((steps[:1] * 0, steps.cumsum(0)))
        rotation, frames = rotation @ from_rotvec(_smooth(turned, frames) - turned), frames / 3
    return dataclasses.replace(camera, c2w=pose(rotation, position))


def lock_off(camera: Camera) -> Camera:
    """Hold the path's mean pose and lens, from which the clip covers the most."""
    c2w, intrinsics = (
        mean_pose(camera.c2w).expand_as(camera.c2w),
        camera.intrinsics.mean(0).expand_as(camera.intrinsics),
    )
    return Camera(c2w, intrinsics, camera.size, camera.time, locked=True)
