"""Cameras as NumPy arrays, as LingBot, Depth Anything 3, MegaSaM, VGGT, ViPE and Vista4D write them."""

import contextlib
import dataclasses
import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...checks import DAMAGED_ARRAY
from ...grid import Size
from ..camera import Camera
from .lenses import LINGBOT_SIZE, lens_rows, sized_lenses
from .lines import read_lines, rotations
from .record import RECORD_NAME, record_of, with_record
from .track import CameraTrack, from_world_to_camera, make_track, matrices

CAMERA_TO_WORLD = ("cam_c2w", "c2w", "poses")
WORLD_TO_CAMERA = ("extrinsics", "extrinsic", "w2c")
LENS_NAMES = ("intrinsics", "intrinsic", "K")
PICTURE_NAMES = ("depth", "depths", "images", "image")  # only their shapes are read
VIPE_NAMES = ("data", "inds")
MAX_ARRAY_BYTES = 2**26


@contextlib.contextmanager
def _plain_numbers(path: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGED_ARRAY, MemoryError, OverflowError) as error:
        raise ValueError(f"{path.name} is not a plain array of numbers under {MAX_ARRAY_BYTES >> 20} MiB") from error


def _load_array(path: Path) -> tuple[np.ndarray, bytes]:
    """The array, and whatever follows it in the file, which NumPy ignores."""
    with _plain_numbers(path), path.open("rb") as file:
        if path.stat().st_size > MAX_ARRAY_BYTES:
            raise ValueError
        return np.array(np.lib.format.read_array(file, allow_pickle=False), float), file.read()


def _picture_size(archive: zipfile.ZipFile, member: str) -> Size:
    with archive.open(member) as file:
        is_old = np.lib.format.read_magic(file) == (1, 0)
        shape = (np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0)(file)[0]
    height, width = (0, 0, *(shape[:-1] if len(shape) > 3 and shape[-1] in (1, 3, 4) else shape))[-2:]
    return width, height


def _load_archive(path: Path) -> tuple[dict[str, np.ndarray], list[Size]]:
    """The arrays that describe cameras, and the sizes of the pictures beside them, which stay packed."""
    arrays, sizes = {}, []
    with _plain_numbers(path), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if name in PICTURE_NAMES:
                sizes.append(_picture_size(archive, member.filename))
            elif name in CAMERA_TO_WORLD + WORLD_TO_CAMERA + LENS_NAMES + VIPE_NAMES:
                if member.file_size > MAX_ARRAY_BYTES:
                    raise ValueError
                with archive.open(member) as file:
                    arrays[name] = np.array(np.lib.format.read_array(file, allow_pickle=False), float)
    return arrays, sizes


def _unbatched(poses: np.ndarray) -> np.ndarray:
    return poses[0] if poses.ndim == 4 and len(poses) == 1 else poses[None] if poses.ndim == 2 else poses


def vipe_files(path: Path) -> list[Path]:
    """ViPE's poses, lenses and lens models, which have one name in two folders. Empty if `path` is in neither."""
    if path.suffix.lower() != ".npz" or (folder := path.absolute().parent).name not in ("pose", "intrinsics"):
        return []
    lenses = folder.with_name("intrinsics") / path.name
    return [folder.with_name("pose") / path.name, lenses, lenses.with_name(f"{path.stem}_camera.txt")]


def _vipe_lenses(path: Path, frames: np.ndarray) -> np.ndarray | None:
    if not (files := vipe_files(path)) or not files[1].is_file():
        return None
    if files[2].is_file() and (models := {line.words[-1] for line in read_lines(files[2])} - {"PINHOLE"}):
        raise ValueError(f"its lens model is {min(models)}, not PINHOLE. Undistort the clip first")
    arrays = _load_archive(files[1])[0]
    rows, known = lens_rows(arrays.get("data", np.empty(0))), arrays.get("inds", np.empty(0))
    if known.shape != (len(rows),):
        raise ValueError("its lenses in the folder intrinsics do not each have a frame number")
    return np.column_stack([np.interp(frames, known, column) for column in rows.T])


def _read_vipe(path: Path, poses: np.ndarray, frames: np.ndarray) -> CameraTrack:
    if poses.ndim == 2:
        raise ValueError("it holds ViPE's lenses. Choose the file of that name in the folder pose")
    lenses, size, stored = sized_lenses(_vipe_lenses(path, frames.ravel()))
    notes = ("ViPE's lens is in the folder intrinsics, beside pose. It was not found.",) if lenses is None else ()
    return make_track(poses, lenses, size, frames, stored, numbered="images", first_number=0, notes=notes)


def read_archive(path: Path) -> CameraTrack:
    arrays, sizes = _load_archive(path)
    if (name := next((each for each in CAMERA_TO_WORLD + WORLD_TO_CAMERA if each in arrays), None)) is None:
        if all(each in arrays for each in VIPE_NAMES):
            return _read_vipe(path, arrays["data"], arrays["inds"])
        raise ValueError(f"it has no array called {', '.join(CAMERA_TO_WORLD + WORLD_TO_CAMERA)}, or data with inds")
    poses = _unbatched(arrays[name])
    lenses, size, stored = sized_lenses(next((arrays[each] for each in LENS_NAMES if each in arrays), None), sizes)
    return make_track(from_world_to_camera(poses) if name in WORLD_TO_CAMERA else poses, lenses, size, stored=stored)


def read_array(path: Path) -> CameraTrack:
    """The file's name says which way its poses go, as an array's name does in an archive."""
    poses, trailer = _load_array(path)
    if poses.ndim == 2 and poses.shape[1] == 7:  # MegaSaM's reconstructions: world-to-camera, as tx ty tz qx qy qz qw
        if not path.with_name("disps.npy").is_file():
            raise ValueError("its rows of 7 may go to the world or from it. MegaSaM's are known by disps.npy beside it")
        poses = from_world_to_camera(matrices(rotations(poses[:, 3:], range(len(poses)), "row"), poses[:, :3]))
    elif path.stem in WORLD_TO_CAMERA:
        poses = from_world_to_camera(_unbatched(poses))
    beside = path.with_name("intrinsics.npy")
    lenses, size, stored = sized_lenses(_load_array(beside)[0] if beside.is_file() else None)
    track = make_track(_unbatched(poses), lenses, size, stored=stored)
    if not trailer.startswith(RECORD_NAME.encode()):
        return track
    ours = with_record(track, json.loads(trailer[len(RECORD_NAME) :]))
    recorded = ours.camera.resized(LINGBOT_SIZE).intrinsics.numpy()
    if lenses is None or np.allclose(lenses, recorded, rtol=1e-5):
        return ours
    # Someone has changed intrinsics.npy since it was saved, so its lens wins.
    camera = dataclasses.replace(track.camera, time=ours.camera.time)
    return dataclasses.replace(track, camera=camera, is_ours=ours.is_ours)


def lingbot_files(camera: Camera, origin: tuple[float, ...] = (0, 0, 0)) -> dict[str, bytes]:
    """The files that LingBot reads, by name. Our record follows the poses."""
    c2w = camera.c2w.numpy()
    if any(origin):
        c2w = matrices(c2w[:, :3, :3], c2w[:, :3, 3].astype(float) + origin)
    poses, lenses = io.BytesIO(), io.BytesIO()
    np.save(poses, c2w)
    np.save(lenses, camera.resized(LINGBOT_SIZE).intrinsics.numpy())
    poses.write((RECORD_NAME + json.dumps(record_of(camera).tolist())).encode())
    return {"poses.npy": poses.getvalue(), "intrinsics.npy": lenses.getvalue()}
