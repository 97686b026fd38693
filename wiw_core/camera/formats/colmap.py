"""COLMAP's sparse models, as text and in binary. Distortion is left out."""

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .lines import NUMBER, Line, numbers, read_lines, rotations
from .numbering import order_images
from .track import CameraTrack, from_images, from_world_to_camera, make_track, matrices, require_few_enough

MODEL_FILES = ("images", "cameras", "points3D", "rigs", "frames")  # any of them stands for the model
# By their ids in the binary files: the name, and the count of parameters.
MODELS = {
    0: ("SIMPLE_PINHOLE", 3),
    1: ("PINHOLE", 4),
    2: ("SIMPLE_RADIAL", 4),
    3: ("RADIAL", 5),
    4: ("OPENCV", 8),
    6: ("FULL_OPENCV", 12),
}
ONE_FOCAL_MODELS = ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
POINT_BYTES = 24  # x, y and the id of a 3D point
MAX_NAME_BYTES = 4096

Lenses = dict[float, list[float]]  # each camera's width, height, fx, fy, cx, cy, by its id


class Image(NamedTuple):
    values: Sequence[float]  # id, qw, qx, qy, qz, tx, ty, tz, camera id: from the world to the camera
    name: str


def _lens(model: str, values: list[float]) -> list[float]:
    if min(values[:2]) < 1:
        raise ValueError("one of its cameras has no size")
    return values[:3] + values[2:5] if model in ONE_FOCAL_MODELS else values[:6]


def _cameras_beside(path: Path) -> Path:
    if not (cameras := path.with_name("cameras.bin" if path.suffix.lower() == ".bin" else "cameras.txt")).is_file():
        raise ValueError(f"COLMAP's {cameras.name} is not beside it")
    return cameras


def _track(images: list[Image], lenses: Lenses, cameras: Path, folder: str) -> CameraTrack:
    if not images:
        raise ValueError("it has no poses")
    if unknown := next((image for image in images if image.values[8] not in lenses), None):
        raise ValueError(f"{unknown.name} uses camera {unknown.values[8]:g}, which {cameras.name} lacks")
    order, frames = order_images([image.name for image in images], folder)
    table = np.array([images[n].values for n in order])
    used = np.array([lenses[camera] for camera in table[:, 8]])
    w2c = matrices(rotations(table[:, [2, 3, 4, 1]], [int(each) for each in table[:, 0]], "image"), table[:, 5:8])
    intrinsics, size = used[:, 2:] * np.tile(used[0, :2] / used[:, :2], 2), (int(used[0, 0]), int(used[0, 1]))
    return from_images(make_track(from_world_to_camera(w2c), intrinsics, size), frames)


def is_image_line(words: list[str]) -> bool:
    """COLMAP follows each with a line of points, which is empty or all numbers."""
    return len(words) >= 10 and not NUMBER.fullmatch(words[-1])


def _text_lenses(path: Path) -> Lenses:
    lenses = {}
    for number, words, _ in read_lines(path):
        if not NUMBER.fullmatch(words[0]):  # a title or column names
            continue
        if (model := "".join(words[1:2])) not in dict(MODELS.values()):
            raise ValueError(f"line {number} of cameras.txt has the lens model {model!r}. Undistort the images first")
        counts = range(6 if model in ONE_FOCAL_MODELS else 7, 4 + dict(MODELS.values())[model])
        camera, *values = numbers(
            Line(number, words[:1] + words[2:]), counts, "an id, a size and a lens in cameras.txt"
        )
        lenses[camera] = _lens(model, values)
        require_few_enough(len(lenses))
    return lenses


def read_text_model(path: Path, lines: Iterable[Line], folder: str) -> CameraTrack:
    cameras, images = _cameras_beside(path), []
    for number, words, _ in lines:
        if is_image_line(words):
            images.append(Image(numbers(Line(number, words[:9]), (9,), "an image"), " ".join(words[9:])))
            require_few_enough(len(images))
        elif len(words) % 3:
            raise ValueError(f"line {number} is neither an image (id qw qx qy qz tx ty tz camera name) nor its points")
    return _track(images, _text_lenses(cameras), cameras, folder)


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    if len(content := file.read(struct.calcsize(layout))) < struct.calcsize(layout):
        raise ValueError(f"{Path(file.name).name} is cut short, or is not COLMAP's")
    return struct.unpack(layout, content)


def _entries(path: Path) -> Iterator[BinaryIO]:
    """The open file, once for each of the entries that it announces."""
    with path.open("rb") as file:
        (count,) = _unpack(file, "<Q")
        if count > path.stat().st_size:
            raise ValueError(f"{path.name} is cut short, or is not COLMAP's")
        require_few_enough(count)
        for _ in range(count):
            yield file


def read_binary_model(path: Path, folder: str) -> CameraTrack:
    cameras, lenses, images, size = _cameras_beside(path), {}, [], path.stat().st_size
    for file in _entries(cameras):
        camera, model, width, height = _unpack(file, "<IiQQ")
        if model not in MODELS:
            raise ValueError(f"camera {camera} has a fisheye or unknown lens model. Undistort the images first")
        name, count = MODELS[model]
        lenses[camera] = _lens(name, [float(width), float(height), *_unpack(file, f"<{count}d")])
    for file in _entries(path):
        values, start = _unpack(file, "<I7dI"), file.tell()
        stored_name = file.read(MAX_NAME_BYTES).partition(b"\0")[0]
        file.seek(start + len(stored_name) + 1)
        if (points := _unpack(file, "<Q")[0] * POINT_BYTES) > size - file.tell():
            raise ValueError("it is cut short, or is not COLMAP's")
        file.seek(points, os.SEEK_CUR)
        images.append(Image(values, stored_name.decode(errors="replace")))
    return _track(images, lenses, cameras, folder)
