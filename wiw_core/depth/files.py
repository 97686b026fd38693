"""Read depth files at their full precision."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ..camera.formats.track import natural_order
from ..files import reading
from ..images import stack_frames
from ..libraries import format_library
from ..limits import MAX_FRAMES, require_within_limits
from ..media.video_reader import count_frames, decode, displayed
from ..progress import SILENT, Progress
from .arrays import DepthArray
from .maps import DepthKind, DepthMaps, compact, grey

IMAGE_SUFFIXES = (".exr", ".png")
ARRAY_SUFFIXES = (".npy", ".npz")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v")
DEPTH_SUFFIXES = IMAGE_SUFFIXES + ARRAY_SUFFIXES + VIDEO_SUFFIXES
PNG_UNITS_PER_METRE = 1000
EXR_SKY = 1e9  # renderers write 1e10 or so where a ray hits nothing
COLOUR_CHECK_INTERVAL = 16  # frames of a video between checks that it is grey, since each costs a second conversion

# A frame [H, W], followed by the `measured` and `usual_kind` of DepthMaps.
Frame = tuple[Tensor, bool, DepthKind | None]


def _exr_channel(path: Path, names: list[str]) -> list[str]:
    """The name of the depth pass. A file with none gives its colour channels, or its only channel."""
    for wanted in (r"(.*\.)?z", r"(.*[._])?depth(\.[a-z])?"):
        found = [name for name in names if re.fullmatch(wanted, name, re.IGNORECASE)]
        if found := [name for name in found if "depth" in name.lower()] or [name for name in found if "." not in name]:
            return found[-1:]
    if colours := [name for name in names if name in ("R", "G", "B", "Y", "V")] or names[: len(names) == 1]:
        return colours
    raise ValueError(f"{path.name} has no depth channel. It has: {', '.join(names)}.")


def _read_exr(path: Path) -> Frame:
    exr = format_library("OpenEXR")
    try:
        with exr.File(str(path), header_only=True) as file:
            low, high = file.header()["dataWindow"]
            size = (int(high[0]) - int(low[0]) + 1, int(high[1]) - int(low[1]) + 1)
        require_within_limits(path.name, 1, size)
        with exr.File(str(path), separate_channels=True) as file:
            channels = {name: channel.pixels for part in file.parts for name, channel in part.channels.items()}
            planes = [channels[name].astype(np.float32) for name in _exr_channel(path, list(channels))]
    except (RuntimeError, UnicodeDecodeError, LookupError) as error:
        raise ValueError(f"{path.name} is not a readable EXR file.") from error
    values = grey(torch.from_numpy(np.stack(planes, axis=-1)), path.name)
    return values.masked_fill(values >= EXR_SKY, torch.inf), True, "distance"


def _read_png(path: Path) -> Frame:
    content, pixels = np.fromfile(path, np.uint8), None
    if len(content) > 24 and content[12:16].tobytes() == b"IHDR":
        width, height = content[16:24].view(">u4").tolist()
        require_within_limits(path.name, 1, (width, height))
        pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError(f"{path.name} is not a readable PNG file.")
    deep = pixels.dtype == np.uint16
    levels = torch.from_numpy(np.atleast_3d(pixels).astype(np.float32))
    values = grey(levels / (PNG_UNITS_PER_METRE if deep else 255), path.name)
    return values, deep, "distance" if deep else "disparity"


def _read_image(path: Path) -> Frame:
    return _read_exr(path) if path.suffix.lower() == ".exr" else _read_png(path)


def _sequence(folder: Path) -> list[Path]:
    """The folder's images, in the order of their numbers."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
    if not files:
        raise ValueError("the folder has no EXR or PNG files")
    if len(patterns := {re.sub(r"\d+", "#", file.name.lower()) for file in files}) > 1:
        raise ValueError(f"the folder mixes sequences: {', '.join(sorted(patterns)[:3])}. Keep one.")
    return sorted(files, key=lambda file: natural_order(file.name.lower()))


def _read_video(path: Path) -> Iterator[Frame]:
    for number, (_, frame, _) in enumerate(decode(path)):
        size = (frame.width, frame.height)
        if number % COLOUR_CHECK_INTERVAL == 0:
            grey(torch.from_numpy(displayed(frame, size, "rgb24")) / 255, path.name)
        yield torch.from_numpy(displayed(frame, size, "gray16le") / np.float32(65535)), False, "disparity"


def _gather(path: Path, frames: Iterator[Frame], total: int, wanted: range, progress: Progress) -> DepthMaps:
    """Put the `wanted` frames, which `frames` yields, into one tensor. The source has `total` frames."""
    length, forms = len(range(total)[wanted.start : wanted.stop]), set()
    require_within_limits(path.name, length, (1, 1))

    def checked() -> Iterator[Tensor]:
        for number, (values, measured, kind) in enumerate(frames, wanted.start):
            progress.advance()
            forms.add((values.shape, measured, kind))
            if len(forms) > 1:
                raise ValueError(f"frame {number} differs from those before in size or bit depth")
            yield compact(values[None], max(1, length))[0]

    progress.start(length)
    if not len(values := stack_frames(checked(), length)):
        raise ValueError(f"{path.name} has no frame {wanted.start}.")
    return DepthMaps(values, *forms.pop()[1:])


def _read_array(path: Path, wanted: range, progress: Progress) -> DepthMaps:
    """DepthCrafter's `depth` and the authors' `disp` are disparity; Video Depth Anything's `depths` can be either.

    Values that never exceed 1 are taken as disparity. Every frame counts for that, so a trim cannot change the kind.
    """
    highest = np.nan

    def frames(array: DepthArray) -> Iterator[Frame]:
        nonlocal highest
        for number, frame in enumerate(array.frames()):
            progress.check()
            highest = np.fmax(highest, np.fmax.reduce(frame, axis=None))
            if number in wanted:
                yield torch.from_numpy(np.array(frame, np.float32)), True, None

    with contextlib.ExitStack() as files:
        array = DepthArray(path, files)
        require_within_limits(path.name, 1, (array.shape[2], array.shape[1]))
        maps = _gather(path, frames(array), array.shape[0], wanted, progress)
    return DepthMaps(maps.values, False, "disparity") if array.name == "disp" or highest <= 1 else maps


def read_depth(path: Path, first: int = 0, count: int = 0, progress: Progress = SILENT) -> DepthMaps:
    """A folder of EXR or PNG frames, one such file, a NumPy array or a grey video. A `count` of 0 is all frames."""
    suffix, stop = path.suffix.lower(), first + (count or MAX_FRAMES + 1)
    wanted = range(first, stop)
    with reading(path, "depth"):
        if path.is_dir() or suffix in IMAGE_SUFFIXES:
            files = _sequence(path) if path.is_dir() else [path]
            return _gather(path, map(_read_image, files[first:stop]), len(files), wanted, progress)
        if suffix in ARRAY_SUFFIXES:
            return _read_array(path, wanted, progress)
        frames = itertools.islice(_read_video(path), first, stop)
        return _gather(path, frames, count_frames(path, stop), wanted, progress)
