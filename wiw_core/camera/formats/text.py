"""Cameras as lines of numbers: .chan, TUM, RealEstate10K and COLMAP."""

import math
import re
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..camera import Camera
from ..poses import flip_poses
from .track import (
    NOMINAL_SIZE,
    CameraTrack,
    make_track,
    matrices,
    natural_order,
    vertical_degrees,
    vertical_intrinsics,
)

ROTATION_ORDERS = ("XYZ", "ZXY", "XZY", "YXZ", "YZX", "ZYX")  # the first axis turns first; Nuke's default is ZXY
BLENDER_ORDER = ROTATION_ORDERS[0]
REALESTATE_SIZE = (1280, 720)
ONE_FOCAL_MODELS = ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
TWO_FOCAL_MODELS = ("PINHOLE", "OPENCV", "FULL_OPENCV")

Line = tuple[int, list[str]]  # its number, and its words


def _lines(path: Path) -> Iterator[Line]:
    """Without comments. Bytes that are not UTF-8 do no harm in a comment or a name, and are no number elsewhere."""
    content = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in content:
        raise ValueError("it is binary or UTF-16. Save it as UTF-8 text")
    for number, line in enumerate(content.split("\n"), start=1):
        if words := re.findall(r'[^\s,;"]+', re.sub(r"(^|\s)(#|//).*", "", line)):
            yield number, words


def _numbers(line: Line, counts: Collection[int], meaning: str) -> list[float]:
    number, words = line
    if len(words) not in counts:
        hint = ". Decimals need a point, not a comma" if len(words) > max(counts) else ""
        raise ValueError(f"line {number} has {len(words)} values where it needs {meaning}{hint}")
    values = []
    for word in words:
        try:
            values.append(float(word))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise ValueError(f"line {number} has {word[:30]!r} where it needs a number")
    return values


def _table(lines: list[Line], counts: Collection[int], meaning: str) -> np.ndarray:
    """Rows that all have the same length, in the order of their first column."""
    if not lines:
        raise ValueError("it has no poses")
    width = len(_numbers(lines[0], counts, meaning))
    table = np.array([_numbers(line, (width,), f"{width}, like the first") for line in lines])
    order = table[:, 0].argsort(kind="stable")
    if len(repeats := order[1:][np.diff(table[order, 0]) == 0]):
        raise ValueError(f"line {lines[repeats[0]][0]} repeats the frame or time {lines[repeats[0]][1][0]}")
    return table[order]


def _data(path: Path) -> list[Line]:
    """The lines from the first with a number on: above it may be a title, column names or a web address."""
    lines = list(_lines(path))
    start = next((n for n, (_, words) in enumerate(lines) if re.fullmatch(r"[-+.\d][-+.\deE]*", words[0])), None)
    return lines[start or 0 :]


def _rotations(quaternions: np.ndarray, lines: list[Line]) -> np.ndarray:
    if len(wrong := np.flatnonzero(np.abs(np.linalg.norm(quaternions, axis=1) - 1) > 0.02)):
        raise ValueError(f"line {lines[wrong[0]][0]} has no unit quaternion. If this is a .chan file, name it so")
    return Rotation.from_quat(quaternions).as_matrix()


def read_chan(path: Path, order: str) -> CameraTrack:
    if order.upper() not in ROTATION_ORDERS:
        raise ValueError(f"the rotation order {order} is not one of {', '.join(ROTATION_ORDERS)}")
    table = _table(_data(path), (7, 8), "frame tx ty tz rx ry rz, and optionally the vertical field of view")
    angles = table[:, [4 + "XYZ".index(axis) for axis in order.upper()]]
    c2w = flip_poses(matrices(Rotation.from_euler(order.lower(), angles, degrees=True).as_matrix(), table[:, 1:4]))
    intrinsics = vertical_intrinsics(table[:, 7], NOMINAL_SIZE) if table.shape[1] == 8 else None
    return make_track(c2w, intrinsics, stamps=table[:, 0], vertical=True)


