"""Cameras as NumPy arrays: LingBot's and World in World's poses.npy, and Vista4D's .npz."""

from pathlib import Path

import numpy as np

from ...checks import DAMAGED_ARRAY
from ...files import require_unpacked_size
from ..camera import Camera
from .track import CameraTrack, make_track

LINGBOT_SIZE = (832, 480)  # its intrinsics are stated for this size, whatever the picture's
POSE_NAMES = ("cam_c2w", "c2w", "poses")
MAX_ARRAY_BYTES = 2**27


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if not isinstance(loaded, np.lib.npyio.NpzFile):
            return {"poses": np.array(loaded, float)}
        with loaded:
            if loaded.zip:
                require_unpacked_size(loaded.zip, MAX_ARRAY_BYTES)
            return {name: np.array(loaded[name], float) for name in (*POSE_NAMES, "intrinsics") if name in loaded}
    except DAMAGED_ARRAY as error:
        raise ValueError(f"{path.name} is not a plain array of numbers under {MAX_ARRAY_BYTES >> 20} MiB") from error


def read_arrays(path: Path) -> CameraTrack:
    arrays = _load(path)
    if (poses := next((arrays[name] for name in POSE_NAMES if name in arrays), None)) is None:
        raise ValueError(f"it has no array called {' or '.join(POSE_NAMES)}")
    if (intrinsics := arrays.get("intrinsics")) is not None:
        if intrinsics.shape[-1:] != (4,) or not intrinsics.size or not np.isfinite(intrinsics).all():
            raise ValueError("its intrinsics are not rows of fx fy cx cy")
        centre = intrinsics.reshape(-1, 4)[0, 2:]
        return make_track(poses, intrinsics, (round(2 * centre[0]), round(2 * centre[1])))
    beside = path.with_name("intrinsics.npy")
    return make_track(
        poses, _load(beside)["poses"] if path.suffix == ".npy" and beside.is_file() else None, LINGBOT_SIZE
    )


def lingbot_arrays(camera: Camera) -> dict[str, np.ndarray]:
    """The arrays that LingBot reads, by the names of their files."""
    return {"poses.npy": camera.c2w.numpy(), "intrinsics.npy": camera.resized(LINGBOT_SIZE).intrinsics.numpy()}
