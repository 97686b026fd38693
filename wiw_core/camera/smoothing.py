"""Take the shake out of a camera path."""

import dataclasses

import torch
from torch import Tensor

from ..whittaker import whittaker
from .camera import Camera
from .poses import between, from_rotvec, mean_pose, pose, to_rotvec

SMOOTH_SECONDS = 0.5


def _smooth(values: Tensor, frames: float) -> Tensor:
    return torch.from_numpy(whittaker(values.double().numpy(), frames))


def smooth_camera(camera: Camera, frames: float) -> Camera:
    """Keep the path's slow moves, and remove shake whose period is under about 2π `frames`."""
    if len(camera) < 3:
        return camera
    rotation, position = camera.c2w[:, :3, :3].double(), _smooth(camera.c2w[:, :3, 3], frames)
    # The sum of the turns is smoothed, since it does not wrap round at 360°. Turns do not commute, which leaves a
    # little shake, so two finer passes follow.
    for _ in range(3):
        steps = to_rotvec(between(rotation[:-1], rotation[1:]))
        turned = torch.cat((steps[:1] * 0, steps.cumsum(0)))
        rotation, frames = rotation @ from_rotvec(_smooth(turned, frames) - turned), frames / 3
    return dataclasses.replace(camera, c2w=pose(rotation, position))


def lock_off(camera: Camera) -> Camera:
    """Hold the path's mean pose and lens, from which the clip covers the most."""
    c2w = mean_pose(camera.c2w).expand_as(camera.c2w)
    intrinsics = camera.intrinsics.mean(0).expand_as(camera.intrinsics)
    return dataclasses.replace(camera, c2w=c2w, intrinsics=intrinsics, locked=True)
