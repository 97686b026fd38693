"""Go on past the end of a clip, or from a single picture."""

import dataclasses
import math

import torch
from torch import Tensor

from ..camera.camera import Camera, centred_intrinsics, still_camera
from ..depth.maps import compact
from ..images import size_of
from ..limits import require_within_limits
from ..media.frames import HeldFrames
from ..media.playback import Playback
from .scene import Scene


def _held(maps: Tensor, frames: int) -> Tensor:
    if len(maps) == 1:
        return maps.expand(frames, *maps.shape[1:])
    return maps[torch.arange(frames).clamp(max=len(maps) - 1)]


def extend_scene(scene: Scene, frames: int) -> Scene:
    """`scene` with at least that many frames. The added ones repeat its last, and are no evidence of anything."""
    if frames <= len(scene):
        return scene
    require_within_limits("The extended clip", frames, scene.size)
    camera = Camera(_held(scene.camera.c2w, frames), _held(scene.camera.intrinsics, frames), scene.size)
    depth = _held(compact(scene.depth, frames if len(scene) > 1 else 1), frames)
    mask = None if scene.mask is None else _held(scene.mask, frames)
    error = None if scene.depth_error is None else _held(scene.depth_error, frames)
    unfilmed = scene.unfilmed + frames - len(scene)
    held = HeldFrames(scene.frames, frames)
    return dataclasses.replace(
        scene, frames=held, depth=depth, camera=camera, mask=mask, unfilmed=unfilmed, depth_error=error
    )


def extend(scene: Scene, camera: Camera, extra_frames: int) -> tuple[Scene, Camera]:
    """Time runs on for `extra_frames` after `camera`'s last, while it holds its pose. Nothing before changes."""
    scene.frames_shown(camera)
    length = len(camera) + extra_frames
    require_within_limits("The extended shot", length, camera.size)
    time = torch.cat((camera.time, camera.time[-1] + 1 + torch.arange(extra_frames)))
    longer = Camera(_held(camera.c2w, length), _held(camera.intrinsics, length), camera.size, time, camera.locked)
    return extend_scene(scene, math.ceil(time.max()) + 1), longer


def image_scene(image: Tensor, frames: int, playback: Playback, fov_x_degrees: float | None = None) -> Scene:
    """A picture [1, H, W, 3] to explore from, as a flat card one unit away. That gives camera moves their scale."""
    size = size_of(image)
    card = Scene(image, torch.ones(1, 9, 9), still_camera(1, centred_intrinsics(size, fov_x_degrees), size), playback)
    return extend_scene(card, frames)
