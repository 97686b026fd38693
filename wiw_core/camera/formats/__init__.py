"""Camera files from and for other applications."""

import warnings
from pathlib import Path

from ...files import reading, require_file_size
from ...media.gltf_scene import buffer_files
from ..camera import Camera
from . import arrays, colmap, gltf, solvers, text
from .numbering import in_words
from .track import CameraTrack

SUFFIXES = (".chan", ".glb", ".gltf", ".json", ".npy", ".npz", ".txt", ".csv", ".tum", ".bin")
# These are parsed whole. The others are read a line, an entry or an array at a time, and have a limit on their poses.
MAX_FILE_BYTES = {".json": 2**25, ".gltf": 2**29, ".glb": 2**29}
POSE_ARRAYS = ("poses.npy", "extrinsics.npy")
IN_A_FOLDER = (
    *POSE_ARRAYS,
    "images.txt",
    "transforms.json",
    "images.bin",
    *(f"{model}/images.{suffix}" for model in ("0", "sparse/0", "sparse") for suffix in ("txt", "bin")),
    "cam_info.json",
    "predictions.npz",
    "exports/mini_npz/results.npz",
    "exports/npz/results.npz",
)


def _file_with_poses(path: Path) -> Path:
    """A folder, or a file that holds only lenses or points, stands for the file that has the poses."""
    if path.is_dir():
        from_vipe = [*path.glob("pose/*.npz")]
        others = [*(path / each for each in IN_A_FOLDER), *(from_vipe if len(from_vipe) == 1 else ())]
    elif path.name == "intrinsics.npy":
        others = [path.with_name(each) for each in POSE_ARRAYS]
    elif path.stem in colmap.MODEL_FILES and path.suffix in (".txt", ".bin"):
        others = [path.with_stem("images")]
    else:
        others = arrays.vipe_files(path)[:1]
    return next((each for each in others if each.is_file()), path)


def files_read(path: Path) -> list[Path]:
    """Every file on which the track read from `path` depends."""
    main = _file_with_poses(path)
    partners = {
        ".npy": [main.with_name("intrinsics.npy"), main.with_name("disps.npy")],
        ".npz": arrays.vipe_files(main),
        ".bin": [main.with_name("cameras.bin")],
        ".txt": [main.with_name("cameras.txt")],
    }.get(main.suffix.lower(), [])
    if main.suffix.lower() in (".gltf", ".glb"):
        partners = buffer_files(main)
    return [each for each in dict.fromkeys((path, main, *partners)) if each.is_file()]


def read_track(
    path: Path | str, rotation_order: str = text.BLENDER_ORDER, name: str = "", animation: str = ""
) -> CameraTrack:
    """`rotation_order` is for .chan files. `name` picks a camera, and `animation` a glTF's clip, among several."""
    path = _file_with_poses(Path(path))
    suffix = path.suffix.lower()
    with reading(path, "a camera"):
        if not path.is_file():
            raise ValueError("it holds no poses.npy, transforms.json, COLMAP model or solver's archive")
        if suffix not in SUFFIXES:
            raise ValueError(f"its type is not one of {', '.join(SUFFIXES)}. Export .chan or glTF")
        if path.name in ("intrinsics.npy", "cameras.txt", "cameras.bin"):
            partner = "poses.npy" if suffix == ".npy" else f"images{suffix}"
            raise ValueError(f"it holds only lenses, and {partner} is not beside it")
        if suffix in MAX_FILE_BYTES:
            require_file_size(path, MAX_FILE_BYTES[suffix])
        if suffix == ".chan":
            return text.read_chan(path, rotation_order)
        if suffix in (".glb", ".gltf"):
            return gltf.read_gltf(path, name, animation)
        if suffix == ".json":
            return solvers.read_json(path, name)
        if suffix == ".bin":
            return colmap.read_binary_model(path, name)
        if suffix == ".npz":
            return arrays.read_archive(path)
        return arrays.read_array(path) if suffix == ".npy" else text.read_table(path, name)


def read_camera(
    path: Path | str, rotation_order: str = text.BLENDER_ORDER, name: str = "", animation: str = ""
) -> Camera:
    """One pose for each in the file, in the file's world and units, with OpenCV axes.

    Frames that a solver lost are bridged, with a warning. A path too far from the origin for fp32 comes in fp64.
    """
    track = read_track(path, rotation_order, name, animation)
    if track.numbered != "images" or not len(missing := track.missing()):
        return track.camera
    warnings.warn(f"{Path(path).name} has no pose for {in_words(missing)}. The gaps are bridged.", stacklevel=2)
    return track.bridged()
