"""The camera track that every file format is read into."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from ...grid import Size
from ..camera import Camera, centred_intrinsics
from .lenses import NOMINAL_SIZE, StoredIntrinsics
from .numbering import are_frames

MAX_POSES = 2**18  # 43 minutes of motion capture at 100 Hz; it bounds the memory that any file can take
MAX_ROUNDING = 1e-5  # of a path's extent, or of one unit: poses that fp32 would move farther are held in fp64


@dataclass(frozen=True, eq=False)
class CameraTrack:
    camera: Camera
    stored_intrinsics: StoredIntrinsics
    stamps: np.ndarray  # when each pose is, ascending, in any unit
    metres: float = 1.0  # the length of the file's unit, if its format defines one
    # What the stamps number: an animation's frames, or the images given to a solver, which may have lost some.
    numbered: Literal["frames", "images"] | None = None
    first_number: int | None = None  # the number of a clip's first frame, if the format fixes it
    subject_distance: float = 0.0  # in the file's units, if it implies one
    is_ours: bool = False  # Save Camera wrote it, so it is in a scene's world and its camera's times are a shot's
    notes: tuple[str, ...] = ()  # what was assumed or left out, in words for the artist

    def at(self, stamps: np.ndarray) -> Camera:
        """The path at those moments. It is bridged between its poses, and holds still beyond them."""
        return self.camera.at(torch.from_numpy(np.interp(stamps, self.stamps, np.arange(len(self.stamps)))))

    def missing(self) -> np.ndarray:
        """The frame numbers between its first and its last that have no pose."""
        every = np.arange(self.stamps[0], self.stamps[-1]) if self.numbered else self.stamps
        return np.setdiff1d(every, self.stamps)

    def bridged(self) -> Camera:
        """The camera, with a pose for each missing frame too."""
        if not len(missing := self.missing()):
            return self.camera
        camera = self.at(np.union1d(self.stamps, missing))
        return camera if self.is_ours else dataclasses.replace(camera, time=torch.arange(len(camera)))


def matrices(rotation: ArrayLike, position: ArrayLike) -> np.ndarray:
    rotation = np.asarray(rotation, float)
    c2w = np.tile(np.eye(4), (len(rotation), 1, 1))
    c2w[:, :3, :3], c2w[:, :3, 3] = rotation, position
    return c2w


def require_few_enough(poses: int) -> None:
    if poses > MAX_POSES:
        raise ValueError(f"it has more than {MAX_POSES} poses. Export only the shot's frames")


def _square(poses: ArrayLike) -> np.ndarray:
    given = np.asarray(poses, float)
    if given.ndim != 3 or given.shape[1:] not in ((3, 4), (4, 4)) or not len(given):
        raise ValueError(f"its poses have shape {list(given.shape)}, not [N, 4, 4]")
    require_few_enough(len(given))
    if given.shape[1] == 4 and (np.abs(given[:, 3] - (0, 0, 0, 1)) > 1e-3)[np.isfinite(given).all((1, 2))].any():
        raise ValueError("the last row of its poses is not 0 0 0 1, so they may be transposed")
    return matrices(given[:, :3, :3], given[:, :3, 3])


def from_world_to_camera(w2c: ArrayLike) -> np.ndarray:
    poses = _square(w2c)
    solved = np.isfinite(poses).all((1, 2))
    if (np.abs(np.linalg.det(poses[solved])) < 1e-9).any():
        raise ValueError("one of its poses is not a rotation and a translation")
    poses[solved] = np.linalg.inv(poses[solved])
    return poses


def _needs_fp64(positions: np.ndarray) -> bool:
    if np.abs(positions).max() > np.finfo(np.float32).max:
        raise ValueError("one of its positions is impossibly far away")
    rounding = np.abs(positions.astype(np.float32) - positions).max()
    return bool(rounding > MAX_ROUNDING * max(1, np.ptp(positions, axis=0).max()))


def make_track(
    c2w: ArrayLike,
    intrinsics: ArrayLike | None = None,
    size: Size = NOMINAL_SIZE,
    stamps: ArrayLike | None = None,
    stored: StoredIntrinsics = "full",
    **facts: Any,
) -> CameraTrack:
    """From poses [N, 4, 4] or [N, 3, 4] with OpenCV axes. `facts` are further fields of the track.

    Solvers write NaN for a frame that they lost, which becomes a gap.
    """
    poses = _square(c2w)
    rows = centred_intrinsics(size) if intrinsics is None else torch.tensor(np.asarray(intrinsics, float))
    if rows.shape not in ((4,), (1, 4), (len(poses), 4)):
        raise ValueError(f"it has {len(poses)} poses, and lenses of shape {list(rows.shape)}")
    rows = rows.expand(len(poses), 4)
    times = np.arange(len(poses), dtype=float) if stamps is None else np.array(stamps, float)
    if times.shape != (len(poses),) or not np.isfinite(times).all() or (np.diff(times) <= 0).any():
        raise ValueError(f"it does not give a rising frame number or time for each of its {len(poses)} poses")
    if not (solved := np.isfinite(poses).all((1, 2))).all():
        if not solved.any():
            raise ValueError("none of its poses is made of finite numbers")
        poses, rows, times = poses[solved], rows[torch.from_numpy(solved)], times[solved]
        if stamps is None:
            facts |= {"numbered": "images", "first_number": 0}
    if not are_frames(times):
        facts["numbered"] = None
    camera = Camera(torch.from_numpy(poses), rows, size, precise=_needs_fp64(poses[:, :3, 3]))
    return CameraTrack(camera, "none" if intrinsics is None else stored, times, **facts)


def from_images(track: CameraTrack, numbers: np.ndarray | None) -> CameraTrack:
    """`track`, made with no stamps, with each pose at the number in its image's name."""
    if numbers is None:
        return track
    stamps = numbers[track.stamps.astype(int)]
    numbered: Literal["images"] | None = "images" if are_frames(stamps) else None
    return dataclasses.replace(track, stamps=stamps, numbered=numbered, first_number=None)
