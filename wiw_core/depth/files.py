"""Read depth files at their full precision."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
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
from .colour_maps import Decoder
from .layout import Layout, find_layout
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


def _png_pixels(path: Path) -> np.ndarray:
    """[H, W, 1] or RGB [H, W, 3], in 8 or 16 bits."""
    content, pixels = np.fromfile(path, np.uint8), None
    if len(content) > 24 and content[12:16].tobytes() == b"IHDR":
        width, height = content[16:24].view(">u4").tolist()
        require_within_limits(path.name, 1, (width, height))
        pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError(f"{path.name} is not a readable PNG file.")
    return pixels[..., None] if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGB)


def _rgb_bytes(pixels: np.ndarray) -> np.ndarray:
    levels = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
    return levels.repeat(3, -1) if levels.shape[-1] == 1 else levels


def _read_png(path: Path, layout: Layout) -> Frame:
    pixels = layout.panel(_png_pixels(path))
    deep = pixels.dtype == np.uint16
    levels = torch.from_numpy(pixels.astype(np.float32))
    values = grey(levels / (PNG_UNITS_PER_METRE if deep else 255), path.name)
    return values, deep, "distance" if deep else "disparity"


def _decoded(pictures: Iterator[np.ndarray], layout: Layout, colour_map: str) -> Iterator[Frame]:
    decoder = Decoder(colour_map)
    return ((torch.from_numpy(decoder(layout.panel(each))), False, "disparity") for each in pictures)


def _read_images(name: str, files: list[Path]) -> tuple[Iterator[Frame], Layout]:
    if not files or files[0].suffix.lower() == ".exr":
        return map(_read_exr, files), Layout()
    layout = find_layout(lambda numbers: [_rgb_bytes(_png_pixels(files[each])) for each in numbers], len(files), name)
    if layout.colour_map:
        return _decoded((_rgb_bytes(_png_pixels(file)) for file in files), layout, layout.colour_map), layout
    return (_read_png(file, layout) for file in files), layout


def _sequence(folder: Path) -> list[Path]:
    """The folder's images, in the order of their numbers."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
    if not files:
        raise ValueError("the folder has no EXR or PNG files")
    if len(patterns := {re.sub(r"\d+", "#", file.name.lower()) for file in files}) > 1:
        raise ValueError(f"the folder mixes sequences: {', '.join(sorted(patterns)[:3])}. Keep one.")
    return sorted(files, key=lambda file: natural_order(file.name.lower()))


def _read_video(path: Path, wanted: range, length: int, progress: Progress) -> tuple[Iterator[Frame], Layout]:
    def frames(stop: int = len(wanted)) -> Iterator[av.VideoFrame]:
        for number, (_, frame, _) in enumerate(itertools.islice(decode(path), wanted.start + stop)):
            progress.check()
            if number >= wanted.start:
                yield frame

    def pixels(frame: av.VideoFrame, pixel_format: str = "rgb24") -> np.ndarray:
        return displayed(frame, (frame.width, frame.height), pixel_format)

    def read(numbers: Sequence[int]) -> list[np.ndarray]:
        return [pixels(frame) for number, frame in enumerate(frames(numbers[-1] + 1)) if number in numbers]

    def in_grey() -> Iterator[Frame]:
        for number, frame in enumerate(frames()):
            if number % COLOUR_CHECK_INTERVAL == 0:
                grey(torch.from_numpy(layout.panel(pixels(frame))) / 255, path.name)
            yield torch.from_numpy(layout.panel(pixels(frame, "gray16le")) / np.float32(65535)), False, "disparity"

    layout = find_layout(read, length, path.name)
    return _decoded(map(pixels, frames()), layout, layout.colour_map) if layout.colour_map else in_grey(), layout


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
    """A folder of EXR or PNG frames, one such file, a NumPy array or a video. A `count` of 0 is all frames."""
    suffix, stop = path.suffix.lower(), first + (count or MAX_FRAMES + 1)
    wanted = range(first, stop)
    with reading(path, "depth"):
        if suffix in ARRAY_SUFFIXES and not path.is_dir():
            return _read_array(path, wanted, progress)
        if path.is_dir() or suffix in IMAGE_SUFFIXES:
            files = _sequence(path) if path.is_dir() else [path]
            total = len(files)
            frames, layout = _read_images(path.name, files[first:stop])
        else:
            total = count_frames(path, stop)
            require_within_limits(path.name, total - first, (1, 1))
            frames, layout = _read_video(path, wanted, max(1, total - first), progress)
        return dataclasses.replace(_gather(path, frames, total, wanted, progress), colour_panel=layout.colour)
