"""Camera files from and for other applications."""

from pathlib import Path

from ...files import reading
from ..camera import Camera
from . import arrays, gltf, solvers, text
from .track import CameraTrack

SUFFIXES = (".chan", ".glb", ".gltf", ".json", ".npy", ".npz", ".txt", ".csv", ".tum")
MAX_FILE_BYTES = 2**29


def read_track(path: Path | str, rotation_order: str = text.BLENDER_ORDER, name: str = "") -> CameraTrack:
    """`rotation_order` is for .chan files, and `name` picks one camera from a file that has several."""
    path = Path(path)
    if path.is_dir():
        inside = (
            path / each
            for each in ("poses.npy", "images.txt", "transforms.json", "0/images.txt", "sparse/0/images.txt")
        )
        path = next((each for each in inside if each.is_file()), path)
    elif path.name in ("intrinsics.npy", "cameras.txt"):
        path = path.with_name("poses.npy" if path.suffix == ".npy" else "images.txt")
    suffix = path.suffix.lower()
    with reading(path, "a camera", MAX_FILE_BYTES):
        if not path.is_file():
            raise ValueError("it holds no poses.npy, images.txt or transforms.json")
        if suffix not in SUFFIXES:
            raise ValueError(f"its type is not one of {', '.join(SUFFIXES)}. Export .chan or glTF, or COLMAP as text")
        if suffix == ".chan":
            return text.read_chan(path, rotation_order)
        if suffix in (".glb", ".gltf"):
            return gltf.read_gltf(path, name)
        if suffix == ".json":
            return solvers.read_json(path, name)
        return arrays.read_arrays(path) if suffix in (".npy", ".npz") else text.read_table(path)


def read_camera(path: Path | str, rotation_order: str = text.BLENDER_ORDER, name: str = "") -> Camera:
    """One pose for each in the file, in the file's units, with OpenCV axes."""
    return read_track(path, rotation_order, name).camera
