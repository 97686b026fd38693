"""Depth that comes with its lens and poses, as Depth Anything 3, MegaSaM, VGGT and ViPE save it."""

import dataclasses
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import torch

from ..camera.formats import files_read, read_track
from ..camera.formats.arrays import CAMERA_TO_WORLD, VIPE_NAMES, WORLD_TO_CAMERA, vipe_files
from ..camera.formats.numbering import in_words
from ..grid import Size
from ..images import same_aspect, size_of
from .maps import DepthMaps

IN_A_FOLDER = ("exports/mini_npz/results.npz", "exports/npz/results.npz", "predictions.npz")
CONFIDENCE_NAMES = ("conf", "depth_conf")  # Depth Anything 3 and VGGT save these beside distance


def depth_file(path: Path) -> Path:
    """A solver's output folder, or ViPE's file of poses or lenses, stands for the file that has the depth."""
    if path.is_dir():
        from_vipe = [*path.glob("depth/*.zip")]
        others = [*(path / each for each in IN_A_FOLDER), *(from_vipe if len(from_vipe) == 1 else ())]
    else:
        others = [each.parents[1] / "depth" / f"{path.stem}.zip" for each in vipe_files(path)[:1]]
    return next((each for each in others if each.is_file()), path)


def solver_folders(names: Iterable[str]) -> set[str]:
    """The output folders that hold some of these files, which are named with forward slashes."""
    inside = "|".join((*map(re.escape, IN_A_FOLDER), r"depth/[^/]+\.zip"))
    return {found[1] for name in names if (found := re.fullmatch(f"(.+?)/(?:{inside})", name))}


def vipe_poses(depth: Path) -> Path | None:
    """ViPE saves depth/NAME.zip, and beside that folder pose/NAME.npz. The zip may have been unpacked in place."""
    name = depth.stem if depth.suffix.lower() == ".zip" else depth.name
    folder = depth.absolute().parent
    return poses if folder.name == "depth" and (poses := folder.with_name("pose") / f"{name}.npz").is_file() else None


def files_behind(path: Path) -> list[Path]:
    """Every file or folder on which the depth read from `path` depends."""
    poses = vipe_poses(main := depth_file(path))
    return [main, *(files_read(poses) if poses else ())]


def has_poses(names: Collection[str]) -> bool:
    """Whether an .npz with arrays of these names holds cameras."""
    return any(name in names for name in CAMERA_TO_WORLD + WORLD_TO_CAMERA) or set(VIPE_NAMES) <= set(names)


def as_a_networks(maps: DepthMaps) -> DepthMaps:
    """These solvers save distance in a unit of their own, so it is distance even if all of it is below 1."""
    return dataclasses.replace(maps, measured=True, usual_kind="distance", is_estimated=True)


def with_cameras(maps: DepthMaps, file: Path, numbers: range, first: int) -> DepthMaps:
    """Add the poses and lenses in `file`. The solver's frames are `numbers`, and `maps` skips `first` of them."""
    track, wanted = read_track(file), np.array(numbers[first : first + len(maps.values)], float)
    if not track.numbered and len(track.camera) != len(numbers):
        raise ValueError(f"it has {len(numbers)} depth maps, and {len(track.camera)} poses.")
    if not np.isin(wanted, track.stamps).any():
        raise ValueError(f"{file.name} has no pose for any of these frames.")
    camera, notes = track.at(wanted), []
    has_lens = track.stored_intrinsics != "none"
    if not has_lens:
        notes.append(f"No lens was found with {file.name}. Its poses are used only if fov_x_degrees is given.")
    if len(lost := np.setdiff1d(wanted, track.stamps)):
        notes.append(f"{file.name} has no pose for {in_words(lost)}. The gaps are bridged.")
    intrinsics = camera.intrinsics / torch.tensor(camera.size * 2) if has_lens else None
    return dataclasses.replace(as_a_networks(maps), c2w=camera.c2w, intrinsics=intrinsics, notes=tuple(notes))


def require_whole_picture(maps: DepthMaps, size: Size) -> None:
    """Square depth of a clip that is not square is usually squeezed, but then so is its lens."""
    width, height = size_of(maps.values)
    if maps.intrinsics is None or width != height or same_aspect((width, height), size):
        return
    stretch = float((maps.intrinsics[:, 1] / maps.intrinsics[:, 0]).median().log())
    if abs(stretch) < abs(stretch - np.log(size[0] / size[1])):
        raise ValueError(
            f"The depth's lens shows that the {size[0]}x{size[1]} clip was cropped or padded to a square, as VGGT does "
            "to an upright clip. Crop or pad the clip in the same way, or use Estimate Depth."
        )
