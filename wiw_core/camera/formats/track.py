"""The camera track that every file format is read into."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from ...grid import Size
from ..camera import Camera, centred_intrinsics

NOMINAL_SIZE = (1920, 1080)  # for files that store none


@dataclass(frozen=True, eq=False)
class CameraTrack:
    camera: Camera
    stored_intrinsics: Literal["none", "vertical", "full"]  # "vertical" if the file has only a vertical field of view
    stamps: np.ndarray  # when each pose is, ascending, in any unit
    metres: float = 1.0  # the length of the file's unit, if its format defines one


def matrices(rotation: ArrayLike, position: ArrayLike) -> np.ndarray:
    rotation = np.asarray(rotation, float)
    c2w = np.tile(np.eye(4), (len(rotation), 1, 1))
    c2w[:, :3, :3], c2w[:, :3, 3] = rotation, position
    return c2w


def vertical_intrinsics(degrees: ArrayLike, size: Size) -> np.ndarray:
    degrees = np.asarray(degrees, float)
    if not ((degrees > 0) & (degrees < 180)).all():
        raise ValueError("a field of view is not between 0 and 180 degrees")
    focal = size[1] / 2 / np.tan(np.radians(degrees) / 2)
    return np.stack(np.broadcast_arrays(focal, focal, size[0] / 2, size[1] / 2), axis=-1)


def vertical_degrees(camera: Camera) -> np.ndarray:
    return np.degrees(2 * np.arctan(camera.size[1] / 2 / camera.intrinsics[:, 1].double().numpy()))


def make_track(
    c2w: ArrayLike,
    intrinsics: ArrayLike | None = None,
    size: Size = NOMINAL_SIZE,
    stamps: ArrayLike | None = None,
    vertical: bool = False,
    metres: float = 1.0,
) -> CameraTrack:
    """From poses [N, 4, 4] or [N, 3, 4] with OpenCV axes."""
    given = np.asarray(c2w, float)
    if given.ndim != 3 or given.shape[1:] not in ((3, 4), (4, 4)) or not len(given):
        raise ValueError(f"its poses have shape {list(given.shape)}, not [N, 4, 4]")
    if given.shape[1] == 4 and np.abs(given[:, 3] - (0, 0, 0, 1)).max() > 1e-3:
        raise ValueError("the last row of its poses is not 0 0 0 1, so they may be transposed")
    rows = centred_intrinsics(size) if intrinsics is None else torch.tensor(np.asarray(intrinsics, float))
    if rows.shape not in ((4,), (1, 4), (len(given), 4)):
        raise ValueError(f"it has {len(given)} poses, and lenses of shape {list(rows.shape)}")
    camera = Camera(torch.from_numpy(matrices(given[:, :3, :3], given[:, :3, 3])), rows.expand(len(given), 4), size)
    times = np.arange(len(given), dtype=float) if stamps is None else np.asarray(stamps, float)
    return CameraTrack(camera, "none" if intrinsics is None else "vertical" if vertical else "full", times, metres)


def natural_order(name: str) -> list[str]:
    """A sort key that puts frame_2 before frame_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
