"""The one place that ties a path from elsewhere to a scene: its origin, its scale, its length and its lens."""

import dataclasses
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.formats.lenses import NOMINAL_SIZE
from ..camera.formats.track import CameraTrack
from ..camera.poses import between
from .bars import lens_with_bars, lens_without_bars
from .scene import Scene
from .subject import find_subject

Origin = Literal["start at the source camera", "ride on the source camera", "keep the file's world"]
Length = Literal["stretch to the clip", "one pose a frame"]
ORIGINS, LENGTHS = get_args(Origin), get_args(Length)
MAX_REACH = 20  # times the subject's distance; a path that goes farther is in other units
MIN_PATH_COSINE = 0.7  # two paths that agree less in direction say nothing about the scale between them


def _to_length(track: CameraTrack, scene: Scene, base: Camera, length: Length) -> Camera:
    """The track at each of `base`'s frames, with its lens on `base`'s pixels."""
    if length == "one pose a frame" and len(track.camera) not in (1, len(base)):
        raise ValueError(
            f"The path has {len(track.camera)} poses and the shot {len(base)} frames. Stretch it, or trim one."
        )
    wanted = np.linspace(track.stamps[0], track.stamps[-1], len(base))
    indices = (
        np.arange(len(base))
        if len(track.camera) == len(base)
        else np.interp(wanted, track.stamps, range(len(track.stamps)))
    )
    camera = track.camera.at(torch.from_numpy(indices))
    if track.stored_intrinsics == "vertical" and camera.size == NOMINAL_SIZE:  # with no size, it is of the whole frame
        camera = camera.resized(lens_with_bars(base, scene).size)
    intrinsics = lens_without_bars(camera, scene).resized(base.size).intrinsics
    if track.stored_intrinsics == "none":
        intrinsics = base.intrinsics
    elif track.stored_intrinsics == "vertical":
        intrinsics[:, 0] = intrinsics[:, 1]
    elif abs(float((intrinsics[0, 0] / intrinsics[0, 1]).log())) > 0.05:  # made for another shape: keep its width
        intrinsics[:, 1] = intrinsics[:, 0]
    return Camera(camera.c2w, intrinsics, base.size, base.time)


def _scaled(c2w: Tensor, factor: float) -> Tensor:
    scaled = c2w.double().clone()
    scaled[:, :3, 3] *= factor
    return scaled


def _subject_depth(scene: Scene) -> float:
    return float(find_subject(scene)[:, 2].median()) if (scene.depth[:, ::8, ::8] < torch.inf).any() else torch.inf


def as_target(
    track: CameraTrack,
    scene: Scene,
    base: Camera | None = None,
    origin: Origin = "start at the source camera",
    length: Length = "stretch to the clip",
    subject_distance: float = 0.0,
    reference: Tensor | None = None,
) -> Camera:
    """A new camera for `scene`, with the frames and times of `base`, by default the source camera.

    `subject_distance` is in the file's units, or 0 if they are the scene's. `reference` is the pose in the file's
    world that stands for the source camera, by default the first.
    """
    base = base or scene.camera
    camera, depth = _to_length(track, scene, base, length), _subject_depth(scene)
    factor = depth / subject_distance if subject_distance and depth < torch.inf else track.metres
    if origin == "keep the file's world":
        c2w = _scaled(camera.c2w, factor)
    else:
        relative = _scaled(between(camera.c2w[0] if reference is None else reference, camera.c2w), factor)
        c2w = (base.c2w if origin == "ride on the source camera" else base.c2w[:1]).double() @ relative
    if not subject_distance and (reach := float((c2w - base.c2w)[:, :3, 3].norm(dim=1).max()) / depth) > MAX_REACH:
        raise ValueError(
            f"The path goes {reach:.0f} times as far as the subject is. Give subject_distance in its units."
        )
    return dataclasses.replace(camera, c2w=c2w, locked=base.locked or origin != "ride on the source camera")


def as_source(
    track: CameraTrack, scene: Scene, length: Length = "stretch to the clip", subject_distance: float = 0.0
) -> Scene:
    """`scene` with `track` as the camera that filmed it, in the file's world.

    With no `subject_distance`, the scale is the one that fits the path already found from the scene's depth.
    """
    camera = _to_length(track, scene, scene.camera, length)
    ours, theirs = (between(each.c2w[0], each.c2w)[:, :3, 3] for each in (scene.camera, camera))
    factor = track.metres
    if subject_distance and (depth := _subject_depth(scene)) < torch.inf:
        factor = depth / subject_distance
    elif not scene.breaks and torch.cosine_similarity(ours.flatten(), theirs.flatten(), dim=0) > MIN_PATH_COSINE:
        factor = float(ours.norm() / theirs.norm())
    # The depth takes the file's unit, so that cameras saved later land in the file's own world.
    return dataclasses.replace(scene, camera=camera, depth=scene.depth / factor, breaks=())
