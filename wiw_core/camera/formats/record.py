"""What Save Camera adds to a file, out of other programs' way, so that the path comes back as the same shot."""

import dataclasses
from typing import Any

import numpy as np
import torch

from ..camera import Camera
from .track import CameraTrack

RECORD_NAME = "world_in_world"
RECORD_COLUMNS = 7  # for each pose: the source frame that it shows, width, height, fx, fy, cx, cy


def record_of(camera: Camera) -> np.ndarray:
    sizes = np.tile(camera.size, (len(camera), 1))
    return np.column_stack((camera.time.numpy(), sizes, camera.intrinsics.numpy())).astype(float)


def with_record(track: CameraTrack, record: Any) -> CameraTrack:
    """`track` as the shot that was saved. A record that no longer fits its poses is left out."""
    try:
        rows = np.array(record, float)
    except (TypeError, ValueError, OverflowError):
        return track
    if rows.shape != (len(track.camera), RECORD_COLUMNS) or not np.isfinite(rows).all():
        return track
    time, intrinsics, size = torch.tensor(rows[:, 0]), torch.tensor(rows[:, 3:]), (int(rows[0, 1]), int(rows[0, 2]))
    camera = dataclasses.replace(track.camera, intrinsics=intrinsics, size=size, time=time)
    return dataclasses.replace(track, camera=camera, stored_intrinsics="full", is_ours=True)