def chan_text(camera: Camera, order: str = BLENDER_ORDER, first_frame: int = 1) -> str:
    c2w = flip_poses(camera.c2w.double().numpy())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # the angles are then not unique, but they are right
        angles = Rotation.from_matrix(c2w[:, :3, :3]).as_euler(order.lower(), degrees=True)
    # Unwrapped, so that motion blur between two frames does not spin the long way round.
    angles = np.unwrap(angles, period=360, axis=0)[:, [order.index(axis) for axis in "XYZ"]]
    rows = np.column_stack((c2w[:, :3, 3], angles, vertical_degrees(camera)))
    return "".join("\t".join([str(n), *(f"{x:.7f}" for x in row)]) + "\n" for n, row in enumerate(rows, first_frame))


def _colmap_intrinsics(path: Path) -> dict[str, list[float]]:
    """Width, height, fx, fy, cx, cy of each camera. Distortion is left out."""
    if not path.is_file():
        raise ValueError("COLMAP's cameras.txt is not beside it")
    intrinsics = {}
    for number, (name, model, *words) in (
        (number, [*words, ""][: max(2, len(words))]) for number, words in _lines(path)
    ):
        if model not in ONE_FOCAL_MODELS + TWO_FOCAL_MODELS:
            raise ValueError(f"line {number} of cameras.txt has the lens model {model!r}. Undistort the images first")
        count = 5 if model in ONE_FOCAL_MODELS else 6
        values = _numbers((number, words[:count]), (count,), "a size and a lens in cameras.txt")
        intrinsics[name] = values[:3] + values[2:] if model in ONE_FOCAL_MODELS else values
    return intrinsics


def _is_image_line(words: list[str]) -> bool:
    """COLMAP follows each with a line of points, which is empty or all numbers."""
    return len(words) >= 10 and not re.fullmatch(r"[-+.\deE]+", words[-1])


def _read_colmap(path: Path, lines: list[Line]) -> CameraTrack:
    intrinsics = _colmap_intrinsics(path.with_name("cameras.txt"))
    for number, words in lines:
        if not _is_image_line(words) and len(words) % 3:
            raise ValueError(f"line {number} is neither an image (id qw qx qy qz tx ty tz camera name) nor its points")
    images = sorted(
        (line for line in lines if _is_image_line(line[1])), key=lambda line: natural_order(" ".join(line[1][9:]))
    )
    table = np.array([_numbers((number, words[:9]), (9,), "an image") for number, words in images])
    if unknown := [(number, words[8]) for number, words in images if words[8] not in intrinsics]:
        raise ValueError("line {} uses camera {}, which cameras.txt lacks".format(*unknown[0]))
    used = np.array([intrinsics[words[8]] for _, words in images])
    c2w = np.linalg.inv(matrices(_rotations(table[:, [2, 3, 4, 1]], images), table[:, 5:8]))
    return make_track(c2w, used[:, 2:] * np.tile(used[0, :2] / used[:, :2], 2), (int(used[0, 0]), int(used[0, 1])))


def read_table(path: Path) -> CameraTrack:
    lines = _data(path)
    if lines and _is_image_line(lines[0][1]) and len(lines[0][1]) != 19:
        return _read_colmap(path, lines)
    table = _table(lines, (8, 19), "8 (TUM) or 19 (RealEstate10K)")
    if table.shape[1] == 8:
        ordered = sorted(lines, key=lambda line: float(line[1][0]))
        return make_track(matrices(_rotations(table[:, 4:], ordered), table[:, 1:4]), stamps=table[:, 0])
    w2c = table[:, 7:].reshape(-1, 3, 4)
    c2w = np.linalg.inv(matrices(w2c[..., :3], w2c[..., 3]))
    return make_track(c2w, table[:, 1:5] * np.tile(REALESTATE_SIZE, 2), REALESTATE_SIZE, table[:, 0])
