"""Read depth files at their full precision."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor

from ..files import reading
from ..images import stack_frames
from ..limits import MAX_FRAMES, require_within_limits
from ..media.decoder import count_frames, decode, displayed
from ..media.sequence import existing
from ..progress import SILENT, Progress
from .archives import CONFIDENCE_NAMES, as_a_networks, depth_file, has_poses, vipe_poses, with_cameras
from .arrays import NAMES, DepthArray
from .colour_maps import Decoder
from .exr_pass import read_depth_pass, without_blank_channels
from .layout import STRONG_TINT, Layout, find_layout
from .maps import DepthKind, DepthMaps, compact, grey
from .pictures import ARRAY_SUFFIXES, holds_images, image_files, read_picture

PNG_UNITS_PER_METRE = 1000
EXR_SKY = 1e9  # renderers write 1e10 or so where a ray hits nothing
COLOUR_CHECK_INTERVAL = 16  # frames of a video between checks that it is grey, since each costs a second conversion

# A frame [H, W], followed by the `measured` and `usual_kind` of DepthMaps.
Frame = tuple[Tensor, bool, DepthKind | None]


def _distances(pixels: np.ndarray, name: str) -> Frame:
    values = grey(torch.from_numpy(pixels.astype(np.float32, copy=False)), name)
    return values.masked_fill(values >= EXR_SKY, torch.inf), True, "distance"


def _pixels(path: Path) -> np.ndarray:
    """[H, W, 1] or RGB [H, W, 3], in the file's own number type."""
    pixels = read_picture(path)[..., :3]
    is_dark = pixels.dtype == np.uint8 and pixels.max() <= STRONG_TINT  # as the far end of a colour map is
    return pixels if is_dark else without_blank_channels(pixels)


def _rgb_bytes(pixels: np.ndarray) -> np.ndarray:
    levels = pixels if pixels.dtype == np.uint8 else (pixels.astype(np.uint16, copy=False) >> 8).astype(np.uint8)
    return levels.repeat(3, -1) if levels.shape[-1] == 1 else levels


def _read_image(path: Path, layout: Layout) -> Frame:
    if path.suffix.lower() == ".exr":
        return _distances(read_depth_pass(path), path.name)
    if (pixels := layout.panel(_pixels(path))).dtype.kind == "f":
        return _distances(pixels, path.name)
    deep = pixels.dtype != np.uint8
    levels = torch.from_numpy(pixels.astype(np.float32))
    values = grey(levels / (PNG_UNITS_PER_METRE if deep else 255), path.name)
    return values, deep, "distance" if deep else "disparity"


def _decoded(pictures: Iterator[np.ndarray], layout: Layout, colour_map: str) -> Iterator[Frame]:
    decoder = Decoder(colour_map)
    return ((torch.from_numpy(decoder(layout.panel(each))), False, "disparity") for each in pictures)


def _read_images(name: str, files: list[Path]) -> tuple[Iterator[Frame], Layout]:
    layout = Layout()
    if files and files[0].suffix.lower() != ".exr" and _pixels(files[0]).dtype.kind != "f":
        layout = find_layout(lambda numbers: [_rgb_bytes(_pixels(files[each])) for each in numbers], len(files), name)
    if layout.colour_map:
        return _decoded((_rgb_bytes(_pixels(file)) for file in files), layout, layout.colour_map), layout
    return (_read_image(file, layout) for file in files), layout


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
        if has_poses(array.names) and array.name not in NAMES:
            raise ValueError("it holds cameras and no depth. Load Camera reads it.")
        maps = _gather(path, frames(array), array.shape[0], wanted, progress)
    if array.name != "disp" and has_poses(array.names):
        return with_cameras(maps, path, range(array.shape[0]), wanted.start)
    if array.name == "depth" and any(name in array.names for name in CONFIDENCE_NAMES):
        return as_a_networks(maps)
    return DepthMaps(maps.values, False, "disparity") if array.name == "disp" or highest <= 1 else maps


def _read_sequence(path: Path, wanted: range, progress: Progress) -> DepthMaps:
    with image_files(path) as sequence:
        total = len(sequence.files)
        frames, layout = _read_images(path.name, sequence.files[wanted.start : wanted.stop])
        maps = dataclasses.replace(_gather(path, frames, total, wanted, progress), colour_panel=layout.colour)
    if maps.measured and (poses := vipe_poses(path)):
        return with_cameras(maps, poses, range(sequence.first_number, sequence.first_number + total), wanted.start)
    if maps.measured and path.suffix.lower() == ".zip":
        note = "The zip came with no poses, so the camera is solved. If it is ViPE's, give the whole output folder."
        return dataclasses.replace(maps, notes=(note,))
    return maps


def read_depth(path: Path, first: int = 0, count: int = 0, progress: Progress = SILENT) -> DepthMaps:
    """Frames (a folder, a pattern, a zip or one file), a NumPy array, a solver's archive or a video.

    A `count` of 0 is all frames.
    """
    path, wanted = depth_file(path), range(first, first + (count or MAX_FRAMES + 1))
    with reading(existing(path), "depth"):
        if holds_images(path):
            return _read_sequence(path, wanted, progress)
        if path.suffix.lower() in ARRAY_SUFFIXES:
            return _read_array(path, wanted, progress)
        total = count_frames(path, wanted.stop)
        require_within_limits(path.name, total - first, (1, 1))
        frames, layout = _read_video(path, wanted, max(1, total - first), progress)
        return dataclasses.replace(_gather(path, frames, total, wanted, progress), colour_panel=layout.colour)
